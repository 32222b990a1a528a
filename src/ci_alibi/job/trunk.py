"""Finds what the trunk's own runs of this job say of the failing tests."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ci_alibi.history.lookup import look_up
from ci_alibi.job.job import Job
from ci_alibi.model.history import JobHistory
from ci_alibi.trees.base import NoBase


def trunk_results(job: Job, tests: Sequence[str]) -> JobHistory:
    base, result = job.config.base, job.writer.so_far
    if not (base.repository and base.repository.ask("remote")):
        return JobHistory(absent=True)
    commit = None
    with suppress(NoBase):
        commit = None if base.is_tested_tree() else base.commit()
    workflow = result.github.workflow if result.github else None
    history = look_up(base.repository, job.config.scratch, result.job, commit, tests, workflow, result.platforms)
    job.writer.add_notes(*history.warnings)
    return history
