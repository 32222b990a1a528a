"""The decision rule's error rates, by seeded simulation of the real rule. Exits 1 if one misses its target."""

import sys
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from simulation import fix_is_accepted, investigation

TRIALS = int(sys.argv[1]) if sys.argv[1:] else 10_000


def report(label, target, wrong, runs=None):
    rate = sum(wrong) / TRIALS
    reruns = "" if runs is None else f"  {sum(runs) / TRIALS:5.0f} reruns"
    print(f"{label:58} {rate:6.2%} (at most {target:.1%}){reruns}", flush=True)
    return rate <= target


def measure(label, target, head, base, *, blocks):
    for quick in (True, False):
        dice = Random(f"{head} {base} {quick}")
        found, runs = zip(*(investigation(head, base, dice, quick=quick) for _ in range(TRIALS)), strict=True)
        wrong = [each.blocking != blocks for each in found]
        yield report(f"{label}, {'short' if quick else 'long'} suite", target, wrong, runs)


met = []
for rate in (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.8, 0.95, 1):
    met += measure(f"Blocked, failing {rate:.1%} on both commits", 0.002, rate, rate, blocks=False)
for rate in (0.2, 1):
    met += measure(f"Cleared, though it went from 0 to {rate:.0%}", 0.02, rate, 0, blocks=True)
dice = Random(0)
met.append(report("Fix accepted, though it fails 10%", 0.01, [fix_is_accepted(0.1, dice) for _ in range(TRIALS)]))
sys.exit(not all(met))
