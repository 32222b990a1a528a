import io
import os
import sys
from importlib import import_module

from ci_alibi.cli.steps.step import Step
from ci_alibi.errors import AlibiError
from ci_alibi.render.workflow import annotation

_MODULES = {
    "plan": "plan",
    "gpu": "leg",
    "rerun": "leg",
    "share": "leg",
    "judge": "verdict",
    "announce": "verdict",
    "comment": "comment",
    "rebuild": "comment",
    "record": "trunk",
}


def main(name: str) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    try:
        return int(getattr(import_module(f"ci_alibi.cli.steps.{_MODULES[name]}"), name)(Step.take(os.environ)) or 0)
    except AlibiError as error:
        print(annotation("error", str(error), title="Alibi"))
        return 2


sys.exit(main(sys.argv[1]))
