"""The size of a full history branch, and the time to use it: 90 days of 50 commits, 20 jobs and 50,000 tests.

Each run has 0 to 4 flaky failures from among 1,000 tests, and one commit in 25 breaks 50 tests in every job. Each has
a traceback with values that never recur. The branch is at its largest: one commit short of being squashed. Results go
through Alibi's own conversion, and are then imported in bulk. The remote is a file URL, so no time is the network's.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec

from ci_alibi.history.append import SQUASH_AFTER, Excerpts
from ci_alibi.history.branch import NAME, Branch
from ci_alibi.history.intake import UpkeepResult, admit
from ci_alibi.history.lookup import look_up
from ci_alibi.history.runs import DAY_S, WINDOW_DAYS, day_of, path_of, within_window
from ci_alibi.model.result import Counts, Finding, Origination, Tally
from ci_alibi.system.git import Repository
from ci_alibi.system.result_file import write_json
from ci_alibi.system.scratch import subfolder

COMMITS_A_DAY, JOBS, TESTS = 50, 20, 50_000
DAYS = WINDOW_DAYS + SQUASH_AFTER // (COMMITS_A_DAY * JOBS)  # Until the squash, git keeps what has left the window.
NOW = int(time.time())
chance = random.Random(0)
WORDS = [f"{chance.getrandbits(24):x}_{n}" for n in range(2000)]


def git(cwd, *words):
    return subprocess.check_output(["git", *words], cwd=cwd, text=True).strip()


@cache
def source_of(number):
    own = random.Random(number)
    test = f"tests/{own.choice(WORDS)}/test_{number // 50}.py::TestSuite::test_{own.choice(WORDS)}[case-{number}]"
    return test, [f"    {' = '.join(own.sample(WORDS, 2))}({', '.join(own.sample(WORDS, 3))})" for _ in range(12)]


def finding(number, kind):
    test, lines = source_of(number)
    message = f"AssertionError: expected {chance.random()}, got {chance.random()} at {chance.getrandbits(48):#x}"
    key = sha256(test.encode()).hexdigest()
    return Finding(
        test=test,
        blocking=kind != "flaky",
        kind=kind,
        message=message,
        excerpt="\n".join([*lines, f"E   {message}"]),
        signature=(key[:16],),
        cause=key[16:32],
        evidence=(Tally(side="head", setting="alone", failed=chance.randrange(3), runs=chance.randrange(3, 20)),),
        reproduce=f"alibi rerun '{test}' --times 20 -- python -m pytest",
    )


def results(commit):
    broken = chance.sample(range(TESTS), 50) if chance.random() < 1 / 25 else []
    origin = Origination(workflow="CI", run_id=chance.getrandbits(34))
    for job in range(JOBS):
        findings = [finding(number, "flaky") for number in chance.sample(range(1000), chance.randrange(5))]
        findings += [finding(number, "consistent") for number in broken]
        yield UpkeepResult(
            format=1,
            job=f"tests (linux, shard {job})",
            commit=commit,
            platforms=("linux",),
            blocking=bool(broken),
            counts=Counts(tests=TESTS),
            findings=tuple(findings),
            seconds=round(chance.uniform(1800, 2400), 2),
            github=origin,
        )


def importer(origin):
    return subprocess.Popen(
        ["git", "-c", "pack.compression=1", "fast-import", "--quiet"], cwd=origin, stdin=subprocess.PIPE
    )


def commit_to(stream, branch, when, files, gone=()):
    stream.write(b"commit refs/heads/%s\ncommitter Alibi <> %d +0000\ndata 7\nChange\n" % (branch.encode(), when))
    stream.writelines(b"D %s\n" % path.encode() for path in gone)
    stream.writelines(b"M 644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data) for path, data in files)


def build(folder):
    origin, checkout = folder / "origin.git", folder / "checkout"
    git(folder, "init", "-q", "--bare", "-b", "main", origin)
    git(origin, "config", "uploadpack.allowFilter", "true")
    with importer(origin) as trunk:
        for step in reversed(range(DAYS * COMMITS_A_DAY)):
            commit_to(trunk.stdin, "main", NOW - step * DAY_S // COMMITS_A_DAY, [("file", b"%d" % step)])
    git(folder, "clone", "-q", "--depth=1", origin.as_uri(), checkout)
    commits = git(origin, "rev-list", "--reverse", "main").split()
    files, left = defaultdict(bytes, FORMAT=b"1\n"), len(commits) * JOBS
    excerpts = Excerpts([])
    with importer(origin) as history:
        for day in range(DAYS):
            when, todays = NOW - (DAYS - 1 - day) * DAY_S, commits[day * COMMITS_A_DAY : (day + 1) * COMMITS_A_DAY]
            made = {str(n): one for n, one in enumerate(one for commit in todays for one in results(commit))}
            gone = set(filter(day_of, files)) - set(within_window(files, when))
            for path in gone:
                del files[path]
            for run in admit(Branch(Repository(checkout, folder), folder), made, "main", when):
                path, left = path_of(run), left - 1
                files[path] += msgspec.json.encode(excerpts.thin(run)) + b"\n"
                if left < SQUASH_AFTER:
                    changed = files.items() if left == SQUASH_AFTER - 1 else [(path, files[path])]
                    commit_to(history.stdin, NAME, when, changed, gone)
                    gone = ()
    git(origin, "repack", "-adFq")
    return origin, checkout, commits[-1], sum(map(len, files.values()))


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def timed(work, times=1):
    samples = []
    for _ in range(times):
        wall, cpu = time.perf_counter(), sum(os.times()[:4])
        work()
        samples.append((time.perf_counter() - wall, sum(os.times()[:4]) - cpu))
    wall, cpu = map(statistics.median, zip(*samples, strict=True))
    return wall, f"{wall:.2f} s ({cpu:.2f} s of CPU)"


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        origin, checkout, base, plain = build(folder)
        git(folder, "clone", "-q", "--bare", "--single-branch", "-b", NAME, origin.as_uri(), "whole.git")
        size, depth = megabytes(folder / "whole.git"), git(origin, "rev-list", "--count", NAME)
        print(f"The branch, cloned with its {depth} commits: {size:.0f} MB ({plain / 1e6:.0f} MB of text at its tip)")

        tests, scratch = [finding(number, "flaky").test for number in range(100)], subfolder(folder, "look-ups")

        def look():
            past = look_up(Repository(checkout, scratch), scratch, "tests (linux, shard 7)", base, tests)
            assert past.runs == 200 and not past.warnings and any(one.rates for one in past.tests.values())

        wall, text = timed(look, 5)
        print(f"Looking up 100 tests, median of 5: {text}, {megabytes(scratch) / 5:.1f} MB fetched")

        def alibi(*words):
            env = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
            command = [sys.executable, "-m", "ci_alibi", *words]
            return timed(lambda: subprocess.run(command, cwd=checkout, env=env, capture_output=True, check=True))[1]

        write_json(next(results(base)), folder / "result.json")
        print("alibi record:", alibi("record", folder / "result.json"))
        print("alibi history --html:", alibi("history", "--html", folder / "page.html"))
    return int(size >= 100 or wall >= 2)


if __name__ == "__main__":
    sys.exit(main())
