"""Tells whether the change redefines the running job. The trunk's job of that name is then another job."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from posixpath import normpath

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ci_alibi.github.context import workflow_file_name
from ci_alibi.system.git import GitError
from ci_alibi.trees.base import Base

_HARMLESS_IN_WORKFLOW = {"name", "run-name", "on", "permissions", "concurrency"}
_HARMLESS_IN_JOB = {"name", "if", "permissions", "concurrency", "timeout-minutes", "continue-on-error", "outputs"}


def redefining_file(base: Base, env: Mapping[str, str]) -> str | None:
    """The workflow, or a local action or workflow that the job uses, if the change alters the job through it."""
    if not (base.repository and (name := workflow_file_name(env.get("GITHUB_WORKFLOW_REF", "")))):
        return None
    repository, path = base.repository, f".github/workflows/{name}"
    try:
        changed = repository.differences(base.commit())
        if not changed:
            return None
        job = _job(_read(base, path), env.get("GITHUB_JOB", ""))
        if path in changed and job != _job(_parse(base.file(path) or b""), env.get("GITHUB_JOB", "")):
            return path
        used = list(dict.fromkeys(_local_uses(job)))
        for place in used:  # It grows.
            files = [normpath(f"{place}/{file}") for file in ("action.yml", "action.yaml", "")]
            if found := next((file for file in changed if file in files or file.startswith(f"{place}/")), None):
                return found
            used += {inner for file in files for inner in _local_uses(_read(base, file))} - set(used)
    except (GitError, OSError, YAMLError, RecursionError):
        return path
    return None


def _read(base: Base, path: str) -> object:
    assert base.repository
    file = base.repository.root / path
    return _parse(file.read_bytes()) if file.is_file() else None


def _parse(text: bytes) -> object:
    return YAML(typ="base").load(text)


def _job(workflow: object, key: str) -> object:
    """What decides how the job runs. A called workflow's job cannot tell its caller, so all callers stand for it."""
    if not (isinstance(workflow, dict) and isinstance(jobs := workflow.get("jobs"), dict)):
        return workflow
    callers = [name for name, job in jobs.items() if isinstance(job, dict) and "uses" in job]
    chosen = [key] if key in jobs and key not in callers else callers or list(jobs)
    own = {name: _without(jobs[name], _HARMLESS_IN_JOB) for name in chosen}
    return _without(workflow | {"jobs": own}, _HARMLESS_IN_WORKFLOW)


def _without(node: object, keys: set[str]) -> object:
    return {key: value for key, value in node.items() if key not in keys} if isinstance(node, dict) else node


def _local_uses(node: object) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(uses := node.get("uses"), str) and uses.startswith(("./", "$/")):
        yield normpath(f"./{uses[2:]}")
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _local_uses(inner)
