from datetime import date, timedelta

import pytest
from history.trunk import TEST, broken, flaky, git, result

from ci_alibi.model.history import Rate
from ci_alibi.model.result import Counts, Origination, Problem


def test_broken_trunk__says_since_when_and_what_cures_it(trunk):
    good, first, base, still, cure, newest = (trunk.commit() for _ in range(6))
    trunk.record(result(newest), result(cure), *(result(commit, broken()) for commit in (still, base, first)))
    assert trunk.look_up(base).of(TEST).last_good is None
    trunk.record(result(good))
    past = trunk.look_up(base).of(TEST)
    assert (past.on_base, past.failing_since, past.last_good, past.cured_in) == ("failed", first, good, cure)
    assert past.always_failed_on_base(["a"])
    assert not any(map(past.always_failed_on_base, [["b"], ["a", "b"], []]))
    assert trunk.look_up(good).of(TEST).on_base == "did-not-fail"
    trunk.record(result(trunk.commit(), broken(way="b")))
    assert trunk.look_up(base).of(TEST).cured_in is None


def test_only_the_base_itself_and_the_same_job_count(trunk):
    older, base = trunk.head, trunk.commit()
    elsewhere = Origination(workflow="Nightly", run_id=1)
    trunk.record(result(older, broken()), result(base, broken(), job="Linux"), result(base, broken(), github=elsewhere))
    assert trunk.look_up(base, workflow="CI").of(TEST).on_base == "not-recorded"
    assert trunk.look_up(base, workflow="Nightly").of(TEST).on_base == "failed"
    assert "no usable run of the job `mac`" in trunk.look_up(base, "mac").warnings[0]


def test_base_that_also_passed__is_not_broken(trunk):
    trunk.record(result(trunk.head, broken()), result(trunk.head))
    past = trunk.look_up(trunk.head).of(TEST)
    assert (past.base_runs, len(past.base_failures), past.failing_since) == (2, 1, None)
    assert not past.always_failed_on_base(["a"])


def test_runs_that_went_wrong__show_nothing(trunk):
    base = trunk.head
    trunk.record(
        result(base, broken(), complete=False),
        result(base, broken(), problems=(Problem(message="The GPU is lost."),)),
        result(base, counts=Counts()),
        result(base, broken("tests/test_net.py")),
    )
    assert trunk.look_up(base).of(TEST).on_base == "not-recorded"


def test_rates__per_way_of_failing_and_only_up_to_the_base(trunk):
    ways = [[flaky()], [], [broken()], [flaky(way="b")], []]
    results = [result(trunk.commit(), *findings) for findings in ways]
    trunk.record(*results, result(trunk.commit(), flaky(way="c")))
    past = trunk.look_up(results[-1].commit).of(TEST)
    assert past.rate(["a"]) == Rate(signature=("a",), runs=5, failed=2, flaky=1, quiet=2)
    assert past.rate(["b"]) == Rate(signature=("b",), runs=5, failed=1, flaky=1, quiet=1)
    assert past.rate(["c"]) is None


def test_damaged_line__never_leaves_the_base_looking_broken(trunk):
    older, base = trunk.head, trunk.commit()
    trunk.record(result(older, broken()), result(base, broken()), result(base))

    def cut_last_line(clone):
        (file,) = clone.glob("jobs/*/*")
        file.write_bytes(file.read_bytes()[:-20])

    trunk.tamper(cut_last_line)
    past = trunk.look_up(base)
    assert past.of(TEST).on_base == "not-recorded"
    assert "damaged" in past.warnings[0]
    assert trunk.look_up(older).of(TEST).on_base == "failed"


@pytest.mark.parametrize(("content", "warning"), [("2\n", "Upgrade Alibi"), ("\0?", "no valid FORMAT")])
def test_unknown_format__gives_a_warning_and_no_evidence(trunk, content, warning):
    trunk.record(result(trunk.head, broken()))
    trunk.tamper(lambda clone: (clone / "FORMAT").write_text(content))
    past = trunk.look_up(trunk.head)
    assert warning in past.warnings[0]
    assert past.of(TEST).on_base == "not-recorded"


def test_missing_or_unreachable(trunk):
    assert trunk.look_up(trunk.head).absent
    git(trunk.checkout, "remote", "set-url", "origin", trunk.folder / "nowhere")
    assert "Cannot fetch the alibi-history branch" in trunk.look_up(trunk.head).warnings[0]
    git(trunk.checkout, "remote", "remove", "origin")
    assert trunk.look_up(trunk.head).absent


def test_only_the_jobs_own_files_are_fetched(trunk):
    trunk.record(result(trunk.head, broken()), result(trunk.head, broken(), job="mac"))
    before = set(trunk.folder.glob("*/history-*"))
    assert trunk.look_up(trunk.head).of(TEST).on_base == "failed"
    (store,) = set(trunk.folder.glob("*/history-*")) - before
    held = git(store, "cat-file", "--batch-all-objects", "--batch-check")
    listed = [line.split() for line in git(trunk.origin, "ls-tree", "-r", "alibi-history").splitlines()]
    assert [path.partition("-")[0] for _, _, blob, path in listed if blob in held] == ["FORMAT", "jobs/linux"]


def test_remote_without_filters_at_a_relative_path(trunk):
    git(trunk.origin, "config", "uploadpack.allowFilter", "false")
    git(trunk.checkout, "remote", "set-url", "origin", "../origin.git")
    trunk.record(result(trunk.head, broken()))
    trunk.record(result(trunk.head, broken()))
    assert trunk.look_up(trunk.head).of(TEST).base_runs == 2


def test_old_base__is_read_in_full_or_not_at_all(clock, trunk):
    shallow, base = trunk.folder / "shallow", trunk.head
    trunk.record(result(base))
    clock(days=40)
    trunk.record(result(base, broken()), result(trunk.commit()))

    def fill_the_month(clone):
        last = max(clone.glob("jobs/*/*"))
        for back in range(1, 31):
            last.with_stem(str(date.fromisoformat(last.stem) - timedelta(days=back))).touch()

    trunk.tamper(fill_the_month)
    assert trunk.look_up(base).of(TEST).base_runs == 2
    git(trunk.folder, "clone", "-q", "--depth=1", trunk.origin.as_uri(), shallow)
    trunk.checkout = shallow
    assert trunk.look_up(base).of(TEST).on_base == "not-recorded"
