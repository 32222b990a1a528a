"""When the reports that the caller's own job uploaded are no pass."""

import pytest

from ci_alibi.model.result import Counts
from ci_alibi.system.errors import AlibiError
from ci_alibi.workflow.artifacts import check_pattern, inspect
from ci_alibi.workflow.legs import Leg


def report(inside="", tests=1):
    cases = f'<testcase classname="a" name="test_x">{inside}</testcase>' * tests
    return f'<testsuite name="s" tests="{tests}">{cases}</testsuite>'


UPLOADED = {"junit-mac/report.xml": report(), "junit-mac/exit-status": "0\n"}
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
def test_the_callers_reports_are_no_pass(tmp_path, change):
    assert not isinstance(inspected(tmp_path / "changed", UPLOADED | change), Counts)
    control = inspected(tmp_path / "usual", UPLOADED)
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
    assert inspected(tmp_path / "downloads", UPLOADED | files).exit_status == "139"
