"""Runs that must not make the base look broken, or a test look flaky."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from history.trunk import TEST, broken, flaky, result

from ci_alibi.history.branch import TrunkCommit
from ci_alibi.history.intake import MOST_FAILURES, UpkeepResult, admit
from ci_alibi.history.lookup import RECENT_RUNS, _may_hide_a_run_of, _Timeline
from ci_alibi.history.runs import DAY_S, Failure, Run, Watch, day
from ci_alibi.model.result import Counts, Origination, Problem, Rerun, Tally
from ci_alibi.system.errors import AlibiError
from ci_alibi.verdict.history import known_flake, recorded_kind

NOW = int(time.time())
BASE, DATE = "b" * 40, NOW - 1000
FAILS, FLAKES, FAILS_OTHERWISE = (
    {"failures": (Failure(test=TEST, kind=kind, signature=(way,)),)}
    for kind, way in [("unknown", "a"), ("flaky", "a"), ("unknown", "b")]
)
GREEN, CUT_SHORT = {}, {"partial": True}


def past(before=(), base=(), after=(), trust_base=True):
    """`before` and `after` have a run for each commit, or a list of them, oldest first."""
    commits = enumerate([*before, list(base), *after], -len(before))
    steps = [(step, run) for step, own in commits for run in (own if isinstance(own, list) else [own])]
    runs = [
        Run(
            id=str(number),
            job="linux",
            commit=f"{'ac'[step % 2]}{DATE + step:039}" if step else BASE,
            committed=DATE + step,
            **{"recorded": NOW} | run,
        )
        for number, (step, run) in enumerate(steps)
    ]
    return _Timeline(runs, BASE, DATE, NOW).past(TEST, trust_base=trust_base)


ONCE = {"base": [FAILS]}
RELAPSED = {"before": [FAILS, GREEN, *[FAILS] * 4], "base": [FAILS]}
NOT_BROKEN = {
    "only an older commit failed": (ONCE, {"before": [FAILS], "base": []}),
    "only a newer commit failed": (ONCE, {"after": [FAILS], "base": []}),
    "the base also passed": (ONCE, {"base": [FAILS, GREEN]}),
    "the base also failed otherwise, in a run cut short": (
        {"base": [FAILS, CUT_SHORT]},
        {"base": [FAILS, FAILS_OTHERWISE | CUT_SHORT]},
    ),
    "a run of the base may be unread": (ONCE, {"trust_base": False}),
    "it came and went before": ({"before": [GREEN, FAILS], "base": [FAILS]}, {"before": [FAILS, GREEN]}),
    "it came and went before, in another way": (ONCE, {"before": [FAILS_OTHERWISE, FAILS_OTHERWISE, GREEN]}),
    "it flaked before": ({"before": [FAILS], "base": [FAILS]}, {"before": [FLAKES]}),
    "it came and went after": ({"base": [FAILS], "after": [FAILS, FAILS]}, {"after": [GREEN, FAILS]}),
    "it failed in that run only": ({"before": [FAILS], "base": [FAILS], "after": [GREEN]}, {"before": []}),
    "it failed in that run only, beside one cut short": (
        {"base": [FAILS, FAILS], "after": [GREEN]},
        {"base": [FAILS, CUT_SHORT]},
    ),
    "four runs in a row": (RELAPSED, {"before": [FAILS, GREEN, *[FAILS] * 3]}),
    "a run cut short is no failure in a row": (RELAPSED, {"before": [FAILS, GREEN, CUT_SHORT, *[FAILS] * 3]}),
    "a commit that also passed is none in a row": (RELAPSED, {"before": [[GREEN, FAILS], *[FAILS] * 3]}),
    "another failure is none in a row": (
        RELAPSED,
        {"before": [*[FAILS] * 2, GREEN, FAILS_OTHERWISE, *[FAILS] * 3]},
    ),
}


@pytest.mark.parametrize(("control", "change"), NOT_BROKEN.values(), ids=NOT_BROKEN)
def test_the_base_is_not_broken(control, change):
    assert not recorded_kind(past(**control | change), ["a"])
    assert recorded_kind(past(**control), ["a"])


TWICE = {"before": [FLAKES, GREEN], "base": [FLAKES]}
NOT_FLAKY = {
    "it failed once and flaked once": {"before": [FAILS, GREEN]},
    "the base's run counts once": {"before": []},
    "it flaked only after the base": {"before": [], "after": [FLAKES, FLAKES]},
    "it flaked 30 days ago": {"before": [FLAKES | {"recorded": NOW - 30 * DAY_S}]},
    "it flaked over 200 runs ago": {"before": [FLAKES, *[GREEN] * (RECENT_RUNS - 1)]},
    "it has long stopped flaking": {"before": [*[FLAKES] * 10, *[GREEN] * 10], "base": [GREEN]},
}


@pytest.mark.parametrize("change", NOT_FLAKY.values(), ids=NOT_FLAKY)
def test_the_test_is_no_known_flake(change):
    control = TWICE
    assert not known_flake(past(**control | change), ["a"])
    assert known_flake(past(**control), ["a"])


def test_an_unread_line_may_be_the_run_in_which_the_base_passed():
    today, older = (f"jobs/linux-0/{day(moment)}.jsonl" for moment in (DATE, DATE - DAY_S))
    control = [(older, None), (today, "c" * 40)]
    assert _may_hide_a_run_of([*control, (today, None)], BASE, DATE)
    assert _may_hide_a_run_of([*control, (older, BASE)], BASE, DATE)
    assert not _may_hide_a_run_of(control, BASE, DATE)


def test_a_run_on_other_platforms_is_another_jobs(trunk):
    trunk.record(result(trunk.head, broken(), platforms=("linux", "rocm")))
    for platforms in (["linux"], ["linux", "rocm", "asan"]):
        assert trunk.look_up(trunk.head, platforms=platforms).of(TEST).on_base == "not-recorded"
    control = trunk.look_up(trunk.head, platforms=["rocm", "linux"])
    assert control.of(TEST).on_base == "failed"


def test_the_bases_place_in_the_trunk_decides_what_came_before_it(clock, trunk):
    first, unrecorded = trunk.head, trunk.commit()
    clock(hours=1)
    good, base, later = (trunk.commit() for _ in range(3))
    other = "tests/test_db.py::test_lock"
    flakes = [result(later, broken(), flaky(other)) for _ in range(2)]
    trunk.record(result(first, broken()), result(good), result(base, broken()), *flakes)
    found = trunk.look_up(base, tests=[TEST, other])
    assert (found.of(TEST).streak, found.of(TEST).last_good, found.of(other).rates) == (1, good, ())
    assert not trunk.look_up(unrecorded, tests=[other]).of(other).rates
    control = trunk.look_up(later, tests=[other])
    assert known_flake(control.of(other), ["a"])


def admitted(*findings, commit=BASE, **details):
    remote = SimpleNamespace(
        trunk=lambda name, depth: dict.fromkeys([BASE, "d" * 40], TrunkCommit(DATE, DATE, "Change"))
    )
    (run,) = admit(remote, {"result.json": result(commit, *findings, shape=UpkeepResult, **details)}, "main", NOW)
    return run


REFUSED = {
    "from a pull request": {"github": Origination(head_sha="a" * 40)},
    "names no commit": {"commit": None},
    "not on the remote's default branch": {"commit": "c" * 40},
    "from `alibi rerun`": {"reruns": (Rerun(test=TEST, failed=5, runs=5),)},
}


@pytest.mark.parametrize("why", REFUSED)
def test_a_result_that_is_not_the_trunks_is_refused(why):
    with pytest.raises(AlibiError, match=why):
        admitted(broken(), **REFUSED[why])


UNSOUND = {
    "it did not finish": {"complete": False},
    "something else failed": {"problems": (Problem(message="The GPU is lost."),)},
    "something else failed, without a word": {"problems": (Problem(message=""),)},
    "no test ran": {"counts": Counts()},
    "it reran the disabled tests": {"watched": (Watch(name=TEST, alone=5, failed=5),)},
}


@pytest.mark.parametrize("details", UNSOUND.values(), ids=UNSOUND)
def test_a_run_that_went_wrong_is_no_evidence(details):
    assert not admitted(broken(), **details).sound
    control = admitted(broken())
    assert control.whole


def test_a_run_that_may_have_left_tests_out_does_not_say_that_they_passed():
    assert not admitted(broken(), notes=("A note.", "7 of 100 tests did not run")).whole
    assert not admitted(broken(), broken("tests/test_db.py")).whole
    assert not admitted(*(broken(f"{TEST}[{number}]") for number in range(MOST_FAILURES + 1))).whole


def test_a_result_that_is_recorded_twice_is_one_sighting():
    run = Origination(workflow="CI", run_id=7)
    assert admitted(flaky(), github=run).id == admitted(flaky(), github=run).id


def test_a_run_in_which_the_base_passed_is_not_dropped_as_a_copy_of_another():
    run = Origination(workflow="CI", run_id=7)
    others = [
        {"job": "mac"},
        {"commit": "d" * 40},
        {"platforms": ("mac",)},
        {"seconds": 61.0},
        {"complete": False},
        {"watched": (Watch(name=TEST),)},
        *({"github": replace(run, **other)} for other in ({"workflow": "Nightly"}, {"run_id": 8}, {"attempt": 2})),
    ]
    green = admitted(github=run).id
    assert [other for other in others if admitted(**{"github": run} | other).id == green] == []
    assert admitted(broken(), github=run).id != green


def test_reruns_of_the_commit_before_do_not_count_for_the_base():
    own, before = (Tally(side=side, setting="alone", failed=3, runs=3) for side in ("head", "base"))
    assert admitted(broken(evidence=(own, before))).failures[0].evidence == (own,)
