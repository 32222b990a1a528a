"""Failures that must not pass for the base's, in reruns and in history."""

from datetime import UTC, datetime
from random import Random
from uuid import UUID

import pytest
from verdict.cases import error

from ci_alibi.verdict.signature import KnownFailures, Noise, fingerprints

NOON = datetime(2030, 5, 6, 12, 0, tzinfo=UTC).timestamp()
USUAL = {"text": "assert 1 == 2", "behind": ("i=1",)}
ELSEWHERE = {
    "phase": {"phase": "teardown"},
    "exception": {"exception": "ValueError"},
    "statement": {"place": ("other()",)},
    "caller": {"place": ("other()", "check()")},
    "kind of message": {"text": "Timeout after a while"},
}
OTHER_VALUES = {
    "value": {"text": "assert 3 == 2"},
    "shorter message": {"text": "assert 1"},
    "longer message": {"text": "assert 1 == 2 + 3"},
    "loop variable": {"behind": ("i=2",)},
    "wrapped exception": {"behind": ("i=1", "KeyError")},
    "lack of a loop variable": {"behind": ()},
}
DIFFERENCES = ELSEWHERE | OTHER_VALUES


@pytest.mark.parametrize("change", DIFFERENCES.values(), ids=DIFFERENCES)
def test_a_difference_makes_another_failure(change):
    control, other = error(**USUAL), error(**USUAL | change)
    assert not KnownFailures([control]).cover([other])
    assert not KnownFailures([other]).cover([control])
    assert not KnownFailures([control]).cover([control, other])
    assert fingerprints([other]) != fingerprints([other, control]) != fingerprints([control]) != fingerprints([other])
    assert KnownFailures([control]).cover([control])


@pytest.mark.parametrize("change", ELSEWHERE.values(), ids=ELSEWHERE)
def test_only_values_may_differ_between_failures_that_resemble(change):
    known, control = KnownFailures([error(**USUAL)]), error("assert 3 == 2")
    assert not known.resemble([control, error(**USUAL | change)])
    assert not KnownFailures([error(**USUAL | change)]).resemble([control])
    assert known.resemble([control])


def test_a_base_that_never_failed_covers_nothing():
    assert not KnownFailures([]).cover([error()])
    assert not KnownFailures([]).cover([error("", partial=True)])
    assert not KnownFailures([]).resemble([error()])


def test_a_cut_message_has_to_begin_as_the_bases():
    known = KnownFailures([error("assert 1 == 2")])
    assert not known.cover([error("assert 3", partial=True)])
    assert not known.cover([error("assert 1", partial=True, exception="ValueError")])
    assert known.cover([error("assert 1", partial=True)])


VALUES = {
    "a number that never varies": (["job 1 got 5", "job 2 got 5"], "job 3 got 6", "job 3 got 5"),
    "a word that never varies": (["job 1 got red", "job 2 got red"], "job 3 got tan", "job 3 got red"),
    "an id that never varies": (["job 1 got a1", "job 2 got a1"], "job 3 got b2", "job 3 got a1"),
    "a third word, where two alternate": (["got red", "got tan"], "got sky", "got tan"),
    "a third word, where one of two is an id": (["got red", "got a1b"], "got sky", "got a1b"),
    "a much longer id": (["got a1", "got b2"], "got c3d4e5f6", "got c3"),
    "a much shorter id": (["got a1b2c3", "got b2c3d4"], "got c3", "got c3d4e5"),
    "just above three spreads": (["got 100", "got 101"], "got 105", "got 104"),
    "just below three spreads": (["got 100", "got 101"], "got 96", "got 97"),
    "a word for a number": (["got 100", "got 101", "got 102"], "got abc", "got 103"),
    "a number beside one finite one": (["got 5", "got nan"], "got 6", "got 5"),
    "any number, because one was infinite": (["got 5", "got 6", "got inf"], "got 500", "got 7"),
    "beyond a long tail": (["got 1", "got 2", "got 1000"], "got 2000000", "got 900000"),
    "a tail among zeros": (["got 0", "got 0.0", "got 1"], "got 5", "got 4"),
    "the other sign, by a long tail": (["got 1", "got 2", "got 1000"], "got -5000", "got 5000"),
    "variation of another message": (["got 1", "got 9 or 3"], "got 5", "got 1"),
}


