"""What trunk history does not excuse."""

from dataclasses import replace

import pytest
from verdict.cases import (
    DOUBTED,
    FAILED,
    INVALID,
    NO_BASE,
    OTHER,
    PASSED,
    RETRIED,
    excused,
    excused_at_once,
    failed,
    runs,
    table,
)

from ci_alibi.model import history as stored
from ci_alibi.model.evidence import NO_MESSAGE
from ci_alibi.model.history import BaseFailure, JobHistory, Rate
from ci_alibi.model.result import Tally
from ci_alibi.verdict.findings import unexamined
from ci_alibi.verdict.history import by_record_alone, with_history
from ci_alibi.verdict.signature import fingerprints

SAME, ANOTHER = fingerprints(FAILED.failures), fingerprints(OTHER.failures)
REPORTED = failed(place=None)


def on_base(kind="consistent", reruns=5, signature=SAME):
    tally = Tally(side="head", setting="alone", failed=reruns, runs=reruns)
    return BaseFailure(signature=signature, kind=kind, evidence=(tally,))


def recorded(*failures, **details):
    return stored.TestHistory(**{"base_runs": len(failures), "base_failures": failures, "streak": 1} | details)


def rate(failed=5, flaky=5, quiet=0, signature=SAME):
    return Rate(signature=signature, runs=100, failed=failed, flaky=flaky, quiet=quiet)


def flaking(*rates):
    return stored.TestHistory(rates=rates)


STEADY = recorded(on_base())
NOT_RERUN = recorded(on_base("unknown", 0), rates=(rate(1, 0),))
CAME_AND_WENT = replace(NOT_RERUN, rates=(rate(2, 0),))

RECORDS = {
    "there is no record": (STEADY, stored.TestHistory()),
    "the base did not fail": (STEADY, recorded(base_runs=1)),
    "another run of the base did not fail": (STEADY, replace(STEADY, base_runs=2)),
    "the base failed in another way": (STEADY, recorded(on_base(signature=ANOTHER))),
    "the base failed with one more error": (STEADY, recorded(on_base(signature=SAME + ANOTHER))),
    "the base's failure said too little": (STEADY, recorded(on_base(signature=()))),
    "another run of the base failed in another way": (STEADY, recorded(on_base(), on_base(signature=ANOTHER))),
    "the base only flaked": (STEADY, recorded(on_base("flaky"))),
    "another run of the base only flaked": (STEADY, recorded(on_base(), on_base("flaky"))),
    "a known flake": (STEADY, flaking(rate())),
    "it failed on and off before the base": (NOT_RERUN, CAME_AND_WENT),
    "it flaked before the base": (NOT_RERUN, replace(NOT_RERUN, rates=(rate(1, 0), rate(1, 1, signature=ANOTHER)))),
    "it failed on and off after the base": (NOT_RERUN, replace(NOT_RERUN, failed_later=1)),
    "it failed in one run only": (
        replace(NOT_RERUN, cured_in="c" * 40, streak=2),
        replace(NOT_RERUN, cured_in="c" * 40),
    ),
    "four runs in a row of a test that comes and goes": (
        replace(NOT_RERUN, rates=(rate(9, 0),), streak=5),
        replace(NOT_RERUN, rates=(rate(9, 0),), streak=4),
    ),
    "four reruns of a test that comes and goes": (
        replace(CAME_AND_WENT, base_failures=(on_base(),)),
        replace(CAME_AND_WENT, base_failures=(on_base(reruns=4),)),
    ),
    "one run of the base did not rerun a test that comes and goes": (
        recorded(on_base(), on_base(reruns=1), failed_later=1),
        recorded(on_base(), on_base("unknown", 0), failed_later=1),
    ),
}


@pytest.mark.parametrize(("control", "past"), RECORDS.values(), ids=RECORDS)
def test_no_excuse_for_a_report(control, past):
    found = unexamined("test_x", FAILED)
    assert with_history(by_record_alone(found, past), past).blocking
    assert not by_record_alone(found, control).blocking


