"""What one `<testcase>` element says, in every runner's dialect."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from junitparser import xunit2
from junitparser.junitparser import Error, Failure, Result, Skipped

from ci_alibi.reports.case import CaseFailure, Outcome

MAX_TEXT = 200_000
_OUTPUT_TAIL = 4_000

_NOT_RUN = {"disabled", "notrun", "skipped", "skip", "ignored", "pending"}
_FAILED = {"fail", "failed", "failure", "error", "errored"}
# CTest also writes as skips the tests that could not start, and fails the run for them.
_CTEST_SKIPS = ("SKIP_", "Disabled")
# What is left of a colour code once pytest, Surefire or Go has made its escape character fit for XML.
_ESCAPED_COLOUR = re.compile(r"(?:#x1B|&(?:amp)?#27;|\ufffd)\[[0-9;]*[mK]|[\x7f-\x9f]")


def interpret(element: Element) -> tuple[Outcome, tuple[CaseFailure, ...]]:
    status = element.get("status", "").lower()
    if status not in _FAILED and not any(child.tag not in ("system-out", "system-err") for child in element):
        return ("skipped" if status in _NOT_RUN else "passed"), ()
    case = xunit2.TestCase.fromelem(element)  # type: ignore[no-untyped-call]
    if len(element) == 1 and element[0].tag == "failure":  # The usual case, without a search for each kind of result.
        return "failed", (_failure(Failure.fromelem(element[0]), case),)  # type: ignore[no-untyped-call]
    results: list[Result] = list(case)
    final = [result for result in results if isinstance(result, Failure | Error)]
    reruns = [result for result in results if isinstance(result, xunit2.RerunFailure | xunit2.RerunError)]
    if final or reruns:
        return "failed", tuple(_failure(result, case) for result in final or reruns)
    skips = [result for result in results if isinstance(result, Skipped)]
    if status == "notrun" and skips and skips[0].message and not skips[0].message.startswith(_CTEST_SKIPS):
        return "failed", (CaseFailure("error", message=skips[0].message, text=_output(case)),)
    if status in _FAILED:
        return "failed", (CaseFailure("failure", text=_output(case)),)
    if flakes := [result for result in results if isinstance(result, xunit2.FlakyFailure | xunit2.FlakyError)]:
        return "flaky", tuple(_failure(result, case) for result in flakes)
    return ("skipped" if skips or status in _NOT_RUN else "passed"), ()


def suite_failure(element: Element) -> CaseFailure:
    """A `<failure>` or `<error>` that stands outside any test."""
    result = (Error if element.tag == "error" else Failure).fromelem(element)  # type: ignore[no-untyped-call]
    return _failure(result, xunit2.TestCase())


def _failure(result: Result, case: xunit2.TestCase) -> CaseFailure:
    text = (result.stack_trace if isinstance(result, xunit2.InterimResult) else None) or result.text or ""
    attributes = result._elem.attrib
    line = attributes.get("line", "")
    return CaseFailure(
        "error" if isinstance(result, Error | xunit2.RerunError | xunit2.FlakyError) else "failure",
        _tidy(result.type or ""),
        _tidy(result.message or ""),
        _tidy(text) if text.strip() else _output(case),
        attributes.get("file"),
        int(line) or None if re.fullmatch("[0-9]{1,9}", line) else None,
    )


def _output(case: xunit2.TestCase) -> str:
    """The end of what the test printed, for runners such as CTest that say nothing else about a failure."""
    return _tidy("\n".join(text[-_OUTPUT_TAIL:] for text in (case.system_out, case.system_err) if text))


def _tidy(text: str) -> str:
    if len(text) > MAX_TEXT:
        text = f"{text[: MAX_TEXT // 2]}\n…\n{text[-MAX_TEXT // 2 :]}"
    suspect = "[" in text or "\x7f" in text or not text.isascii()
    return _ESCAPED_COLOUR.sub("", text) if suspect else text
