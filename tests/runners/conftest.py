import pytest
from runners.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())


@pytest.fixture(params=["seen", pytest.param("judged", marks=pytest.mark.slow)])
def expect(request, project):
    """Runs a script, which must give these verdicts. The quick form only checks that no failure is hidden."""

    def expect(verdicts, script, *options):
        if request.param == "judged":
            run = project.run(script, *options)
            assert run.verdicts == verdicts
        else:
            run = project.run(script, *options, "--budget", "0.001")
            assert (run.status, run.verdicts.keys()) == (1, verdicts.keys())
        return run

    return expect
