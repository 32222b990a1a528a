"""What the base's set-up sees of the job's environment, and what it may do to it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from benches import moment, posix, within

from ci_alibi.job.prepare import prepare
from ci_alibi.model.run import BASE
from ci_alibi.trees.base import NoBase
from ci_alibi.trees.uses import Use

pytestmark = posix
CHANGE = {"build.sh": "# base"}, {"build.sh": "# head"}


class Environment:
    """The job's, made by an earlier step."""

    def __init__(self, bench):
        self.bench, self.prefix = bench, bench.outside / "ci"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.prefix], check=True)
        self.site = next(self.prefix.glob("lib/*/site-packages"))
        bench.env["PATH"] = f"{self.prefix / 'bin'}{os.pathsep}{bench.env['PATH']}"
        bench.env = {name: value for name, value in bench.env.items() if not name.startswith(("CONDA", "MAMBA"))}

    def install(self, name, *requires):
        (info := self.site / f"{name}-1.dist-info").mkdir()
        (self.site / name).mkdir()
        (self.site / name / "__init__.py").write_text("# Code.\n")
        (info / "RECORD").write_text(f"{name}/__init__.py,,\n{info.name}/RECORD,,\n")
        (info / "METADATA").write_text("".join(f"Requires-Dist: {each}\n" for each in requires))
        (info / "entry_points.txt").touch()

    def conda_record(self, name):
        """The command that installs a library, as conda would."""
        record = json.dumps({"url": f"https://channel.invalid/{name}-1-0.conda", "files": [f"lib/{name}.so"]})
        (self.prefix / "conda-meta").mkdir(exist_ok=True)
        place = self.prefix
        return f"mkdir -p {place}/lib; touch -t 202001010000 {place}/lib/{name}.so; echo '{record}' > {place}/conda-meta/{name}-1-0.json"  # noqa: E501

    def base(self, setup):
        moment()
        self.launcher = self.bench.launcher(job=prepare(self.bench.job(setup=setup)))
        self.launcher.runner.python = str(self.prefix / "bin/python")
        self.prepared = self.launcher.workspace.prepared(BASE, within())
        self.launcher.workspace.fresh_env(self.prepared)
        return self.prepared.paths.root

    def doubts(self, file):
        use = Use("read", str(file), file.stat().st_ctime)
        return bool(self.launcher.workspace.doubt(self.prepared, [use], moment(), ""))


@pytest.fixture
def job_env(bench):
    return Environment(bench)


def test_a_changed_pin_hides_that_package_and_what_it_needs_and_spares_the_rest(bench, job_env):
    bench.pull_request({"requirements.txt": "dep==1"}, {"requirements.txt": "dep==2"})
    for package in [("dep", "needed>=1", "large; extra == 'all'"), ("needed",), ("large",), ("dep_other",)]:
        job_env.install(*package)
    root = job_env.base(
        'for each in dep needed large; do if python -c "import $each"; then echo $each; fi; done > seen'
    )
    assert (root / "seen").read_text() == "large\n"
    files = ["dep/__init__.py", "dep-1.dist-info/METADATA", "dep-1.dist-info/entry_points.txt", "dep_other/__init__.py"]
    assert [job_env.doubts(job_env.site / name) for name in files] == [True, True, False, False]


@pytest.mark.parametrize("spelled", ["{}/ci", "$TOOLS/ci", '"$TOOLS"/ci'])
def test_a_set_up_that_installs_into_the_changes_environment_leaves_no_base(bench, job_env, spelled):
    bench.env["TOOLS"] = str(bench.outside)
    script = f"cd ${{1:-{job_env.prefix}}}/lib/*/site-packages; mkdir $(cat $OLDPWD/pin).dist-info"
    bench.pull_request({"install.sh": script, "pin": "dep-1"}, {"pin": "dep-2"})
    with pytest.raises(NoBase, match="name that folder in `setup` itself"):
        job_env.base("sh install.sh")
    for each in job_env.site.iterdir():
        each.rmdir()
    job_env.base(f"sh install.sh {spelled.format(bench.outside)}")
    assert [each.name for each in job_env.site.iterdir()] == ["dep-2.dist-info"]


