"""Notices that a reported run may have had variables which the reruns lack. Their passes then show nothing."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ci_alibi.trees.config import JobConfig

_SET_IN_WORKFLOW = re.compile(r"(?m)(?:^|[\s{,\"'])([A-Z][A-Z0-9_]+)(?:: +\S|=)")
_NOT_CODE = [":(exclude).github", ":(exclude)*.md", ":(exclude)*.rst"]


def workflow_file(home: Path, env: Mapping[str, str]) -> Path | None:
    file = home / ".github" / "workflows" / env.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].rpartition("/")[2]
    return file if file.is_file() else None


def missing_variable(config: JobConfig, env: Mapping[str, str]) -> str | None:
    """One that this workflow's file sets somewhere and the project mentions."""
    repository, file = config.base.repository, workflow_file(config.home, env)
    if not (repository and file):
        return None
    names = set(_SET_IN_WORKFLOW.findall(file.read_text(encoding="utf-8", errors="replace"))) - env.keys()
    names = {name for name in names if not name.startswith(("GITHUB_", "GH_", "ALIBI_"))}
    return next((name for name in sorted(names) if repository.ask("grep", "-lIwF", name, "--", *_NOT_CODE)), None)
