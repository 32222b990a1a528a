"""What fails a run besides its tests, through the real command."""

import pytest
from projects import BAD_HALF, BROKEN, CALC, HALF, PYTEST, TESTS

GATE = "the coverage gate"
COV = [*PYTEST, "-p", "pytest_cov", "--cov=calc"]
STRICT = [*COV, "--cov-fail-under=100"]
UNUSED = "\ndef unused():\n    return 1\n"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["run", "triage"])
@pytest.mark.parametrize("calc", [CALC, BAD_HALF], ids=["no failure", "an old failure"])
@pytest.mark.parametrize(("more", "status"), [("\ncovered = 1\n", 0), (UNUSED, 1)], ids=["better", "worse"])
@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n2", "--no-cov-on-fail"]], ids=["plain", "xdist"])
def test_coverage_is_compared_with_the_base(project, mode, calc, more, status, options):
    base = {"calc.py": calc + UNUSED, "test_calc.py": TESTS, ".coveragerc": "[report]\nfail_under = 95\n"}
    outcome = getattr(project.pull_request(base, {"calc.py": calc + UNUSED + more}), mode)(command=[*COV, *options])
    assert outcome.verdicts == ({} if status else {GATE: BROKEN}) | ({} if calc == CALC else {HALF: BROKEN})
    assert (outcome.status, "75%. That is worse than on the base, which has 83.33%" in outcome.problems) == (
        status,
    ) * 2


def test_a_status_that_no_gate_explains_blocks_a_report_without_failures(project):
    project.pull_request({"calc.py": CALC, "test_calc.py": TESTS})
    report, _ = project.report(STRICT)
    assert "exit status 1" in project.alibi("triage", report, "--exit-status", 1, command=STRICT).problems


@pytest.mark.slow
def test_the_headline_does_not_suspect_the_change(project):
    outcome = project.pull_request({"conftest.py": "import gone"}).run()
    assert (outcome.status, "BLOCKED. Not this change" in outcome.output) == (1, True)
