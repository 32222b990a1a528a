"""Puts results and failed jobs on the loopback GitHub's runs."""

from dataclasses import replace

import msgspec

from ci_alibi.model.result import Origination
from ci_alibi.publish.artifact_names import result_name


def log(*lines, script="make"):
    """A job's log as the runner writes it, whose second step prints `lines` and fails."""
    return "\n".join(
        [
            "##[group]Run actions/checkout@v7",
            "##[endgroup]",
            "warning: Could not resolve host, retrying",
            f"##[group]Run {script}",
            f"\x1b[36;1m{script}\x1b[0m",
            "##[endgroup]",
            *lines,
            "##[error]Process completed with exit code 1.",
            "Post job cleanup.",
            "fatal: nothing to clean",
        ]
    )


def finish(run, result, conclusion=None, **origin):
    """A job that ran the action, uploaded its result and ended."""
    job = run.job(result.job, conclusion or ("failure" if result.blocking else "success"))
    facts = {"workflow": run.workflow, "run_id": run.id, "attempt": run.attempt, "head_sha": run.head_sha}
    result = replace(result, github=Origination(job_id="test", check_run_id=job.id, **facts | origin))
    run.upload(result_name(result), {"result.json": msgspec.json.encode(result)})
    return result
