"""What an issue about a job excuses."""

from render.samples import flake, regression, result

from ci_alibi.model.commit import JobIssue
from ci_alibi.model.result import Claim, Problem
from ci_alibi.verdict.jobs import blocks, excuse_unstable


def test_an_unstable_job_hides_nothing_and_proves_no_fix():
    claims = (Claim(test="test_x", status="fails"), Claim(test="test_y", status="unproven", blocking=True))
    red = result(regression(), flake(), claims=claims, problems=(Problem(message="It crashed."),), complete=False)
    control = excuse_unstable(red, "#41")
    assert [claim.status for claim in control.claims] == ["unproven", "unproven"]
    assert [finding.alibi for finding in control.findings] == ["unstable", "flaky"]
    assert [note.partition("unstable. ")[2] for note in control.notes] == ["It crashed.", "It did not finish."]
    assert (control.unstable, blocks(control)) == ("#41", False)
    assert excuse_unstable(result(), "#41") == result()


def test_an_issue_covers_no_leg_of_another_workflow():
    assert not JobIssue(41, "UNSTABLE", "Nightly / tests / mac").covers_leg("CI", "mac")
    control = JobIssue(41, "UNSTABLE", "CI / tests / mac")
    assert control.covers_leg("CI", "mac")


def test_a_job_issue_covers_a_legs_versions_and_shards_and_no_other_leg():
    legs = ["linux", "linux-py3.13-2of4", "linux-unit", "mac"]
    assert [leg for leg in legs if JobIssue(1, "DISABLED", "CI / tests / linux").covers_leg("CI", leg)] == legs[:2]
    assert not JobIssue(1, "UNSTABLE", "CI / linux").covers_leg("CI", "linux")
