import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from history.git_server import READER, WRITER, git_server
from history.trunk import BRANCH, TEST, broken, git, result

from ci_alibi.cli import main
from ci_alibi.history.append import SQUASH_AFTER
from ci_alibi.model.commit import LEG_JOB
from ci_alibi.model.result import Origination, Rerun
from ci_alibi.publish.artifact_names import result_name
from ci_alibi.system.result_file import write_json


@pytest.fixture
def refused(trunk, capsys):
    def refused(*results):
        before = trunk.tip()
        assert main(["record", trunk.files(*results)]) == 2
        assert trunk.tip() == before
        return capsys.readouterr().err

    return refused


@pytest.fixture
def server(trunk, monkeypatch):
    with git_server(trunk.folder) as server:
        git(trunk.checkout, "remote", "set-url", "origin", f"{server.url}/origin.git")
        monkeypatch.setenv("GITHUB_SERVER_URL", server.url)
        monkeypatch.setenv("GITHUB_TOKEN", WRITER)
        yield server


def stored(trunk):
    """The runs on the remote, read without Alibi."""
    return [json.loads(line) for line in git(trunk.origin, "grep", "-h", "", BRANCH, "--", "jobs").splitlines()]


def test_the_matrix_workflow__records_only_its_own_legs(trunk):
    folder = trunk.scratch()
    for key in (LEG_JOB, "the-callers-job"):
        one = result(trunk.head, broken(), job=key, github=Origination(workflow="CI", run_id=1, job_id=key))
        write_json(one, folder / f"{result_name(one)}.json")
    env = os.environ | {"ALIBI_STEP_RESULT": str(folder), "RUNNER_TEMP": str(folder)}
    subprocess.run([sys.executable, "-m", "ci_alibi.cli.steps", "record"], env=env, check=True)
    assert [run["job"] for run in stored(trunk)] == [LEG_JOB]


def test_twice_counts_once__and_the_checkout_is_untouched(clock, trunk):
    def snapshot():
        return {path: path.read_bytes() for path in trunk.checkout.rglob("*") if path.is_file()}

    first, before = result(trunk.head, broken()), snapshot()
    trunk.record(first, first)
    tip = trunk.tip()
    clock(days=3)
    trunk.record(first)
    assert trunk.tip() == tip
    trunk.record(replace(first, github=replace(first.github, attempt=2)))
    assert [run.get("attempt", 1) for run in stored(trunk)] == [1, 2]
    assert snapshot() == before


@pytest.mark.parametrize("event", ["pull_request", "pull_request_target", "merge_group"])
def test_pull_request__never_writes(trunk, refused, monkeypatch, event):
    monkeypatch.setenv("GITHUB_EVENT_NAME", event)
    assert "never writes" in refused(result(trunk.head))


def test_only_the_trunks_own_results(trunk, refused):
    good = result(trunk.head)
    assert "001.json comes from a pull request" in refused(good, replace(good, github=Origination(head_sha="1" * 40)))
    assert "alibi rerun" in refused(replace(good, reruns=(Rerun(test=TEST, failed=0, runs=9),)))
    assert "names no commit" in refused(result(None))
    assert "out of range" in refused(replace(good, seconds=-1.0))
    git(trunk.checkout, "checkout", "-qb", "topic")
    merged = trunk.commit(push=False)
    git(trunk.checkout, "checkout", "-q", "main")
    git(trunk.checkout, "merge", "-q", "--no-ff", "-m", "Merge", "topic")
    trunk.commit()
    assert "not on the remote's default branch" in refused(result(merged))
    (trunk.checkout / "README").write_text("An edit that breaks a test")
    os.utime(trunk.checkout / "README", (1, 1))
    assert "README has uncommitted changes" in refused(result(trunk.head, broken(), github=None))


@pytest.mark.parametrize(("content", "remedy"), [("2\n", "Upgrade Alibi"), ("", "may not be Alibi's")])
def test_unknown_format__is_left_untouched(trunk, refused, content, remedy):
    trunk.record(result(trunk.head))
    trunk.tamper(lambda clone: (clone / "FORMAT").write_text(content))
    assert remedy in refused(result(trunk.head))


def test_damaged_file__keeps_what_it_has_and_takes_more(clock, trunk, capsys):
    trunk.record(result(trunk.head))
    trunk.tamper(lambda clone: (file := next(clone.glob("jobs/*/*"))).write_bytes(file.read_bytes() + b'{"cut'))
    trunk.record(result(trunk.head))
    assert "damaged" in capsys.readouterr().err
    assert len(trunk.runs()) == 2
    assert git(trunk.origin, "grep", "-h", "cut", BRANCH) == '{"cut'


