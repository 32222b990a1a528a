"""Finds what the change may have put into the job before any run, and the base would therefore inherit."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath

from ci_alibi.model.evidence import Doubt
from ci_alibi.trees import harmless
from ci_alibi.trees.change import Change, Versions, without
from ci_alibi.trees.job_definition import read_job, words, workflow_name

_SETTING = re.compile(r"""^[ \t]*(?:export )?"?([A-Z][A-Z0-9_]+)"? ?[=:] ?["']?(.*?)["']?,?[ \t]*$""", re.MULTILINE)
_TOOLCHAIN = re.compile(r"(^|/)\.([\w-]*-versions?|nvmrc)$")
"""What a set-up action reads without being told to."""
_MOST_SCRIPTS = 50


def reader(files: Mapping[str, Path]) -> Callable[[str], str]:
    return lambda name: Versions(files.get(name), None).texts()[0]


def altered_job(change: Change, files: Mapping[str, Path], env: Mapping[str, str], setup: str) -> Doubt | None:
    """The running job as the head defines it, which `files` are of. `setup` is what builds the base, if anything."""
    if "GITHUB_WORKFLOW_REF" not in env:
        return None
    job = read_job(reader(files), env)
    on_base = read_job(reader(without(change, files)), env)
    file = workflow_name(env)
    if job != on_base or (job is None and file in change):
        return Doubt("job", f"The change alters this job's definition in {file}, and the base ran in this job.")
    if job is None:
        return None
    folders = tuple(f"{folder}/" for folder in job.actions())
    in_action = [name for name in change if name.startswith(folders) and not name.endswith(".md")]
    if used := [*in_action, *filter(_TOOLCHAIN.search, change)]:
        return Doubt("job", f"The change touches {used[0]}, which sets up this job, and the base ran in this job.")
    if named := set(named_by(job.words(), change, files)) - set(named_by(words(setup), change, files)):
        return Doubt("change", f"The change touches {min(named)}, which an earlier step of this job uses.")
    return None


def named_by(said: Collection[str], change: Change, files: Mapping[str, Path]) -> list[str]:
    """The changed files that these words name, or that the shell scripts among those files name in turn."""
    said, read = set(said), reader(files)
    names = {PurePosixPath(word).name for word in said}
    waiting = [name for name in files if name.endswith((".sh", ".bash", ".ps1", ".bat", ".cmd"))]
    for _ in range(_MOST_SCRIPTS):
        if not (script := next((name for name in waiting if PurePosixPath(name).name in names), None)):
            break
        waiting.remove(script)
        said |= words(read(script))
        names = {PurePosixPath(word).name for word in said}
    # What lies among the documents, as docs/requirements.txt does, counts only by its whole path.
    return [
        name
        for name in change
        if (name in said and harmless.is_prose(name) and not name.endswith((".md", ".rst")))
        or (PurePosixPath(name).name in names and not harmless.is_inert(name))
    ]


def exported(change: Change, env: Mapping[str, str]) -> Iterator[str]:
    """Changed files from which an earlier step may have set variables. The base would inherit the new values."""
    for name, versions in change.items():
        if not (harmless.is_inert(name) or name.endswith(".py")):
            head, base = (dict(_SETTING.findall(text)) for text in versions.texts())
            applied = any(env.get(key) == value for key, value in head.items())
            if applied and any(env.get(key) == head.get(key) != base.get(key) for key in {*head, *base}):
                yield name
