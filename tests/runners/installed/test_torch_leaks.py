"""What a polluter leaked, in real torch."""

import os

import pytest

TESTS = """
import atexit, torch

def test_leak():
    torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
    torch._dynamo.config.suppress_errors = True
    torch.set_default_dtype(torch.float64)

def test_modes():
    torch.set_grad_enabled(False)
    torch.use_deterministic_algorithms(True)
    torch.set_autocast_enabled("cpu", True)
    atexit.register(torch.autograd.profiler.profile().__enter__().__exit__, None, None, None)

def test_dtype():
    assert torch.ones(1).dtype == torch.float32

def test_grad():
    assert torch.is_grad_enabled()
"""


def leaked(project, test):
    command = [os.environ["ALIBI_TEST_TORCH"], "-m", "pytest"]
    (finding,) = project.alibi("bisect", f"test_a.py::{test}", "--", *command).findings.values()
    return finding["culprits"], " ".join(finding["leaked"])


@pytest.mark.slow
def test_leaks_in_words(project):
    project.pull_request({"test_a.py": TESTS})
    culprits, words = leaked(project, "test_dtype")
    assert culprits == ["test_a.py::test_leak"]
    for expected in ("default dtype float32 → float64", "compile cache", "suppress_errors"):
        assert expected in words
    culprits, words = leaked(project, "test_grad")
    assert culprits == ["test_a.py::test_modes"]
    for expected in ("grad mode on → off", "left the autograd profiler running", "autocast on", "deterministic"):
        assert expected in words
