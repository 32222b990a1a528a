"""Old failures whose values are random, with the real torch and NumPy."""

import os

import pytest
from runners.project import BROKEN_BEFORE, INTRODUCED

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("ALIBI_TEST_TORCH"), reason="needs `scripts/test_runners.py --install`"),
]

MODEL = """
    import numpy as np, torch

    def pair(way):
        if way == "shifted" and {changed}:
            torch.nn.Linear(3, 3)
        exact = torch.nn.Linear(8, 4)(torch.randn(5, 8)).detach()
        error = torch.randn(5, 4) * 0.01
        if {changed}:
            error = error * dict(larger=100, double=2, nan=float("nan")).get(way, 1)
        got = exact + error
        return got[:1] if way == "shape" and {changed} else got, exact

    def noise(way):
        scale = 2 if way == "double" and {changed} else 1
        return np.random.default_rng().normal(size=9) * scale + np.random.rand() / 99
"""
PYTEST = """
    import numpy as np, pytest, torch
    from model import noise, pair

    @pytest.mark.parametrize("way", ["old", "double", "larger", "nan", "shape"])
    def test_allclose(way):
        assert torch.allclose(*pair(way))

    @pytest.mark.parametrize("way", ["old", "double"])
    def test_numpy(way):
        np.testing.assert_allclose(noise(way), np.zeros(9))

    def test_old_equal():
        np.testing.assert_array_equal(np.random.randint(0, 9, (4, 4)), np.random.randint(0, 9, (4, 4)))

    @pytest.mark.parametrize("way", ["old", "larger", "shifted"])
    def test_close(way):
        torch.testing.assert_close(*pair(way))

    def test_allclose_shifted():
        got, exact = pair("shifted")
        assert torch.allclose(got, exact)
"""
UNITTEST = """
    import torch
    from torch.testing._internal.common_utils import TestCase, run_tests
    from model import pair

    class TestA(TestCase):
        def test_old(self):
            got, exact = pair("old")
            self.assertTrue(torch.allclose(got, exact))

        def test_larger(self):
            got, exact = pair("larger")
            self.assertTrue(torch.allclose(got, exact))

    class TestB(TestCase):
        def test_old(self):
            self.assertEqual(*pair("old"))

        def test_double(self):
            self.assertEqual(*pair("double"))

    if __name__ == "__main__":
        run_tests()
"""


@pytest.mark.parametrize(
    ("suite", "command", "tests"),
    [(PYTEST, "python -m pytest", 12), (UNITTEST, "python test_a.py", 4)],
    ids=["pytest", "unittest"],
)
def test_an_old_comparison_is_excused_and_a_further_regression_blocks(project, suite, command, tests):
    project.env["PATH"] = os.path.dirname(os.environ["ALIBI_TEST_TORCH"]) + os.pathsep + project.env["PATH"]
    base = {"model.py": MODEL.format(changed=False), "test_a.py": suite}
    verdicts = project.pull_request(base, {"model.py": MODEL.format(changed=True)}).run(command).verdicts
    assert len(verdicts) == tests
    assert verdicts == {test: BROKEN_BEFORE if "old" in test or "shifted" in test else INTRODUCED for test in verdicts}
