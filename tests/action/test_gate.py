"""What keeps the last job of the matrix from turning green."""

import pytest
from render.samples import flake, regression, result

from ci_alibi.model.commit import LEG, JobIssue
from ci_alibi.model.result import Claim, Counts, Origination, Problem
from ci_alibi.publish.uploads import result_name
from ci_alibi.system.errors import AlibiError
from ci_alibi.system.result_file import write_json
from ci_alibi.verdict.jobs import blocks, excuse_unstable
from ci_alibi.workflow.artifacts import check_pattern, inspect
from ci_alibi.workflow.legs import Leg
from ci_alibi.workflow.plan import Expected, Plan
from ci_alibi.workflow.verdict import judge

LINUX, MAC = Expected("linux", "linux"), Expected("mac", "mac")
SETTLED = Expected("mac", "mac", settled=Counts(tests=5))


def upload(*findings, job="mac", attempt=1, job_id=LEG, corrupt=False):
    return result(*findings, job=job, github=Origination(job_id=job_id, attempt=attempt)), corrupt


def is_green(folder, legs=(LINUX, MAC), uploads=(), outcome="success"):
    folder.mkdir()
    for one, corrupt in [upload(job="linux"), *uploads]:
        write_json({} if corrupt else one, folder / f"{result_name(one)}.json")
    return not any(map(blocks, judge(legs and Plan(list(legs)), folder, outcome, Origination())))


GREEN = {"uploads": [upload(flake())]}
NO_JOBS = {"legs": [SETTLED], "outcome": "skipped"}
UNSTABLE = {"legs": [LINUX, Expected("mac", "mac", unstable="#41")], "uploads": [upload(regression())]}
RED = {
    "there is no plan": (GREEN, {"legs": None}),
    "a leg blocks": (GREEN, {"uploads": [upload(regression())]}),
    "a leg left no result": (GREEN, {"uploads": []}),
    "a leg's result is corrupt": (GREEN, {"uploads": [upload(corrupt=True)]}),
    "the result is another job's of that name": (GREEN, {"uploads": [upload(job_id="a"), upload(job_id="test")]}),
    "one of a leg's two results blocks": (GREEN, {"uploads": [upload(), upload(regression())]}),
    "only an earlier attempt is green": (
        {"uploads": [upload(regression(), attempt=9), upload(attempt=10)]},
        {"uploads": [upload(attempt=9), upload(regression(), attempt=10)]},
    ),
    "the newest attempt is corrupt": (GREEN, {"uploads": [upload(), upload(attempt=2, corrupt=True)]}),
    "a leg failed after its result": (GREEN, {"outcome": "failure"}),
    "a leg was cancelled": (GREEN, {"outcome": "cancelled"}),
    "the legs were skipped": (GREEN, {"outcome": "skipped"}),
    "a leg that needs a job was skipped": (NO_JOBS, {"legs": [LINUX, SETTLED]}),
    "a leg's reports cannot be used": (GREEN, {"legs": [LINUX, Expected("mac", "mac", trouble="No artifact.")]}),
    "another leg is the unstable one": (UNSTABLE, {"legs": [Expected("linux", "linux", unstable="#41"), MAC]}),
}


@pytest.mark.parametrize(("control", "change"), RED.values(), ids=RED)
def test_no_green(tmp_path, control, change):
    assert not is_green(tmp_path / "changed", **control | change)
    assert is_green(tmp_path / "usual", **control)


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


def report(inside="", tests=1):
    cases = f'<testcase classname="a" name="test_x">{inside}</testcase>' * tests
    return f'<testsuite name="s" tests="{tests}">{cases}</testsuite>'


HANDED = {"junit-mac/report.xml": report(), "junit-mac/exit-status": "0\n"}
UNPACKED = {"report.xml": report(), "exit-status": "0"}


def inspected(folder, files, alone=False):
    folder.mkdir()
    for name, text in files.items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    leg = Leg(name="mac", platform="mac", runs_on="macos-latest", shard=1, shards=1)
    return inspect(leg, "junit-*", folder, alone=alone)


NO_PASS = {
    "a failed test": {"junit-mac/report.xml": report('<failure message="no"/>')},
    "a retried test": {"junit-mac/report.xml": report('<flakyFailure message="no"/>')},
    "no test": {"junit-mac/report.xml": report(tests=0)},
    "no report": {"junit-mac/report.xml": None},
    "a broken report": {"junit-mac/report.xml": "<testsuite"},
    "no exit status": {"junit-mac/exit-status": None},
    "an empty exit status": {"junit-mac/exit-status": ""},
    "an exit status that is no number": {"junit-mac/more/exit-status": "failure"},
    "a failed command": {"junit-mac/exit-status": "1"},
    "a second command failed": {"junit-mac/more/exit-status": "1"},
    "a second command was killed": {"junit-mac/more/exit-status": "-9"},
}


@pytest.mark.parametrize("change", NO_PASS.values(), ids=NO_PASS)
def test_handed_reports_are_no_pass(tmp_path, change):
    assert not isinstance(inspected(tmp_path / "changed", HANDED | change), Counts)
    control = inspected(tmp_path / "usual", HANDED)
    assert control == Counts(tests=1)


def test_one_artifact_cannot_speak_for_every_leg():
    with pytest.raises(AlibiError, match="Give a name with one"):
        check_pattern("junit")
    check_pattern("junit-*")


def test_another_legs_reports_are_no_pass(tmp_path):
    others = {f"junit-linux/{name}": text for name, text in UNPACKED.items()}
    assert "no artifact named" in inspected(tmp_path / "named", others, alone=True)
    assert isinstance(inspected(tmp_path / "nameless", UNPACKED), Leg)
    control = inspected(tmp_path / "only", UNPACKED, alone=True)
    assert control == Counts(tests=1)


@pytest.mark.parametrize("statuses", [("1", "139"), ("139", "1"), ("0", "139")], ids="-".join)
def test_failed_tests_do_not_hide_another_commands_crash(tmp_path, statuses):
    files = dict(zip(["junit-mac/exit-status", "junit-mac/more/exit-status"], statuses, strict=True))
    assert inspected(tmp_path / "downloads", HANDED | files).exit_status == "139"
