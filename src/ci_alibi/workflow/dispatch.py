"""Reads what a `workflow_dispatch` asks to have rerun."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from ci_alibi.model.commit import LEG_JOB
from ci_alibi.model.result import Result
from ci_alibi.system.errors import AlibiError
from ci_alibi.workflow.legs import Leg, words

MOST_TESTS = 20
MOST_TIMES = 1000
# GitHub's form has one line, and a parameter's id may hold blanks and commas.
_BETWEEN_TESTS = re.compile(r"\n|[ ,]+(?=[\w./\\-]+\.py(?:::|[ ,]|$))")


@dataclass(frozen=True)
class DispatchInputs:
    pull: int | None
    tests: list[str]
    platforms: list[str]
    times: int


def parse_dispatch(dispatch: str) -> DispatchInputs:
    try:
        given = msgspec.json.decode(dispatch, type=dict[str, object] | None) or {}
    except msgspec.DecodeError:
        raise AlibiError("`dispatch` is not the event's inputs. Set it to `${{ toJSON(inputs) }}`.") from None
    pull, tests, platforms, times = (
        "" if given.get(name) is None else str(given[name]).strip() for name in ("pr", "tests", "platforms", "times")
    )
    if pull and not re.fullmatch("#?[1-9][0-9]{0,8}", pull):
        raise AlibiError(f"`pr` is `{pull[:60]}`. Give a pull request's number, or leave it empty to test the ref.")
    if times and not (re.fullmatch("[1-9][0-9]{0,3}", times) and int(times) <= MOST_TIMES):
        raise AlibiError(f"`times` is `{times[:60]}`. Give a number from 1 to {MOST_TIMES:,}.")
    names = list(dict.fromkeys(filter(None, map(str.strip, _BETWEEN_TESTS.split(tests)))))
    if len(names) > MOST_TESTS:
        raise AlibiError(f"`tests` names {len(names)} tests. Name at most {MOST_TESTS}, or their file or class.")
    if odd := [name for name in names if not _is_name(name)]:
        raise AlibiError(f"`{odd[0][:60]}` is not a test's name. Give node ids, as pytest prints them.")
    return DispatchInputs(int(pull.lstrip("#")) if pull else None, names, words(platforms), int(times or 20))


def failed_tests(results: Sequence[Result]) -> list[str]:
    """The tests that failed in the legs, those that block first."""
    findings = sorted(
        (one for result in _of_legs(results) for one in result.findings), key=lambda one: not one.blocking
    )
    if tests := list(dict.fromkeys(finding.test for finding in findings if _is_name(finding.test))):
        return tests[:MOST_TESTS]
    raise AlibiError("No failed test is known here. Name some in `tests`, or a pull request with failures in `pr`.")


def choose_legs(
    legs: Sequence[Leg], inputs: DispatchInputs, tests: Sequence[str], results: Sequence[Result]
) -> list[Leg]:
    """The legs that were named, or else those where one of the tests failed, or else all."""
    if unknown := [name for name in inputs.platforms if not any(leg.is_named(name) for leg in legs)]:
        known = ", ".join(dict.fromkeys(leg.whole().name for leg in legs))
        raise AlibiError(f"This workflow has no platform `{unknown[0][:60]}`. Choose from: {known}.")
    red = {result.job for result in _of_legs(results) if any(finding.test in tests for finding in result.findings)}
    chosen = [
        leg for leg in legs if (any(map(leg.is_named, inputs.platforms)) if inputs.platforms else leg.name in red)
    ]
    return list({leg.whole().name: leg.whole() for leg in chosen or legs}.values())


def _of_legs(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.github and result.github.job_id == LEG_JOB]


def _is_name(test: str) -> bool:
    return not test.startswith("-") and test.isprintable() and len(test) < 1000
