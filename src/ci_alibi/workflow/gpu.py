"""Checks that a GPU leg has a GPU. Without one, its tests would skip their way to green."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Mapping

from ci_alibi.system.errors import AlibiError

_SECONDS = 300
_NO_TORCH = 77
_COMPUTE = f"""
import importlib.util, sys
if not importlib.util.find_spec("torch"):
    sys.exit({_NO_TORCH})
import torch
built_for = "rocm" if getattr(torch.version, "hip", None) else "cuda" if torch.version.cuda else "the CPU"
if built_for != sys.argv[1]:
    sys.exit("torch %s is built for %s" % (torch.__version__, built_for))
ones = torch.ones(8, 8, device="cuda")
if (ones @ ones).sum().item() != 512:
    sys.exit("it multiplies wrongly")
print("GPU:", torch.cuda.get_device_name())
"""
_LISTERS = {"cuda": (["nvidia-smi", "-L"], r"^GPU \d+: .*"), "rocm": (["rocminfo"], r"Device Type:\s+GPU")}


def check_gpu(platform: str, env: Mapping[str, str]) -> str:
    """The project's torch must compute on it. In a project without torch, the driver must list it."""
    python = shutil.which("python", path=env.get("PATH")) or shutil.which("python3", path=env.get("PATH"))
    done = _run([python, "-c", _COMPUTE, platform], platform, env) if python else None
    sign = "^GPU: .*"
    if done is None or done.returncode == _NO_TORCH:
        command, sign = _LISTERS[platform]
        done = _run(command, platform, env)
    if not done.returncode and (found := re.search(sign, done.stdout, re.MULTILINE)):
        return found[0]
    said = (done.stderr.strip() or done.stdout.strip()).splitlines() or ["none is listed"]
    raise _missing(platform, next((line for line in reversed(said) if "Error" in line), said[-1]))


def _run(command: list[str], platform: str, env: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except OSError as error:
        raise _missing(platform, f"{command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise _missing(platform, f"it gave no answer in {_SECONDS} s") from None


def _missing(platform: str, cause: str) -> AlibiError:
    return AlibiError(
        f"This runner has no working GPU for {platform} ({cause[:200]}). "
        "Check the leg's `runs-on`, the driver, the container's options, and which build of torch `setup` installs."
    )
