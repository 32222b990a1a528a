"""Tells a dead GPU from a failing test. With one, tests fail alike on both commits, or skip themselves."""

from __future__ import annotations

from glob import glob

from ci_alibi.job.job import Job
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Problem
from ci_alibi.runners.interface import Runner
from ci_alibi.system.process import Launch, ProcessTree, log_end
from ci_alibi.system.scratch import subfolder
from ci_alibi.verdict.gpu import concerns_gpu

_LIMIT_S = 120
_CHECK = """\
import importlib.util
if importlib.util.find_spec("torch"):
    import torch
    assert torch.ones(8, device="cuda").sum().item() == 8, "The GPU computed a wrong sum."
"""


def gpu_fault(job: Job, runner: Runner, recording: Recording) -> Problem | None:
    """Checks, with the project's own torch, if the job names a GPU platform, or a test blames a GPU that is there."""
    blamed = any(map(concerns_gpu, recording.failures.values())) and (glob("/dev/nvidia[0-9]*") or glob("/dev/kfd"))
    if not (runner.python and (blamed or job.promises_gpu)):
        return None
    log = subfolder(job.config.scratch, "gpu") / "log"
    with ProcessTree(Launch(argv=[runner.python, "-c", _CHECK], cwd=log.parent, env=dict(runner.env)), log) as process:
        status = process.wait(_LIMIT_S)
    if status == 0:
        return None
    said = log_end(log).splitlines()
    return Problem(
        message="The runner's GPU does not work. That is not this change's fault, and no result here counts.",
        excerpt="\n".join(line for line in said if not line.startswith((" ", "Traceback")))[-1000:]
        or f"A sum on the GPU gave no answer in {_LIMIT_S} s.",
        remedy="Re-run the job on a healthy runner.",
    )
