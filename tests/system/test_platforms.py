"""What differs between Linux, macOS and Windows. These run on all three, and under scripts/wine.py."""

import sys

import psutil
import pytest
from projects import ADD, BAD_ADD, BAD_HALF, BOTH_BAD, BROKEN, CALC, HALF, INTRODUCED, PYTEST, TESTS, Project


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "a b & é 日本"
    folder.mkdir()
    project = Project(folder)
    project.env["PYTHONIOENCODING"] = "utf-8"  # For this test to read the output. Files keep the system's encoding.
    return project


@pytest.mark.parametrize("mode", ["run", "triage"])
def test_blanks_and_accents_in_every_path(project, mode):
    tests = "sub folder/test_é.py"
    project.pull_request({"calc.py": BAD_HALF, tests: TESTS}, {"calc.py": BOTH_BAD})
    report = project.state / "report.xml"
    if mode == "triage":
        project.shell(f'"{sys.executable}" -m pytest "--junitxml={report}"')
    outcome = project.alibi(mode, *[report, "--exit-status=1"] * (mode == "triage"))
    assert outcome.verdicts == {f"{tests}::test_add": INTRODUCED, f"{tests}::test_half": BROKEN}
    assert outcome[f"{tests}::test_add"]["file"] == tests


def test_ids_that_a_shell_would_act_on_and_output_in_another_encoding(project):
    tests = r"""
        import os, pytest
        from calc import add

        @pytest.mark.parametrize("text", ['a "b" %PATH% ^&| $HOME', "back\\slash\\"])
        def test_odd(text):
            os.write(1, b"caf\xe9 \x81\r\n")
            assert add(2, 3) == 5, "naïve ☃"
    """
    outcome = project.pull_request({"calc.py": CALC, "test_calc.py": tests}, {"calc.py": BAD_ADD}).run()
    assert list(outcome.verdicts.values()) == [INTRODUCED] * 2
    assert 'test_calc.py::test_odd[a "b" %PATH% ^&| $HOME]' in outcome.verdicts
    assert all("naïve ☃" in finding["message"] for finding in outcome.result["findings"])


def test_a_replay_longer_than_any_command_line(project):
    many = """
        import pytest

        @pytest.mark.parametrize("name", [f"{number:0400}" for number in range(100)])
        def test_before(name):
            pass
    """
    outcome = project.pull_request({"calc.py": BAD_HALF, "test_a.py": many, "test_calc.py": TESTS}).run()
    assert (outcome.status, outcome.verdicts) == (0, {HALF: BROKEN})


def test_a_hung_test_is_ended_with_its_grandchildren(project):
    tests = """
        import os, subprocess, sys, time
        from calc import add

        SLEEP = "import os, time; open(os.path.join(os.environ['STATE'], f'pid-{os.getpid()}'), 'w'); time.sleep(600)"
        ORPHAN = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {SLEEP!r}])"

        def test_add():
            if add(2, 3) != 5:
                subprocess.run([sys.executable, "-c", ORPHAN])
                time.sleep(600)
    """
    project.pull_request({"calc.py": CALC, "test_calc.py": tests}, {"calc.py": BAD_ADD})
    outcome = project.run("--test-timeout=5", "--budget=1", command=[*PYTEST, "-s"])
    assert (outcome.status, list(outcome.verdicts)) == (1, [ADD])
    pids = [int(file.name[4:]) for file in project.state.glob("pid-*")]
    assert pids
    alive = [each for each in psutil.process_iter(["status", "cmdline"]) if each.pid in pids]
    assert not [each for each in alive if "time.sleep(600)" in str(each.info["cmdline"])]
    assert list(project.temp.glob("alibi-*")) == []
