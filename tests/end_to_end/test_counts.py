"""What the last line says of the first run."""

TESTS = """
    import pytest

    @pytest.mark.xfail
    def test_known():
        assert False

    @pytest.mark.skip
    def test_off():
        pass
"""


def test_an_expected_failure_is_not_called_a_skip(project):
    project.pull_request({"test_a.py": TESTS})
    for outcome in (project.run(), project.triage()):
        assert "(2 tests, 1 failed as expected, 1 skipped)" in outcome.output
