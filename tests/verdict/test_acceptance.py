"""Which failures `/alibi accept` covers."""

from dataclasses import replace

import pytest
from render.samples import HEAD, NEWER, flake, regression, result

from ci_alibi.model.result import Claim, Origination, Problem
from ci_alibi.verdict.acceptance import Request, accept, grants, judged_again, requested, weigh, without_the_suite
from ci_alibi.verdict.jobs import blocks

FAILURE = regression("t", signature=("s",))
RED = result(FAILURE, github=Origination(ended=100), accounted=True)
ASKED = Request(text="t it is meant", by="ann", comment=5, written=101, may_write=True)
GRANTED = grants([ASKED], [RED])


def test_only_the_lines_that_begin_a_comment_ask():
    assert requested("\r\n /Alibi  accept a why \r\n\r\n/alibi accept\nThanks\n/alibi accept c x") == ["a why", ""]
    for body in ("> /alibi accept a b", "Try /alibi accept a b", "```\n/alibi accept a b", "/alibi accepted a b", ""):
        assert requested(body) == []


@pytest.mark.parametrize(
    ("text", "test", "reason"),
    [
        ("a.py::t[1 2] [sic] b", "a.py::t[1 2]", "[sic] b"),
        ("cart adds up now", "cart adds up", "now"),
        ("`cart adds` up now", "cart adds", "up now"),
        ('"cart adds": why', "cart adds", "why"),
        ("`` has `ticks` `` why", "has `ticks`", "why"),
        ("cart adds: why", "cart adds", "why"),
    ],
)
def test_names_with_blanks_and_brackets(text, test, reason):
    names = ["a.py::t[1 2]", "a.py::t[1", "cart adds", "cart adds up", "has `ticks`"]
    grant = weigh(replace(ASKED, text=text), [replace(RED, findings=tuple(map(regression, names)))])
    assert (grant.test, grant.acceptance.reason) == (test, reason)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"may_write": False}, "write access"),
        ({"edited": True}, "Write a new one"),
        ({"written": 100}, "reported after your comment"),
        ({"text": "t"}, "Give a reason"),
        ({"text": ""}, "Name the test"),
        ({"text": "t2 why"}, "No test of that name"),
        ({"text": "* why"}, "No test of that name"),
        ({"text": "excused why"}, "No test of that name"),
    ],
)
def test_refusals(change, why):
    assert why in weigh(replace(ASKED, **change), [replace(RED, findings=(FAILURE, flake("excused")))]).why


def test_a_result_without_a_time_was_not_seen():
    assert grants([ASKED], [replace(RED, github=Origination()), replace(RED, github=None)]) == []


def test_it_covers_one_failure_of_one_test():
    assert (accept(FAILURE, GRANTED).alibi, accept(FAILURE, GRANTED).accepted.by) == ("accepted", "ann")
    for other in (replace(FAILURE, test="t2"), replace(FAILURE, signature=("s", "more")), flake("t", signature=("s",))):
        assert accept(other, GRANTED) == other


def test_it_lasts_through_later_attempts_and_ends_with_its_comment():
    later = replace(judged_again(RED, GRANTED), github=Origination(ended=200))
    assert not blocks(later) and grants([ASKED], [later]) == GRANTED
    assert grants([replace(ASKED, comment=6)], [later]) == []
    assert judged_again(later, []).findings == RED.findings and blocks(judged_again(later, []))


def test_the_suite_is_spared_only_if_nothing_else_can_be_wrong():
    assert not blocks(without_the_suite(RED, HEAD, GRANTED))
    for change in (
        {"accounted": False},
        {"commit": NEWER},
        {"complete": False},
        {"problems": (Problem(message="It crashed at exit."),)},
        {"claims": (Claim(test="t", status="fails"),)},
        {"findings": (FAILURE, regression("t2"))},
        {"findings": ()},
    ):
        assert without_the_suite(replace(RED, **change), HEAD, GRANTED) is None, change
    assert without_the_suite(judged_again(RED, GRANTED), HEAD, GRANTED) is None  # Whoever re-runs a green job means it.
