import os
import sys
from importlib import import_module

from ci_alibi.cli import write_utf8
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
    "upkeep-plan": "upkeep",
    "upkeep-rerun": "upkeep",
    "upkeep-tend": "upkeep",
}


def main(name: str) -> int:
    write_utf8()
    perform = getattr(import_module(f"ci_alibi.cli.steps.{_MODULES[name]}"), name.removeprefix("upkeep-"))
    try:
        return int(perform(Step.take(os.environ)) or 0)
    except AlibiError as error:
        print(annotation("error", str(error), title="Alibi"))
        return 2


sys.exit(main(sys.argv[1]))
