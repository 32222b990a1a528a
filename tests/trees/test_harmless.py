"""Which changed files are known to be harmless, and what the base inherits from the others."""

import pytest

from ci_alibi.trees import harmless, inherited
from ci_alibi.trees.change import Versions
from ci_alibi.trees.job_definition import variables_for, words

FILES = {"app/__init__.py"}
IN_CI = {"GITHUB_WORKFLOW_REF": "o/r/.github/workflows/ci.yml@refs/pull/7/merge", "GITHUB_JOB": "test"}
CI = ".github/workflows/ci.yml"
WORKFLOW = """
name: CI
on: pull_request
env: {LEVEL: 1}
jobs:
  lint:
    steps: [{run: ruff check gen.py}]
  test:
    name: Tests
    runs-on: ubuntu-latest
    services: {db: {image: "postgres:16"}}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v7
        with: {python-version: "3.11", cache-dependency-path: pyproject.toml}
      - uses: ./ci/tools
      - run: sh ci/install.sh
        env: {TOKEN: x}
      - run: BACKEND=gpu pytest tests
        env: {MODE: fast}
      - uses: owner/alibi@v1
        with: {run: pytest, setup: pip install ., budget: 60}
      - run: ./upload.sh
"""
PROJECT = {
    CI: WORKFLOW,
    "ci/tools/action.yml": "runs: {steps: [{run: cat ci/tool-list}]}",
    "ci/install.sh": "pip install -r $(dirname $0)/pins -r docs/needs.txt",
}


def touching(*names):
    return dict.fromkeys(names, Versions(None, None))


@pytest.fixture
def put(tmp_path):
    def put(text):
        (file := tmp_path / str(len(list(tmp_path.iterdir())))).write_text(text)
        return file

    return put


@pytest.fixture
def edit(put):
    return lambda name, base, head: {name: Versions(put(head), put(base))}


def test_only_what_is_known_is_harmless():
    known = ["README.md", "docs/requirements.txt", "test_a.py", "pytest.ini", ".github/workflows/nightly.yml"]
    known += ["app/calc.py", "app/data/table.json", "src/sums.ts", "tests/data/a.npy", "tests/helpers.py"]
    others = ["requirements.txt", "uv.lock", "setup.py", "ci/pin", "locales.txt", "web/package.json", ".env"]
    others += ["app/fast.c", "app/schema.sql", "tests/install.sh", "src/any.name", ".github/pins.yml", "tools/gen.py"]
    assert harmless.beyond_the_packages(touching(*known, *others), FILES, ()) == others


@pytest.mark.parametrize(
    ("base", "head", "counts"),
    [
        ("six==1.15", "six==1.16", True),
        ("Six<2", "", True),
        ("", "six", True),
        ('"six": "^1.0"', '"six": "^2.0"', True),
        ("  - six=1.15", "  - six=1.16", True),
        ("six==1.15\nseven==1", "six==1.15\nseven==2", False),
        ("five or six words", "six or seven words", False),
    ],
)
def test_data_that_pins_an_installed_package_is_a_list_of_dependencies(edit, base, head, counts):
    assert bool(harmless.beyond_the_packages(edit("tests/any.txt", base, head), FILES, {"six"})) is counts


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
    assert bool(harmless.beyond_the_packages(edit("pyproject.toml", "[project]", head), FILES, ())) is counts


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
    assert list(inherited.exported(edit("ci/vars", base, head), env)) == ["ci/vars"] * counts


@pytest.mark.parametrize(
    ("product", "feeders"),
    [
        ("build/table.json", ["calc.py", "setup.py", "fast.c"]),
        ("calc.cpython-311.so", ["calc.py", "setup.py", "fast.c"]),
        ("1a2b__mypyc.cpython-311.so", ["calc.py", "setup.py", "fast.c"]),
        ("fast.so", ["setup.py", "fast.c"]),
        ("calc/_version.py", []),
    ],
)
def test_what_may_have_gone_into_a_product(product, feeders):
    change = touching("calc.py", "setup.py", "fast.c", "README.md", "test_a.py")
    assert list(harmless.feeders(product, change)) == feeders


