"""Looks a job's failures up in trunk history."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ci_alibi.history.lookup import look_up
from ci_alibi.job.context import Job
from ci_alibi.model.history import JobHistory
from ci_alibi.trees.base import NoBase


def recall(job: Job, tests: Iterable[str]) -> JobHistory:
    base, ledger = job.venue.base, job.ledger
    repository = base.repository
    if not (repository and repository.ask("remote")):
        return JobHistory(absent=True)
    commit = None
    with suppress(NoBase):
        commit = None if base.is_tested_tree() else base.commit()
    past = look_up(repository, job.venue.scratch, ledger.job, commit, tests, ledger.workflow, ledger.platforms)
    ledger.notes += past.warnings
    return past
