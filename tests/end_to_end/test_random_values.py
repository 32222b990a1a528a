"""Old failures whose values are random, with the real command."""

import pytest
from projects import BROKEN, INTRODUCED

TESTS = """
    import random, uuid
    from hypothesis import given, settings, strategies as st
    import app

    @settings(deadline=None)
    @given(st.text())
    def test_old_example(text):
        assert text.strip() == text

    def test_old_record():
        assert app.create() == {"id": str(uuid.uuid4()), "size": 2, "name": "n" * 300}

    def test_old_shifted():
        assert app.shifted() < 0.5

    def test_error():
        assert app.SCALE * random.Random().uniform(1, 10) < 0.5
"""
APP = """
    import random, uuid

    SCALE = {}

    def create():
        return dict(id=str(uuid.uuid4()), size=1, name="n" * 300)

    def shifted():
        return [random.uniform(1, 10) for _ in range({})][-1]
"""


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["run", "triage"])
def test_equal_seeds_tell_a_larger_error_from_other_random_values(project, mode):
    project.env.pop("CI", None)  # With it, Hypothesis always tries the same examples.
    project.pull_request({"app.py": APP.format(1, 1), "test_a.py": TESTS}, {"app.py": APP.format(1.2, 2)})
    verdicts = getattr(project, mode)().verdicts
    assert len(verdicts) == 4
    assert verdicts == {test: BROKEN if "old" in test else INTRODUCED for test in verdicts}
