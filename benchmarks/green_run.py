"""A green `alibi run` beside plain pytest. Exits 1 if it costs more than 0.3 s plus 3%."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from timing import ALIBI, repository, timed

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:randomly"]
SUITE = "import pytest\n\n@pytest.mark.parametrize('n', range({}))\ndef test_it(n):\n    sum(range({}))\n"
SUITES = {"1 test": (1, 0), "200 small tests": (200, 500_000), "2,000 empty tests": (2000, 0)}

met = True
for label, shape in SUITES.items():
    with tempfile.TemporaryDirectory() as folder:
        root = repository(Path(folder), {"test_it.py": SUITE.format(*shape)})
        pairs = [(timed(PYTEST, root)[0], timed([*ALIBI, "run", "--", *PYTEST], root)[0]) for _ in range(6)][1:]
    plain, extra = median(plain for plain, _ in pairs), median(ours - plain for plain, ours in pairs)
    allowed = 0.3 + 0.03 * plain
    print(f"{label:20} pytest {plain:5.2f} s, with Alibi {extra:+.2f} s (at most {allowed:.2f} s)", flush=True)
    met &= extra <= allowed
sys.exit(not met)