def altered(put, head, setup="", env=IN_CI, project=PROJECT):
    change = {name: Versions(put(text), put(project.get(name, ""))) for name, text in head.items()}
    doubt = inherited.altered_job(change, {name: put(text) for name, text in (project | head).items()}, env, setup)
    return doubt and doubt.kind


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ('"3.11"', '"3.12"', "job"),
        ("ubuntu-latest", "ubuntu-26.04", "job"),
        ("postgres:16", "postgres:17", "job"),
        ("LEVEL: 1", "LEVEL: 2", "job"),
        ("pip install .", "pip install . numpy==2", "job"),
        ("run: pytest,", "run: pytest -W error,", "job"),
        ("        env: {TOKEN", "        if: false\n        env: {TOKEN", "job"),
        ("  test:", "  renamed:", "job"),
        ("name: Tests", "name: Checks", None),
        ("on: pull_request", "on: [push, pull_request]", None),
        ("ruff check", "mypy", None),
        ("checkout@v6", "checkout@v7", None),
        ("budget: 60", "budget: 90", None),
        ("./upload.sh", "./upload.sh --all", None),
    ],
)
def test_the_base_inherits_the_running_job_and_no_other(put, old, new, kind):
    assert old in WORKFLOW
    assert altered(put, {CI: WORKFLOW.replace(old, new)}) == kind


@pytest.mark.parametrize(
    ("file", "setup", "kind"),
    [
        ("ci/tools/helper.js", "", "job"),
        (".python-version", "", "job"),
        ("ci/install.sh", "", "change"),
        ("ci/pins", "", "change"),
        ("ci/tool-list", "", "change"),
        ("docs/needs.txt", "", "change"),
        ("docs/pins", "", None),
        ("ci/pins", "sh ci/install.sh", None),
        *[(name, "", None) for name in ("pyproject.toml", "gen.py", "upload.sh", ".github/workflows/nightly.yml")],
    ],
)
def test_the_base_inherits_what_earlier_steps_use_unless_its_set_up_does_the_same(put, file, setup, kind):
    assert altered(put, {file: "edited"}, setup) == kind


def test_a_called_workflow_is_defined_by_its_callers_too(put):
    caller = "jobs:\n  all: {uses: owner/alibi/.github/workflows/matrix.yml@v1, with: {python: '3.11'}}\n  b: {}"
    assert altered(put, {CI: caller.replace("3.11", "3.12")}, project={CI: caller}) == "job"
    assert altered(put, {CI: caller.replace("b: {}", "c: {}")}, project={CI: caller}) is None
    local = {CI: "jobs: {all: {uses: ./.github/workflows/inner.yml}}", ".github/workflows/inner.yml": WORKFLOW}
    assert altered(put, {".github/workflows/inner.yml": WORKFLOW.replace("3.11", "3.12")}, project=local) == "job"


def test_a_job_that_cannot_be_read_may_be_altered_by_any_edit_of_its_file(put):
    assert altered(put, {CI: "jobs: ["}, project={CI: "jobs: {"}) == "job"
    assert altered(put, {CI: "jobs: ["}, project={CI: "jobs: {"}, env={}) is None


@pytest.mark.parametrize(
    ("command", "job", "names"),
    [
        ("bash -c pytest tests", "test", {"LEVEL", "BACKEND", "MODE"}),
        ("bash -c pytest tests", "lint", {"LEVEL", "BACKEND", "MODE"}),
        ("make tidy", "test", {"LEVEL", "BACKEND", "MODE", "TOKEN"}),
        ("ruff check", "lint", {"LEVEL"}),
    ],
)
def test_the_variables_of_the_step_that_ran_the_tests_in_this_job_or_another(command, job, names):
    assert variables_for(words(command), lambda name: PROJECT.get(name, ""), IN_CI | {"GITHUB_JOB": job}) == names
