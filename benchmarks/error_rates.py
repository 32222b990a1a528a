"""The decision rule's error rates, by seeded simulation of the real rule. Exits 1 if one misses its target."""

import sys
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from simulation import fix_is_accepted, investigation

TRIALS = int(sys.argv[1]) if sys.argv[1:] else 10_000


def measure(head, base, quick):
    """The shares that are blamed and cleared. The rest block because the budget ended."""
    dice = Random(f"{head} {base} {quick}")
    found, runs = zip(*(investigation(head, base, dice, quick=quick) for _ in range(TRIALS)), strict=True)
    blamed = sum(each.origin == "introduced" for each in found) / TRIALS
    cleared = sum(not each.blocking for each in found) / TRIALS
    print(
        f"{base:6.1%} -> {head:6.1%}, {'short' if quick else 'long ':5} suite: blamed {blamed:7.2%}, "
        f"cleared {cleared:7.2%}, undecided {abs(1 - blamed - cleared):6.2%}, {sum(runs) / TRIALS:4.0f} reruns",
        flush=True,
    )
    return blamed, cleared


SUITES = (True, False)
blamed = max(measure(rate, rate, quick)[0] for rate in (0.002, 0.02, 0.2, 0.5, 0.8, 0.95) for quick in SUITES)
cleared = max(measure(0.2, 0, quick)[1] for quick in SUITES)
for head, base in ((1, 0), (1, 0.5), (0.6, 0.2)):
    measure(head, base, True)
dice = Random(0)
accepted = sum(fix_is_accepted(0.1, dice) for _ in range(TRIALS)) / TRIALS
print(f"Equally flaky, and blamed, at the worst rate: {blamed:.2%} (at most 0.2%)")
print(f"From never failing to 20%, and cleared: {cleared:.2%} (at most 2%)")
print(f"Still failing 10%, and accepted as fixed: {accepted:.2%} (at most 1%)")
sys.exit(blamed > 0.002 or cleared > 0.02 or accepted > 0.01)
