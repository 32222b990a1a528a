"""Which changed files an earlier step may have built, installed or applied."""

import pytest

from ci_alibi.trees import inputs
from ci_alibi.trees.change import Versions


def touching(*names):
    return dict.fromkeys(names, Versions(None, None))


@pytest.fixture
def edit(tmp_path):
    def edit(name, base, head):
        (tmp_path / "base").write_text(base)
        (tmp_path / "head").write_text(head)
        return {name: Versions(tmp_path / "head", tmp_path / "base")}

    return edit


def test_what_an_earlier_step_may_have_used():
    names = [
        *["requirements.txt", "requirements/test.in", "uv.lock", "setup.py", "web/package.json", "go.mod"],
        *["src/fast.c", "kernel.CU", "ci/install.sh", "CMakeLists.txt", "Dockerfile.ci", ".env", "app/migrations/2.py"],
        *[".github/workflows/ci.yml", ".github/actions/build/action.yml", ".github/requirements-ci.txt"],
    ]
    harmless = ["calc.py", "README.md", "docs/requirements.txt", "docs/Makefile", "migrations/test_2.py"]
    assert set(inputs.build_inputs(touching(*names, *harmless))) == set(names)


@pytest.mark.parametrize(
    ("head", "counts"),
    [
        ("[project]\ndependencies = ['six']", True),
        ("[tool.setuptools]\npackages = []", True),
        ("[project", True),
        ("[project]\ndescription = 'Sums'\n[tool.ruff]\nfix = true", False),
    ],
)
def test_pyproject_counts_unless_only_descriptions_and_checkers_changed(edit, head, counts):
    assert bool(inputs.build_inputs(edit("pyproject.toml", "[project]", head))) is counts


@pytest.mark.parametrize(
    ("command", "found"),
    [("python 'ci/start.py';true", ["ci/start.py"]), ("tox -e py", ["tox.ini"]), ("python test_a.py", [])],
)
def test_the_scripts_through_which_the_tests_start(command, found):
    assert inputs.wrappers(touching("ci/start.py", "tox.ini", "calc.py", "test_a.py"), command) == found


@pytest.mark.parametrize(
    ("base", "head", "env", "counts"),
    [
        ("LIMIT=1", "LIMIT=2", {"LIMIT": "2"}, True),
        ("", 'export LIMIT="2"', {"LIMIT": "2"}, True),
        ("  LIMIT: 1", "  LIMIT: 2", {"LIMIT": "2"}, True),
        ("MODE=a\nLIMIT=1", "MODE=a", {"MODE": "a"}, True),
        ("MODE=a\nLIMIT=1", "MODE=a", {}, False),
        ("LIMIT=1", "LIMIT=2", {"LIMIT": "3"}, False),
        ("LIMIT=1", "# The most.\nLIMIT=1", {"LIMIT": "1"}, False),
    ],
)
def test_a_file_whose_new_settings_are_in_the_environment(edit, base, head, env, counts):
    assert list(inputs.exported(edit("ci/vars", base, head), env)) == ["ci/vars"] * counts


@pytest.mark.parametrize(
    ("product", "feeders"),
    [
        ("build/table.json", ["calc.py", "fast.c"]),
        ("calc.cpython-311.so", ["calc.py", "fast.c"]),
        ("1a2b__mypyc.cpython-311.so", ["calc.py", "fast.c"]),
        ("fast.so", ["fast.c"]),
        ("calc/_version.py", []),
    ],
)
def test_what_may_have_gone_into_a_product(product, feeders):
    assert list(inputs.feeders(product, touching("calc.py", "fast.c", "README.md", "test_a.py"))) == feeders
