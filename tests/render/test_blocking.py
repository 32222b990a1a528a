"""Any sign of trouble in a result shows as blocking."""

from dataclasses import replace

import pytest
from render.samples import flake, regression, result

from ci_alibi.model.commit import Check, OtherJobs
from ci_alibi.model.result import Claim, Problem
from ci_alibi.render.digest import Digest, JobResult, has_news, section_of
from ci_alibi.verdict.jobs import blocks

HOLDS = Claim(test="test_x", status="holds")
ELSEWHERE = Claim(test="test_y", status="unproven")
CLEAR = result(flake(), claims=(HOLDS, ELSEWHERE))
TROUBLES = {
    "its own word": {"blocking": True},
    "it did not finish": {"complete": False},
    "a problem": {"problems": (Problem(message="Coverage is too low."),)},
    "one finding among excused ones": {"findings": (flake(), regression())},
    "a claim that it had to prove": {"claims": (HOLDS, replace(ELSEWHERE, blocking=True))},
    "a claim that fails": {"claims": (HOLDS, replace(HOLDS, status="fails"))},
}


@pytest.mark.parametrize("trouble", TROUBLES.values(), ids=TROUBLES)
def test_one_sign_of_trouble_blocks(trouble):
    control, troubled = CLEAR, replace(CLEAR, **trouble)
    assert blocks(troubled)
    assert Digest([JobResult(CLEAR), JobResult(troubled)]).blocking
    assert has_news(replace(result(), **trouble))  # Without news, an artifact's name says that the job is clear.
    assert not Digest([JobResult(control)]).blocking


def test_a_failed_job_without_an_alibi_blocks():
    control = (Check(name="lint", alibi="broken-on-base"),)
    assert Digest([JobResult(CLEAR)], other_jobs=OtherJobs(checks=(*control, Check(name="build")))).blocking
    assert not Digest([JobResult(CLEAR)], other_jobs=OtherJobs(checks=control)).blocking


@pytest.mark.parametrize(
    "details",
    [
        {"origin": "introduced"},
        {"origin": "unknown"},
        {"origin": "preexisting"},
        {"origin": "preexisting", "kind": "order-dependent"},
        {"origin": "unknown", "kind": "flaky"},
        {"origin": "unknown", "alibi": "disabled"},
    ],
    ids=lambda details: "-".join(details.values()),
)
def test_a_blocking_finding_is_never_listed_as_excused(details):
    assert section_of(regression(**details)).blocks
    control = regression(blocking=False, **details)
    assert not section_of(control).blocks