@pytest.mark.parametrize(("control", "past"), RECORDS.values(), ids=RECORDS)
def test_no_excuse_in_place_of_a_base(control, past):
    evidence = {"head": [FAILED] * 20, "alone": [FAILED], "no_base": NO_BASE}
    assert not excused(evidence | {"history": past})
    assert excused(evidence | {"history": control})


def test_failures_that_say_too_little_do_not_match_each_other():
    vague = unexamined("test_x", failed("Failed", place=None))
    assert by_record_alone(vague, recorded(on_base(signature=vague.signature))).blocking
    assert flaking(rate(signature=())).rate(()) is None


def test_one_more_error_or_one_fewer_is_not_what_history_shows():
    assert not STEADY.always_failed_on_base(SAME + ANOTHER)
    assert flaking(rate()).rate(SAME + ANOTHER) is None
    assert flaking(rate(signature=SAME + ANOTHER)).rate(SAME) is None


def test_a_test_without_history_has_no_other_tests():
    assert JobHistory(tests={"test_x": STEADY}).of("test_y") == stored.TestHistory()


CHECKED = {"history": STEADY, "alone": [FAILED], "base": [FAILED]}
CHECKED_ALONE = {"history": STEADY, "quick_replay": False, "alone": [FAILED], "alone_base": [FAILED]}
POLLUTED = {"history": recorded(on_base("order-dependent")), "alone": [PASSED], "base": [FAILED]}
STANDS_IN = {"history": NOT_RERUN, "alone": [FAILED], "head": [FAILED] * 6, "base": [DOUBTED] * 6}
NO_OTHER_EVIDENCE = STANDS_IN | {"head": [FAILED] * 20, "base": [], "no_base": NO_BASE}
SLOW_FLAKE = {"history": flaking(rate()), "head": [PASSED] * 5, "base": [PASSED], "seconds": 600}
# Reruns alone would leave these unsettled.
OLD_FLAKE = {"history": flaking(rate()), "head": runs(1, 20), "base": runs(0, 20)}
RECOVERED = OLD_FLAKE | {"head": runs(1, 6), "base": runs(0, 6), "seconds": 600}
IN_DOUBT = OLD_FLAKE | {"base": runs(1, 20, DOUBTED)}


