"""Reads JUnit XML reports, whichever runner wrote them."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from xml.etree.ElementTree import ParseError
from xml.parsers import expat

from ci_alibi.model.result import Counts
from ci_alibi.reports.case import Case
from ci_alibi.reports.find import HOW_TO_WRITE, find_files
from ci_alibi.reports.reader import MAX_DEPTH, SUITE_TAGS, Reader, TooDeep
from ci_alibi.reports.xmlstream import EntityDeclared, clean_chunks, growing_tree, root_tag
from ci_alibi.system.errors import AlibiError

_ENDS_EARLY = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_PARTIAL_CHAR,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}
_WAS_IT_KILLED = "The test runner was probably killed while writing it. Run the tests again."
_AS_WRITTEN = "Pass the report as the test runner wrote it."


@dataclass(frozen=True, kw_only=True)
class Report:
    files: list[Path]
    passed_over: list[str]
    """Files that a folder or a glob took in and that are not JUnit reports."""
    cases: list[Case]
    counts: Counts
    started: float | None
    """The earliest suite's start, in seconds since the epoch. A time with no zone is taken as local."""
    hostname: str | None
    seconds: float

    def without_passes(self) -> Report:
        """With the same counts. A report may hold a million passes, which matter only to reruns and disabled lists."""
        return replace(self, cases=[case for case in self.cases if case.outcome != "passed"])


def read_reports(patterns: Sequence[str], *, among_others: bool = False) -> Report:
    """Read files, folders and globs as one report. With `among_others`, a named file need not be a report."""
    reader = Reader()
    files: list[Path] = []
    passed_over: list[str] = []
    for path, named in find_files(patterns).items():
        with _explained(path), collector_paused():
            if _read_if_report(reader, path, named=named and not among_others):
                files.append(path)
            else:
                passed_over.append(str(path))
    if not files:
        others = f", only other files ({', '.join(passed_over[:5])})" if passed_over else ""
        raise AlibiError(f"Found no JUnit report in '{' '.join(patterns)}'{others}. {HOW_TO_WRITE}")
    cases = reader.cases()
    outcomes = Counter(map(attrgetter("outcome"), cases))
    return Report(
        files=files,
        passed_over=passed_over,
        cases=cases,
        counts=Counts(
            tests=len(cases),
            failed=outcomes["failed"],
            flaky=outcomes["flaky"],
            skipped=outcomes["skipped"],
            xfailed=min(len(reader.xfailed), outcomes["skipped"]),
        ),
        started=reader.started,
        hostname=reader.hostname,
        seconds=reader.seconds,
    )


def _read_if_report(reader: Reader, path: Path, *, named: bool) -> bool:
    try:
        namespace, _, root = root_tag(path).rpartition("}")
    except (expat.ExpatError, EntityDeclared) as error:
        cut_short = isinstance(error, expat.ExpatError) and error.code in _ENDS_EARLY
        if named or path.suffix.lower() == ".xml" or (cut_short and path.stat().st_size):
            raise
        return False  # a log or a picture that `reports/*` took in
    if root in SUITE_TAGS:
        reader.read(growing_tree(clean_chunks(path)), namespaced=bool(namespace))
        return True
    if named:
        raise AlibiError(f"{path} is not a JUnit report: its root is <{root}>, not <testsuites>. {HOW_TO_WRITE}")
    return False


@contextmanager
def collector_paused() -> Iterator[None]:
    """Spare the tenth of the time that the garbage collector takes. Elements and findings form no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AlibiError(f"Cannot read {path}: {error.strerror}. Check its path and permissions.") from None
    except (ParseError, expat.ExpatError) as error:
        if not path.stat().st_size:
            raise AlibiError(f"{path} is empty. {_WAS_IT_KILLED}") from None
        if error.code in _ENDS_EARLY:
            raise AlibiError(f"{path} is truncated ({error}). {_WAS_IT_KILLED}") from None
        raise AlibiError(f"{path} is not valid XML ({error}). {_AS_WRITTEN}") from None
    except (LookupError, ValueError) as error:  # how expat refuses a declared encoding
        raise AlibiError(f"Cannot decode {path}: {error}. Have the test runner write UTF-8.") from None
    except EntityDeclared:
        raise AlibiError(f"{path} declares XML entities, and a report may declare none. {_AS_WRITTEN}") from None
    except TooDeep:
        raise AlibiError(f"{path} nests elements more than {MAX_DEPTH} deep. {_AS_WRITTEN}") from None
