"""Starts pytest for a rerun, the way the first run was started."""

from __future__ import annotations

import os
import runpy
import sys
from typing import Any

from alibi_probe.channel import load


def prepare() -> dict[str, Any]:
    plan = load(os.path.join(os.environ["ALIBI_PROBE"], "plan.json"))
    sys.path[:] = [*plan["front"], *filter(None, sys.path)]  # `python -c` put "" first.
    sys.argv[1:] = plan["args"]
    return plan


def run() -> None:
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


def main() -> None:
    prepare()
    run()
