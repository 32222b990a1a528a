"""Times the whole of `alibi triage` on 1,000,000 cases, 1% failing, beside junitparser loading the same file.

    python benchmarks/large_report.py [ROUNDS]

Each figure is the best of ROUNDS (default 3) processes, taken in turn. Needs Linux or macOS.
Exits 1 unless Alibi takes at most junitparser's CPU time and a third of its memory, and ten times the cases take
at most twelve times as long.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = 1_000_000
PEER = """
import sys
sys.modules["lxml"] = None  # With it, junitparser needs far more memory.
import junitparser
print(sum(isinstance(result, junitparser.Failure)
          for suite in junitparser.JUnitXml.fromfile(sys.argv[1]) for case in suite for result in case.result))
"""


def write_report(path, cases):
    """As pytest writes it, with 100 tests in a module. Each failure has a message of its own."""
    with path.open("w") as file:
        file.write(f'<testsuites><testsuite name="pytest" tests="{cases}" failures="{cases // 100}" time="900">\n')
        for n in range(cases):
            module = f"tests/area_{n // 10_000}/test_m{n // 100}"
            file.write(f'<testcase classname="{module.replace("/", ".")}" name="test_op[case-{n}]" time="0.001"')
            if n % 100:
                file.write(" />\n")
                continue
            error = f"assert {n} == {n + 1}"
            text = f"def test_op(case):\n&gt;       assert op(case) == case + 1\nE       {error}\n\n{module}.py:12: "
            file.write(f'><failure message="{error}">{text}AssertionError</failure></testcase>\n')
        file.write("</testsuite></testsuites>\n")


def measure(argv, folder, status):
    """CPU seconds, wall seconds and peak megabytes."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    with (folder / "output").open("wb") as output:
        start = time.monotonic()
        process = subprocess.Popen([sys.executable, *argv], cwd=folder, env=env, stdout=output)
        _, ending, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(ending) == status
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, time.monotonic() - start, peak


def alibi(folder, cases):
    figures = measure(["-m", "ci_alibi", "triage", f"{cases}.xml", "--json", "result.json"], folder, 1)
    result = json.loads((folder / "result.json").read_bytes())
    assert (result["counts"]["tests"], len(result["findings"])) == (cases, cases // 100)
    return figures


def peer(folder, cases):
    figures = measure(["-c", PEER, f"{cases}.xml"], folder, 0)
    assert int((folder / "output").read_text()) == cases // 100
    return figures


def main(rounds):
    runs = [(peer, CASES), (alibi, CASES), (alibi, CASES // 10)]
    with tempfile.TemporaryDirectory() as name:
        for cases in (CASES, CASES // 10):
            write_report(Path(name, f"{cases}.xml"), cases)
        samples = [[run(Path(name), cases) for run, cases in runs] for _ in range(rounds)]
    best = [list(map(min, zip(*each, strict=True))) for each in zip(*samples, strict=True)]
    for label, (_, cases), (cpu, wall, peak) in zip(["junitparser", "alibi", "alibi"], runs, best, strict=True):
        print(f"{label:12}{cases:>10,} cases: {cpu:5.2f} s of CPU, {wall:5.2f} s of wall time, {peak:4.0f} MB")
    theirs, ours, tenth = best
    cpu, wall, memory = (own / other for own, other in zip(ours, theirs, strict=True))
    growth = ours[0] / tenth[0]
    print(f"alibi takes {cpu:.2f} of the CPU time, {wall:.2f} of the wall time and {memory:.2f} of the memory")
    print(f"ten times the cases take {growth:.1f} times the CPU time")
    return cpu <= 1 and memory <= 1 / 3 and growth <= 12


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 3))
