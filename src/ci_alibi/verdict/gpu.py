"""Recognises the errors of a GPU runtime."""

from __future__ import annotations

import re

from ci_alibi.model.evidence import Attempt

_ANY = re.compile(r"CUDA|cuda[A-Z]|CUBLAS|CUDNN|cuDNN|NCCL|NVML|NVIDIA|\bHIP|hip[A-Z]|ROCm|\bGPUs?\b")
_STICKY = re.compile(
    r"device-side assert|illegal (memory access|instruction)|misaligned address|unspecified launch failure"
    r"|launch timed out|uncorrectable ECC|(cuda|hip)Error(Assert|IllegalAddress|LaunchFailure)"
)


def concerns_gpu(attempt: Attempt) -> bool:
    return any(_ANY.search(failure.message) for failure in attempt.failures)


def spoils_process(attempt: Attempt) -> bool:
    """After such an error, every use of the GPU in that process fails."""
    return concerns_gpu(attempt) and any(_STICKY.search(failure.message) for failure in attempt.failures)