def test_a_conda_environment_that_setup_makes_has_its_name_taken_for_the_base(bench, job_env):
    """Or conda finds the change's by that name, and replaces it."""
    bench.pull_request(*CHANGE)
    make = f"rm -r {job_env.prefix}; {sys.executable} -m venv --without-pip {job_env.prefix}"
    look = 'if [ -d "$CONDA_ENVS_PATH/ci" ]; then touch found; fi'
    assert (job_env.base(f"{look}; {make}; mkdir {job_env.prefix}/conda-meta") / "found").exists()


def test_the_bases_conda_environment_starts_as_the_jobs_did_and_takes_nothing_that_setup_added(bench, job_env):
    bench.pull_request({"spec.txt": "pinned=1", "build.sh": ""}, {"spec.txt": "pinned=2", "build.sh": "# head"})
    for name in ("python", "pinned"):
        subprocess.run(job_env.conda_record(name), shell=True, check=True)
    (tool := bench.outside / "conda").write_text('#!/bin/sh\nfor last; do :; done; cp "$last" asked\n')
    tool.chmod(0o755)
    bench.env["CONDA_EXE"] = str(tool)
    root = job_env.base(f"echo $CONDA_PREFIX > active; if [ -s build.sh ]; then {job_env.conda_record('added')}; fi")
    assert (root / "asked").read_text().split() == ["@EXPLICIT", "https://channel.invalid/python-1-0.conda"]
    assert (Path((root / "active").read_text().strip()) / "conda-meta/history").exists()
    doubted = [job_env.doubts(job_env.prefix / f"lib/{name}.so") for name in ("python", "pinned", "added")]
    assert doubted == [False, True, True]


def test_a_tool_that_setup_installs_does_not_land_in_the_tests_environment(bench):
    """As with `pip install poetry && poetry install`."""
    path, job_env = bench.env["PATH"], Environment(bench)
    bench.pull_request(*CHANGE).env["PATH"] = path
    root = job_env.base("python -c 'import sys; print(sys.prefix)' > tools; echo ${VIRTUAL_ENV:-} > tests")
    tools, tests = (Path((root / name).read_text().strip()) for name in ("tools", "tests"))
    assert tests / "bin/python" == Path(job_env.prepared.paths.python)
    assert tools not in (tests, job_env.prefix, Path(sys.prefix))


@pytest.mark.parametrize(("change", "doubted"), [("other=2", False), ("zlib=2", True)])
def test_a_library_that_conda_fetched_is_not_made_from_the_change_unless_that_names_a_package(
    bench, job_env, change, doubted
):
    bench.pull_request({"spec.txt": ""}, {"spec.txt": change})
    for name in ("zlib", "needed"):
        subprocess.run(job_env.conda_record(name), shell=True, check=True)
    for name in ("needed", "built"):
        (job_env.prefix / f"lib/{name}.so").touch()
    job_env.base("true")
    assert [job_env.doubts(job_env.prefix / f"lib/{name}.so") for name in ("needed", "built")] == [doubted, True]


def test_without_its_python_the_bases_conda_environment_starts_empty(bench, job_env):
    bench.pull_request({"spec.txt": "python=3.11"}, {"spec.txt": "python=3.12"}).env["CONDA_EXE"] = "false"
    for name in ("python", "pip"):
        subprocess.run(job_env.conda_record(name), shell=True, check=True)
    assert job_env.base("true conda install").exists()


@pytest.mark.parametrize(
    ("script", "errors", "doubted"),
    [
        ("rm -r $1/dep*", "", True),
        ("rm -r $1/d*", "No module named 'dep'", True),
        ("rm -r $1/d*", "assert 1 == 2", False),
        ("ls $1/dep*", "No module named 'dep'", False),
    ],
)
def test_what_the_changes_set_up_uninstalls_is_not_missing_by_the_bases_fault(bench, job_env, script, errors, doubted):
    bench.pull_request({"install.sh": ""}, {"install.sh": script})
    job_env.install("dep")
    job_env.base(f"sh install.sh {job_env.site}")
    assert bool(job_env.launcher.workspace.doubt(job_env.prepared, [], moment(), errors)) == doubted