@table(
    {
        "the base passes now": (CHECKED, {"base": [PASSED]}),
        "the base passes alone now": (CHECKED_ALONE, {"alone_base": [PASSED]}),
        "the base passes alone, and fails in order": (CHECKED, {"alone_base": [PASSED]}),
        "the base passes in order, and fails alone": (CHECKED_ALONE, {"base": [PASSED]}),
        "one of the base's runs passes now": (CHECKED, {"base": [FAILED, PASSED]}),
        "the base fails in another way now": (CHECKED, {"base": [OTHER]}),
        "the record was not checked": (CHECKED, {"base": []}),
        "the record was not checked alone": (CHECKED_ALONE, {"alone_base": []}),
        "it was not rerun": (CHECKED, {"alone": []}),
        "its rerun went wrong": (CHECKED, {"alone": [INVALID]}),
        "it passes alone, unlike on the trunk": (CHECKED, {"alone": [PASSED]}),
        "it fails in another way alone": (CHECKED, {"alone": [OTHER]}),
        "it fails in another way in order": (CHECKED, {"head": [OTHER]}),
        "it first failed in another way": (CHECKED, {"first": OTHER}),
        "it first failed in another way, in a report": (
            CHECKED | {"first": REPORTED},
            {"first": failed("assert 3 == 2", place=None)},
        ),
        "it first failed at a statement that only a rerun shows": (
            CHECKED | {"first": REPORTED},
            {"alone": [failed(place=("elsewhere()",))]},
        ),
        "its failure is too vague to compare": (CHECKED, {"first": replace(FAILED, doubt=NO_MESSAGE)}),
        "it fails alone, unlike on the trunk": (POLLUTED, {"alone": [FAILED]}),
        "a polluted test's rerun went wrong": (POLLUTED, {"alone": [INVALID]}),
        "a polluted test passes on the base now": (POLLUTED, {"base": [PASSED]}),
        "a polluted test's record was not checked": (POLLUTED, {"base": []}),
        "a record without reruns spares none": (CHECKED, {"history": NOT_RERUN}),
        "a record without reruns, and no rerun counts": (STANDS_IN, {"head": [INVALID] * 2}),
        "a record without reruns, and a base that passes": (STANDS_IN, {"base": [*[DOUBTED] * 6, PASSED]}),
        "a record without reruns does not cut short a sound base's runs": (
            STANDS_IN,
            {"head": [FAILED] * 2, "base": [FAILED, FAILED, INVALID]},
        ),
        "five passes, and no history": (SLOW_FLAKE, {"history": stored.TestHistory()}),
        "four passes": (SLOW_FLAKE, {"head": [PASSED] * 4}),
        "five passes, and it flaked in another way": (SLOW_FLAKE, {"first": OTHER}),
        "five passes, and it flaked only once": (
            SLOW_FLAKE | {"history": flaking(rate(flaky=2))},
            {"history": flaking(rate(flaky=1))},
        ),
        "five passes, and it has stopped flaking": (
            SLOW_FLAKE | {"history": flaking(rate(quiet=60))},
            {"history": flaking(rate(quiet=61))},
        ),
        "a flake that history lacks": (OLD_FLAKE, {"history": stored.TestHistory()}),
        "a known flake that always fails": (OLD_FLAKE, {"head": [FAILED] * 20}),
        "a frequent flake that always fails": (
            OLD_FLAKE | {"history": flaking(rate(99, 99)), "head": runs(19, 20), "base": [PASSED]},
            {"head": [FAILED] * 20},
        ),
        "a known flake that fails more often": (OLD_FLAKE, {"head": runs(3, 20)}),
        "a known flake that the base's runs show to be rarer": (
            OLD_FLAKE | {"head": runs(2, 20)},
            {"base": runs(0, 140)},
        ),
        "a test that was broken more often than flaky": (
            OLD_FLAKE | {"history": flaking(rate(30, 30)), "head": runs(5, 20)},
            {"history": flaking(rate(30, 2))},
        ),
        "a known flake that fails again in another way": (OLD_FLAKE, {"head": runs(1, 20, OTHER)}),
        "a known flake that first failed in another way": (OLD_FLAKE, {"first": OTHER}),
        "a known flake with no base": (OLD_FLAKE, {"no_base": NO_BASE, "base": []}),
        "four passes after a failure": (RECOVERED, {"head": runs(1, 5)}),
        "five passes that are not in a row": (RECOVERED, {"head": [PASSED, *runs(1, 5)]}),
        "a doubted base, and no history": (IN_DOUBT, {"history": stored.TestHistory()}),
        "a doubted base's failures do not raise the trunk's rate": (
            IN_DOUBT,
            {"head": runs(5, 20), "base": runs(19, 20, DOUBTED)},
        ),
    }
)
def test_no_excuse(control, change):
    assert not excused(control | change)
    assert excused(control)


@table(
    {
        "a record without reruns, and 19 quick ones here": (NO_OTHER_EVIDENCE, {"head": [FAILED] * 19}),
        "a record without reruns, and one slow one here": (
            NO_OTHER_EVIDENCE | {"head": [FAILED] * 2, "seconds": 60},
            {"head": [FAILED]},
        ),
        "a record without reruns, and retries that pass": (NO_OTHER_EVIDENCE, {"head": [FAILED, RETRIED]}),
        "a record without reruns, and four runs of a doubted base": (STANDS_IN, {"base": [DOUBTED] * 4}),
        "a record without reruns, and few runs of a test that also passes": (
            STANDS_IN | {"head": runs(19, 20), "base": [DOUBTED] * 20},
            {"base": [DOUBTED] * 19},
        ),
        "five quick passes": (SLOW_FLAKE, {"seconds": 59}),
        "five quick passes after a failure": (RECOVERED, {"seconds": 59}),
        "five quick passes after a failure, and a doubted base": (
            RECOVERED | {"base": runs(1, 6, DOUBTED)},
            {"seconds": 59},
        ),
        "five quick passes after a failure on each commit": (RECOVERED | {"base": runs(1, 6)}, {"seconds": 59}),
    }
)
def test_no_excuse_while_there_is_time_for_more_runs(control, change):
    assert not excused_at_once(control | change)
    assert excused_at_once(control)