def test_window_and_squash__bound_the_size(clock, trunk, capsys):
    trunk.record(result(trunk.head, job="retired"))
    clock(days=89)
    trunk.record(result(trunk.head, job="mac"))
    assert len(stored(trunk)) == 2
    clock(days=1)
    trunk.tamper(lambda clone: None, f"Depth: {SQUASH_AFTER}")
    git(trunk.origin, "config", "receive.denyNonFastForwards", "true")
    trunk.record(result(trunk.head))
    assert "Allow force pushes" in capsys.readouterr().err
    git(trunk.origin, "config", "receive.denyNonFastForwards", "false")
    trunk.record(result(trunk.head))
    assert [run["job"] for run in stored(trunk)] == ["linux", "linux", "mac"]
    assert git(trunk.origin, "rev-list", "--count", BRANCH) == "1"
    git(trunk.origin, "fsck", "--strict")


def test_flood_of_failures__is_cut_and_clears_no_test(trunk):
    trunk.record(result(trunk.head, *(broken(f"t.py::test_{n}", excerpt="x" * 9999) for n in range(1001))))
    past = trunk.look_up(trunk.head, tests=["t.py::test_0", "t.py::test_1000"])
    assert [one.on_base for one in past.tests.values()] == ["failed", "not-recorded"]
    assert len(json.dumps(stored(trunk))) < 200_000


def test_real_run_stopped_by_x__says_nothing_of_the_tests_it_left(trunk):
    trunk.commit({"test_a.py": "def test_a(): assert 0\ndef test_b(): assert 0\n"})
    file, pytest_x = trunk.folder / "result.json", [sys.executable, "-m", "pytest", "-x"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "GITHUB_EVENT_NAME": "push"}
    subprocess.run([sys.executable, "-m", "ci_alibi", "run", "--json", file, "--", *pytest_x], env=env)
    assert main(["record", str(file)]) == 0
    past = trunk.look_up(trunk.head, "tests", ["test_a.py::test_a", "test_a.py::test_b"])
    assert [one.on_base for one in past.tests.values()] == ["failed", "not-recorded"]
    assert past.of("test_a.py::test_a").always_failed_on_base(json.loads(file.read_text())["findings"][0]["signature"])


def test_token__is_used_and_never_shown(trunk, server, refused, monkeypatch):
    trunk.record(result(trunk.head))
    monkeypatch.setenv("GITHUB_TOKEN", READER)
    error = refused(result(trunk.head))
    assert "contents: write" in error and "403" in error and READER not in error
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "Cannot fetch the default branch" in refused(result(trunk.head))


# One interpreter forks all the writers, which spares 49 start-ups. Each reports its process id, then its exit status.
WRITERS = """
import os, sys
import ci_alibi.cli.record
from ci_alibi.cli import main
for number, folder in enumerate(sys.argv[1:]):
    if not os.fork():
        os.setsid()
        os.environ["GIT_HTTP_USER_AGENT"] = f"git/{number}/{os.getpid()}"
        sys.stdout = sys.stderr
        os.write(1, f"{number} {main(['record', folder])}\\n".encode())
        os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and process groups")
@pytest.mark.slow
def test_fifty_writers_at_once_some_killed__every_acknowledged_run_is_there(trunk, server):
    results = [result(trunk.head, broken(), job=f"job {number % 5}") for number in range(50)]
    moments = [("upload-pack", "after"), ("receive-pack", "before"), ("receive-pack", "after")]
    doomed, killed = {number: moments[number % 3] for number in range(0, 48, 4)}, set()
    together = threading.Barrier(50 - 4, timeout=300)
    first_push = set()

    def hook(request, stage):
        _, number, pid = request.headers["User-Agent"].split("/")
        if request.path.endswith("=git-receive-pack") and stage == "before" and number not in first_push:
            first_push.add(number)
            together.wait()  # Every writer that gets this far has built its commit on the same tip.
        service = request.path.rpartition("/git-")[2]
        if doomed.get(int(number)) == (service, stage) and int(number) not in killed:
            killed.add(int(number))
            os.killpg(int(pid), signal.SIGKILL)

    server.hook = hook
    env = os.environ | {"TMPDIR": str(trunk.scratch())}
    command = [sys.executable, "-c", WRITERS, *map(trunk.files, results)]
    statuses = dict(map(int, line.split()) for line in subprocess.check_output(command, env=env).splitlines())
    server.hook = lambda request, stage: None

    assert killed == set(doomed)
    assert statuses == dict.fromkeys(set(range(50)) - killed, 0)
    there = [run["run_id"] for run in stored(trunk)]
    assert {results[number].github.run_id for number in statuses} <= set(there)
    assert len(there) == len(set(there)) == int(git(trunk.origin, "rev-list", "--count", BRANCH))
    git(trunk.origin, "fsck", "--strict")
    trunk.record(*results)
    assert sorted(run["run_id"] for run in stored(trunk)) == [one.github.run_id for one in results]