@pytest.mark.parametrize(("base", "other", "control"), VALUES.values(), ids=VALUES)
def test_a_value_may_vary_only_as_the_bases_does(base, other, control):
    known = KnownFailures(map(error, base))
    assert not known.cover([error(other)])
    assert known.cover([error(control)])


@pytest.mark.parametrize("text", ["job 3 got 6", "job nan got 5", "job inf got 5", "job x got 5"])
def test_any_size_is_only_for_a_finite_number_that_varies(text):
    known = KnownFailures(map(error, ["job 1 got 5", "job 2 got 5"]))
    assert not known.cover([error(text)], any_size=True)
    assert known.cover([error("job 900 got 5")], any_size=True)


@pytest.mark.parametrize(
    "vague",
    [error("assert 1 == 2", partial=True), error("Test has failed", place=None), error("no no no no", place=())],
    ids=["cut short", "three words", "one word repeated"],
)
def test_a_failure_that_says_too_little_matches_nothing_in_history(vague):
    control = error("Test has failed badly", place=None)
    assert fingerprints([vague]) == fingerprints([control, vague]) == ()
    assert fingerprints([control])


def test_reports_with_one_message_and_other_tracebacks_differ_in_history():
    one, other = (error("Expected true to be false", place=None, body=body) for body in ("at add()", "at sub()"))
    assert fingerprints([one]) != fingerprints([other])


def clock(minutes):
    return f"{datetime.fromtimestamp(NOON + 60 * minutes, UTC):%H:%M:%S}"


def far_from_both_clocks():
    """The machine's own time zone counts as the present too."""
    local = datetime.fromtimestamp(NOON)
    return (-91, 6) if (local.hour, local.minute) == (12, 0) else (-240, -241) if local.hour > 12 else (240, 241)


KEPT = {
    "another moment": f"expires {int(NOON) - 86_400}",
    "a later moment": f"expires {int(NOON) + 86_400}",
    "another day": "due 2030-05-08",
    "an earlier time of day": f"opens {clock(far_from_both_clocks()[0])}",
    "a later time of day": f"opens {clock(far_from_both_clocks()[1])}",
    "a cut path of no run's": "no file '/etc/shop/da...ta.csv'",
    "a folder that begins like the checkout": "no file /w/repo-old/a.csv",
    "a small number that is also the process id": "assert 999 == 0",
}


@pytest.mark.parametrize("message", KEPT.values(), ids=KEPT)
def test_a_value_that_only_looks_like_noise_is_kept(message):
    assert Noise(now=NOON, places={"/w/repo": "<root>", "/t/a": "<tmp>"}, pid=999).gist(message) == message


@pytest.mark.parametrize(
    ("here", "same"),
    [("0.9s", True), ("900 ms", True), ("3 µs", True), ("2.0s", False), ("20 seconds", False), ("1 Minute", False)],
)
def test_a_duration_may_vary_with_the_machines_load_but_not_a_hundredfold(here, same):
    def took(duration):
        return error(f"took {duration}", gist=Noise(now=NOON).gist(f"took {duration}"))

    assert KnownFailures([took("0.020s")]).cover([took(here)]) is same


def test_a_random_id_that_pytest_shortened_is_the_same_failure():
    dice = Random(0)

    def failure():
        text = str(UUID(int=dice.getrandbits(128), version=4))
        return error(f"assert '{text[:12]}...{text[-13:]}' == 'x'")

    assert all(KnownFailures([failure() for _ in range(5)]).cover([failure()]) for _ in range(200))
    assert not KnownFailures([failure()] * 5).cover([failure()])


def test_the_rest_of_the_environment_is_no_part_of_a_failure():
    def gist(name, tail):
        return Noise(now=NOON).gist(f"assert '{name}' in environ({{'SHELL': '/bin/sh', 'HOM...{tail}'}})")

    assert (
        gist("API_KEY", "test_env (call)") == gist("API_KEY", "_WATCH': '/w-1a2b") != gist("OTHER", "test_env (call)")
    )
