"""Reads and writes the result file."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ci_alibi.model.result import FORMAT, Result
from ci_alibi.system.errors import AlibiError

MAX_BYTES = 256 * 2**20
_REMEDY = "Pass a file that `alibi run --json` or `alibi triage --json` wrote."


@dataclass(frozen=True)
class _Header:
    format: int


def write_json(value: object, path: Path) -> None:
    """Replace `path` in one step, so that a kill leaves the old content or the new, never half of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")
        draft.replace(path)
    except OSError as error:
        if draft.is_file():
            draft.unlink()
        raise AlibiError(f"Cannot write {path}: {error.strerror}. Give --json a file in a writable folder.") from None


def read_result(path: Path) -> Result:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AlibiError(f"{path} is larger than a result file may be ({MAX_BYTES >> 20} MiB). {_REMEDY}")
        return parse_result(path.read_bytes(), str(path))
    except OSError as error:
        raise AlibiError(f"Cannot read {path}: {error.strerror}. {_REMEDY}") from None


def parse_result(data: bytes, source: str) -> Result:
    try:
        text = data.decode("utf-8-sig")
        if (found := msgspec.json.decode(text, type=_Header).format) != FORMAT:
            raise AlibiError(f"{source} has format {found}, and this Alibi reads format {FORMAT}. Upgrade Alibi.")
        return msgspec.json.decode(text, type=Result)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AlibiError(f"{source} is not a result file: {error}. {_REMEDY}") from None
