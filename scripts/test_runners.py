"""Tests the runners that are too slow to install or to run for the default suite. Arguments go to pytest.

It installs Jest, Vitest, Yarn, tox and PyTorch under .tools/runners. It needs these on PATH: node and npm, go, a C++
compiler with GoogleTest (Debian's libgtest-dev), cargo with cargo-nextest, mvn and gradle. The Java tests take their
libraries from Debian's junit5, libsurefire-java, libmaven-compiler-plugin-java and libmaven-resources-plugin-java.
Leave some out with `-k`.

ALIBI_TEST_TORCH names a Python that already has torch, expecttest, numpy and tox.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".tools" / "runners"
NPM = ["jest@30", "jest-junit@16", "vitest@3", "@vitest/coverage-v8@3", "yarn@1"]
PIP = ["torch==2.13.0", "expecttest", "numpy", "tox"]
FOR_TOX = ["pytest", "flit_core"]


def main(arguments: list[str]) -> int:
    HOME.mkdir(parents=True, exist_ok=True)
    subprocess.run(["npm", "install", "--silent", "--prefix", HOME, *NPM], check=True)
    python = os.environ.get("ALIBI_TEST_TORCH")
    if not python:
        python = str(HOME / "python" / "bin" / "python")
        subprocess.run([sys.executable, "-m", "venv", HOME / "python"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PIP], check=True)
    subprocess.run([python, "-m", "pip", "download", "--quiet", "--dest", HOME / "wheels", *FOR_TOX], check=True)
    env = os.environ | {"ALIBI_TEST_RUNNERS": str(HOME), "ALIBI_TEST_TORCH": python}
    return subprocess.call([sys.executable, ROOT / "scripts/test.py", "tests/runners/installed", *arguments], env=env)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
