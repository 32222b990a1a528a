"""These tests need what scripts/test_runners.py installs. Without it they are skipped, or fail under .ci/run."""

import os
import shutil

import pytest
from runners.project import INSTALLED

TOO_SLOW = {"test_java", "test_nextest", "test_tox"}
PRESENT = {
    "test_go": shutil.which("go"),
    "test_gtest": (INSTALLED / "gtest/installed").exists(),
    "test_jest_vitest": (INSTALLED / "js/installed").exists(),
    "test_new_node": (INSTALLED / "node/installed").exists(),
    "test_torch": os.environ.get("ALIBI_TEST_TORCH"),
    "test_torch_leaks": os.environ.get("ALIBI_TEST_TORCH"),
}


def pytest_runtest_setup(item):
    name = item.path.stem
    if name in TOO_SLOW and not os.environ.get("ALIBI_TEST_EVERY_RUNNER"):
        pytest.skip(f"{name}.py is slow: `python3 scripts/test_runners.py` runs it")
    if not PRESENT.get(name, True):
        stop = pytest.fail if os.environ.get("ALIBI_TEST_STRICT") else pytest.skip
        stop(f"{name}.py needs its runner: `python3 scripts/test_runners.py --install` installs it")
