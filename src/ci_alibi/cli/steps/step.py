"""What a step is given, and how it answers."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from ci_alibi.github.context import Context
from ci_alibi.system.result_file import write_json

T = TypeVar("T")

_PREFIX = "ALIBI_STEP_"


@dataclass(frozen=True)
class Step:
    context: Context
    given: Mapping[str, str]
    temp: Path

    @classmethod
    def take(cls, environ: MutableMapping[str, str]) -> Step:
        """Read the step's variables, and take them out of the environment, which tests inherit."""
        given = {
            name.removeprefix(_PREFIX).lower(): environ.pop(name) for name in list(environ) if name.startswith(_PREFIX)
        }
        return cls(Context.from_env(environ), given, Path(environ["RUNNER_TEMP"]))

    def json(self, name: str, kind: type[T]) -> T:
        """An input that is given as JSON. A null in it is a field that was left out."""
        fields = json.loads(self.given[name])
        return msgspec.convert({key: value for key, value in fields.items() if value is not None}, kind, strict=False)

    def output(self, **values: object) -> None:
        """Set outputs, as JSON unless they are text. A fault ends the step, since later ones would be skipped."""
        assert self.context.output_file
        for name, value in values.items():
            text = value if isinstance(value, str) else json.dumps(msgspec.to_builtins(value), separators=(",", ":"))
            with self.context.output_file.open("a", encoding="utf-8", newline="\n") as file:
                file.write(f"{name}={text}\n")

    def upload(self, artifact: str, files: Mapping[str, object]) -> Path:
        """Have the action's next step upload the values, each as a JSON file."""
        folder = Path(tempfile.mkdtemp(prefix="alibi-", dir=self.temp))
        for name, value in files.items():
            write_json(value, folder / f"{name}.json")
        self.output(artifact=artifact, path=folder.as_posix())
        return folder
