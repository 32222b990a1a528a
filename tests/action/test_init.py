import shutil
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

EXTRAS = '[project]\nrequires-python = ">=3.12"\n[project.optional-dependencies]\ntest = ["pytest"]\n'


@pytest.fixture
def init(tmp_path):
    subprocess.run(["git", "init", "-q", "-b", "trunk"], cwd=tmp_path, check=True)

    def run(files, *words):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        command = [sys.executable, "-m", "ci_alibi", "init", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")

    return run


def read(folder, name="alibi.yml"):
    return YAML(typ="safe").load(folder / ".github" / "workflows" / name)


@pytest.mark.parametrize(
    ("files", "python", "setup", "run"),
    [
        ({"pyproject.toml": EXTRAS}, "3.12", "python -m pip install -e '.[test]' pytest", "python -m pytest"),
        ({"pyproject.toml": EXTRAS, "uv.lock": ""}, "3.12", "uv sync --locked --extra test", "uv run --no-sync pytest"),
        (
            {"requirements-dev.txt": "torch", ".python-version": "3.10.4"},
            "3.10",
            "python -m pip install -r requirements-dev.txt pytest",
            "python -m pytest",
        ),
        ({"package.json": "{}", "package-lock.json": "{}"}, "", "npm ci", "npm test"),
        ({"go.mod": ""}, "", "go mod download", "go test ./..."),
    ],
)
def test_finds_the_project(init, tmp_path, files, python, setup, run):
    assert init(files).returncode == 0
    given = read(tmp_path)["jobs"]["tests"]["with"]
    assert (given["python"], given["setup"].splitlines()[-1], given["run"].strip()) == (python, setup, run)
    assert ("# rocm:" in given["platforms"]) == ("torch" in files.values())
    assert read(tmp_path)["on"]["push"]["branches"] == ["trunk"]


def test_the_comment_follows_every_workflow_of_a_pull_request(init, tmp_path):
    others = {
        "lint.yml": "name: 'Lint: all'\non: [pull_request]",
        "docs.yaml": "on:\n  pull_request:",
        "cd.yml": "on: push",
    }
    init({f".github/workflows/{name}": text for name, text in others.items()}, "--run", "make: test", "--uses", "a/b@c")
    commenter = read(tmp_path, "alibi-comment.yml")
    assert commenter["on"]["workflow_run"]["workflows"] == ["Alibi", ".github/workflows/docs.yaml", "Lint: all"]
    assert commenter["jobs"]["comment"]["uses"] == "a/b/.github/workflows/comment.yml@c"


def test_keeps_edits_unless_forced(init, tmp_path):
    assert [init({"go.mod": ""}).returncode for _ in range(2)] == [0, 0]
    refused = init({".github/workflows/alibi.yml": "name: Mine"})
    assert (refused.returncode, read(tmp_path)) == (2, {"name": "Mine"})
    assert "--force" in refused.stderr
    assert init({}, "--force").returncode == 0
    assert read(tmp_path)["name"] == "Alibi"


@pytest.mark.parametrize(
    ("files", "complaint"), [({}, "alibi init --run"), ({"pyproject.toml": "["}, "not valid TOML")]
)
def test_bad_projects(init, tmp_path, files, complaint):
    done = init(files)
    assert (done.returncode, (tmp_path / ".github").exists()) == (2, False)
    assert complaint in done.stderr


@pytest.mark.parametrize(
    "linter",
    [
        ["actionlint"],
        ["zizmor", "--offline", "--quiet"],
        ["check-jsonschema", "--builtin-schema", "vendor.github-workflows"],
    ],
    ids=lambda words: words[0],
)
def test_what_it_writes_passes_the_linters(init, tmp_path, linter):
    if not shutil.which(linter[0]):
        pytest.skip(f"{linter[0]} is not on PATH. .ci/run installs it.")
    init({"requirements.txt": "torch"}, "--uses", f"a/b@{'a' * 40}")
    assert subprocess.run([*linter, *tmp_path.glob(".github/workflows/*")], cwd=tmp_path).returncode == 0
