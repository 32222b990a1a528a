"""`alibi init`: writes the workflows that call Alibi's."""

from __future__ import annotations

import argparse
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ci_alibi.render.text import inert
from ci_alibi.system.errors import AlibiError
from ci_alibi.system.git import GitError, git, top_level
from ci_alibi.workflow.project import Project, recognise
from ci_alibi.workflow.starter import SOURCE, pull_request_workflows, starter_workflows

_NEXT = """
Next:
  1. Check `setup`, `run` and `platforms` in .github/workflows/alibi.yml, and commit both files.
  2. Make `tests / Alibi verdict` the required check of {branch}.
Comments for forks, reruns on demand and replies to `/alibi accept` work once the files are on {branch}."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--run", metavar="CMD", help="the test command (default: found for you)")
    add("--setup", metavar="CMD", help="the command that builds and installs the project (default: found for you)")
    add("--uses", default=SOURCE, metavar="OWNER/REPO@REF", help=f"where Alibi's workflows are (default: {SOURCE})")
    add("--force", action="store_true", help="replace files that an earlier `alibi init` wrote")


def execute(args: argparse.Namespace) -> int:
    if not re.fullmatch(r"[\w.-]+/[\w.-]+@[\w./-]+", args.uses):
        raise AlibiError(f"--uses is `{args.uses}`. Give a repository and a version, as in {SOURCE}.")
    if not (root := top_level(Path.cwd())):
        raise AlibiError("This is not a git checkout. Run `alibi init` inside your project's.")
    project = recognise(root) or Project("no project that Alibi knows", (), "")
    project = replace(project, run=args.run or project.run, setup=(args.setup,) if args.setup else project.setup)
    if not project.run.strip():
        raise AlibiError(f"Found {project.kind} in {root}. Name the test command, as in: alibi init --run 'make test'")
    folder, branch = root / ".github" / "workflows", _default_branch(root)
    files = starter_workflows(project, source=args.uses, branch=branch, others=list(pull_request_workflows(folder)))
    try:
        for name, text in files.items():
            if (folder / name).exists() and (folder / name).read_text("utf-8", "replace") != text and not args.force:
                raise AlibiError(
                    f"{folder / name} exists and differs, so nothing was written. Replace it with --force."
                )
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise AlibiError(f"Cannot write {error.filename}: {error.strerror}. Check the folder's permissions.") from None
    written = "".join(f"Wrote .github/workflows/{name}\n" for name in files)
    print(
        inert(f"Found {project.kind}. The tests will run with: {project.run}\n{written}{_NEXT.format(branch=branch)}")
    )
    return 0


def _default_branch(root: Path) -> str:
    with suppress(GitError):
        return git(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD").decode().strip().removeprefix("origin/")
    usual = git(root, "branch", "--list", "--format=%(refname:short)", "main", "master", "trunk").decode().split()
    return next(iter(usual), "") or git(root, "branch", "--show-current").decode().strip() or "main"
