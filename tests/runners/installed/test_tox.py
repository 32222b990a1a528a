"""The recipes for tox, on a package that tox builds and installs."""

import os
from pathlib import Path

import pytest
from runners.project import BROKEN_BEFORE, FLAKY, INSTALLED, INTRODUCED, recipe

PACKAGE = """
    [build-system]
    requires = ["flit_core"]
    build-backend = "flit_core.buildapi"

    [project]
    name = "calc"
    version = "1"
    description = "Sums"
"""
CALC = "def add(a, b):\n    return a + b\n\ndef half(a):\n    return a // 2\n"
TESTS = """
    import os, pathlib, pytest
    from calc import add, half

    @pytest.mark.parametrize("b", [3], ids=["a three"])
    def test_add(b):
        assert add(2, b) == 5

    def test_half():
        assert half(3) == 1.5

    def test_once():
        mark = pathlib.Path(%r, "drawn")
        with mark.open("a") as marks:
            marks.write(".")
        assert mark.stat().st_size > 1
"""


@pytest.fixture(params=["seen", "template"])
def follow(request, project):
    """Gives the exit status, and the verdict on each test by its last name."""
    tools = Path(os.environ["ALIBI_TEST_TORCH"]).parent
    project.env["PATH"] = f"{tools}{os.pathsep}{project.env['PATH']}"
    project.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(INSTALLED / "wheels")}
    is_seen = request.param == "seen"

    def follow(change):
        settings = recipe("tox", "ini") if is_seen else "[testenv]\n"
        files = {
            ".gitignore": ".tox/\n__pycache__/\nreport.xml\n",
            "tox.ini": f"{settings}deps = pytest\ncommands = pytest {{posargs}}\n",
            "pyproject.toml": PACKAGE,
            "src/calc/__init__.py": CALC,
            "tests/test_calc.py": TESTS % str(project.state),
        }
        project.pull_request(files, {"src/calc/__init__.py": CALC.replace("a + b", change)})
        run = project.follow("alibi run -- tox -e py" if is_seen else recipe("tox"))
        return run.status, {test.rpartition("::")[2]: verdict for test, verdict in run.verdicts.items()}

    return follow


def test_a_regression_blocks_beside_a_broken_base(project, follow):
    (project.state / "drawn").write_text(".")
    assert follow("a - b") == (1, {"test_add[a three]": INTRODUCED, "test_half": BROKEN_BEFORE})


def test_a_broken_base_and_a_flake_do_not_block(follow):
    assert follow("b + a") == (0, {"test_once": FLAKY, "test_half": BROKEN_BEFORE})
