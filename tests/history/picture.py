"""Draws docs/history.png from a made-up history. Run it as `PYTHONPATH=tests:scripts python -m history.picture`."""

import os
import random
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import time_machine
from history.trunk import TEST, Trunk, broken, flaky, result
from loopback import LoopbackGitHub
from loopback.issues import Issues
from screenshot import ROOT, chromium

from ci_alibi.cli import main
from ci_alibi.history.intake import UpkeepResult
from ci_alibi.history.runs import Watch

JOBS = {"linux-py3.11": "linux", "linux-py3.13": "linux", "mac": "mac", "rocm": "rocm", "windows": "win"}
FLAKES = {  # Its rate, its days and its error.
    TEST: (0.2, range(48, 68), "TimeoutError: The DNS stub did not answer"),
    "tests/test_cache.py::test_eviction[lru]": (0.06, range(90), "assert 3 == 2"),
    "tests/test_db.py::TestPool::test_lock": (0.1, range(8, 30), "OperationalError: database is locked"),
    "tests/test_train.py::test_converges": (0.12, range(76, 90), "assert 0.0513 < 0.05"),
}
SUBJECTS = ["Cache the parsed schema", "Update the lock file", "Speed up the tokenizer", "Document the retry policy"]


def live_a_day(day, trunk, chance):
    results = []
    for number in range(2):
        subject = {(87, 1): "Round prices half to even", (88, 1): "Revert the rounding"}.get((day, number))
        commit = trunk.commit(subject=subject or SUBJECTS[(2 * day + number) % len(SUBJECTS)])
        for job, platform in JOBS.items():
            active = [(test, rate, error) for test, (rate, days, error) in FLAKES.items() if day in days]
            findings = [flaky(test, message=error) for test, rate, error in active if chance.random() < rate]
            if (87, 1) <= (day, number) < (88, 1):
                findings.append(broken("tests/test_shop.py::test_total", message="assert 10.24 == 10.25"))
            seconds = 600 + sum(chance.uniform(40, 200) for _ in findings)
            results.append(result(commit, *findings, job=job, platforms=(platform,), seconds=seconds))
    if 68 < day < 80:
        watched = (Watch(name=TEST, alone=50, failed=9),)
        results.append(
            result(commit, flaky(message=FLAKES[TEST][2]), shape=UpkeepResult, job="reruns", watched=watched)
        )
    trunk.record(*results)


with tempfile.TemporaryDirectory() as folder, LoopbackGitHub() as github:
    os.environ.update(github.env())
    today, chance = datetime.now(UTC), random.Random(2)
    for day in range(90):
        with time_machine.travel(today - timedelta(days=89 - day)):
            if day == 0:
                trunk = Trunk(Path(folder))
                os.chdir(trunk.checkout)
            if day == 68:
                github.state(Issues).open(f"DISABLED {TEST}")
            live_a_day(day, trunk, chance)
    page = Path(sys.argv[1] if sys.argv[1:] else Path(folder, "history.html"))
    main(["history", "--html", str(page)])
    chromium(page, "--window-size=1100,900", "--force-device-scale-factor=1.5", f"--screenshot={ROOT}/docs/history.png")
