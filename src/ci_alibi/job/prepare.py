"""What comes before the first run: `setup`, and a note of the tree that is tested."""

from __future__ import annotations

from pathlib import Path

from ci_alibi.job.job import Job
from ci_alibi.model.result import Problem
from ci_alibi.system.process import Launch, ProcessTree, shell
from ci_alibi.verdict.rest_of_run import status_in_words


def prepare(job: Job) -> Job | None:
    """The job with the environment that `setup` made. None if that failed, which is then written as a problem."""
    if job.config.setup:
        with ProcessTree(Launch(argv=shell(job.config.setup), cwd=Path.cwd(), env=dict(job.config.env))) as process:
            if status := process.wait():
                job.writer.add_problems(Problem(message=f"`setup` ended with {status_in_words(status)}."))
                return None
    return job
