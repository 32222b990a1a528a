"""`alibi rerun --times 100` on a small torch test, beside 100 fresh processes. Exits 1 below 10 times as fast.

The argument is a Python that has torch and pytest.
"""

import sys
import tempfile
from pathlib import Path

from timing import ALIBI, repository, timed

RUNS = 100
PYTEST = [sys.argv[1], "-m", "pytest", "-q"]
TEST = """\
import os
import torch

def test_linear():
    out = torch.nn.Linear(8, 4)(torch.randn(2, 8))
    with open(os.environ["LOG"], "a") as log:
        print(os.getpid(), torch.rand(1, dtype=torch.float64).item(), hash("a"), file=log)
    assert out.shape == (2, 4)
"""

with tempfile.TemporaryDirectory() as folder:
    root, log = repository(Path(folder, "repo"), {"test_small.py": TEST}), Path(folder, "log")
    fresh = sum(timed(PYTEST, root, LOG=str(log))[0] for _ in range(RUNS))
    log.unlink()
    forked, _ = timed([*ALIBI, "rerun", "test_small.py", "--times", str(RUNS), "--", *PYTEST], root, LOG=str(log))
    pids, draws, seeds = map(set, zip(*map(str.split, log.read_text().splitlines()), strict=True))
print(f"fresh {fresh:.0f} s, alibi rerun {forked:.1f} s: {fresh / forked:.1f} times as fast")
print(f"{len(pids)} processes, {len(draws)} random states, {len(seeds)} hash seeds")
sys.exit(fresh < 10 * forked or len(pids) < RUNS or len(draws) < RUNS or len(seeds) < 3)
