"""Reruns the tests that are disabled on this platform, to learn whether they have recovered."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.match import NodeMatcher
from ci_alibi.disabled.names import split_node_id
from ci_alibi.disabled.platforms import Here
from ci_alibi.history.runs import Watch
from ci_alibi.history.sources import Sources
from ci_alibi.job.job import Job
from ci_alibi.job.on_request import collected, rerun
from ci_alibi.model.result import Rerun

_MOST_VICTIMS = 3


def rerun_disabled(
    job: Job, victims: Mapping[Entry, Sequence[str]], sources: Sources, times: int, in_order: int
) -> tuple[Watch, ...]:
    """One row for each name. A polluter passes whether or not it is fixed, so the tests that it broke run too."""
    if not victims:
        return ()
    with collected(job) as (launcher, collection):
        tests = collection.collected or []
        matcher = NodeMatcher(tests, job.lists.prefix(launcher.runner.names_from))
        here = Here(env=launcher.runner.env, extra=job.writer.platforms, python=launcher.runner.python)
        off = {entry.test: entry for entry in victims if here.is_one_of(entry.platforms)}
    job.writer.set_platforms(here.names)
    job.writer.add_notes(*here.notes)
    entries = list(({entry.test: entry for entry in victims} | off).values())
    as_reported, known = {_as_reported(test): test for test in tests}, set(tests)
    covered = {
        entry.test: found or ([as_reported[entry.test]] if entry.test in as_reported else [])
        for entry, found in zip(entries, matcher.covered(entries), strict=True)
    }
    broken = {name: [test for test in victims[entry] if test in known][:_MOST_VICTIMS] for name, entry in off.items()}
    if chosen := [test for name in off if covered[name] for test in (*covered[name], *broken[name])]:
        rerun(job, list(dict.fromkeys(chosen)), times, in_order=in_order)
    rows = []
    for entry in entries:
        if covered[entry.test] and entry.test in off:
            rows.append(_row(entry.test, job.writer.so_far.reruns, covered[entry.test], broken[entry.test]))
        else:
            lost_parameter = entry.test in off and _function_is_there(entry, matcher)
            gone = not covered[entry.test] and (lost_parameter or sources.lacks(entry.test))
            rows.append(Watch(name=entry.test, gone=gone))
    return tuple(rows)


def _row(name: str, reruns: Sequence[Rerun], tests: Collection[str], victims: Collection[str]) -> Watch:
    own = [row for row in reruns if row.test in tests or (row.test in victims and row.setting == "in-order")]
    ran = {row.test for row in reruns if row.runs}  # A parameter that is always skipped here holds nothing up.
    alone, in_order = (
        min((row.runs for row in own if row.setting == setting and row.test in ran), default=0)
        for setting in ("alone", "in-order")
    )
    return Watch(name=name, alone=alone, in_order=in_order, failed=sum(row.failed for row in own))


def _function_is_there(entry: Entry, matcher: NodeMatcher) -> bool:
    function, bracket, _ = entry.test.partition("[")
    return bool(bracket and matcher.covered([replace(entry, test=function)])[0])


def _as_reported(test: str) -> str:
    """The name that `alibi triage` gives a test when it has only a JUnit report to go by."""
    path, names, parameters = split_node_id(test)
    return ".".join([path.removesuffix(".py").replace("/", "."), *names[:-1]]) + f"::{''.join(names[-1:])}{parameters}"
