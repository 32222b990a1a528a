"""`alibi report`: the results of many jobs as one summary, one comment and one exit status."""

from __future__ import annotations

import argparse
import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ci_alibi.cli.publish import publish, summary
from ci_alibi.github.context import Context
from ci_alibi.model.result import Result
from ci_alibi.render.terminal import describe
from ci_alibi.system.errors import AlibiError
from ci_alibi.system.masking import masked
from ci_alibi.system.result_file import read_result
from ci_alibi.verdict.jobs import blocks


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", metavar="RESULT", help="a file that --json wrote, a folder or a glob")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="write the summary to FILE")
    parser.add_argument("--comment", action="store_true", help="keep the pull request's comment up to date")


def execute(args: argparse.Namespace) -> int:
    context = Context.from_env(os.environ)
    results = list(_told_apart(masked(read_result(path)) for path in find_results([*args.results, *args.command])))
    print(describe(*results))
    if args.markdown:
        _write(args.markdown, summary(results, context))
    publish(results, context, comment=args.comment)
    return int(any(map(blocks, results)))


def _told_apart(results: Iterable[Result]) -> Iterator[Result]:
    """Number the namesakes from outside Actions, which would take each other's place in the comment."""
    seen: Counter[str] = Counter()
    for result in results:
        seen[result.job] += not (result.github and result.github.run_id)
        yield replace(result, job=f"{result.job} [{seen[result.job]}]") if seen[result.job] > 1 else result


def find_results(patterns: Sequence[str]) -> list[Path]:
    """Each file once. A pattern that finds nothing is an error, since a lost result may have been a red one."""
    found: dict[str, Path] = {}
    for pattern in patterns:
        matches = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        paths = [path for match in matches for path in _files(Path(match))]
        if not paths:
            raise AlibiError(f"No result file matches '{pattern}'. Have each job write one there with --json.")
        for path in paths:
            found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def _files(path: Path) -> list[Path]:
    return sorted(inner for inner in path.rglob("*.json") if not inner.is_dir()) if path.is_dir() else [path]


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise AlibiError(
            f"Cannot write {path}: {error.strerror}. Give --markdown a file in a writable folder."
        ) from None
