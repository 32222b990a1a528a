"""Settles one run of a test runner: its failures, the claims about its tests, and whatever the failures hid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.policy import Resolution
from ci_alibi.experiments.compare import collides, investigate, open_cases
from ci_alibi.job.context import Job
from ci_alibi.job.culprits import name_culprits
from ci_alibi.job.device import gpu_fault
from ci_alibi.job.listing import by_the_lists, resolve
from ci_alibi.job.newcomers import repeat_new_tests
from ci_alibi.job.precedents import recall
from ci_alibi.job.settings import missing_variable, never_seen_here, not_comparable
from ci_alibi.model.evidence import Attempt, Evidence
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Finding, Problem
from ci_alibi.rerun.launcher import Lab
from ci_alibi.rerun.slot import Sampler, Skips
from ci_alibi.runners.interface import RunPlan
from ci_alibi.verdict import assessment, findings, proof, rest_of_run, rule


class Inquiry:
    def __init__(self, job: Job, lab: Lab) -> None:
        self._job = job
        self._ledger = job.ledger
        self._lab = lab
        self._lists = Resolution(platforms=job.ledger.platforms)
        self._judged: list[tuple[Sampler, list[tuple[Evidence, Finding]]]] = []
        self._repeats = job.venue.repeat_new

    def settle(self, recording: Recording, status: int | None, *, rest_comes_later: bool = False) -> None:
        """`rest_comes_later`: the whole command will be run again, which accounts for what this run left unseen."""
        self._resolve(recording)
        if fault := gpu_fault(self._job, self._lab.runner, recording):
            self._ledger.problems.append(fault)
            for test, attempt in recording.failures.items():
                self._decide(findings.unexamined(test, attempt, "It was not rerun, as the GPU does not work."))
            return
        if recording.failures:
            self._resume(recording)
        ran = set(recording.attempts)
        while True:
            self._judge(recording)
            problem = rest_of_run.unexplained(recording, status)
            self._ledger.problems += filter(None, [problem])
            unseen = rest_of_run.unseen(recording)
            if unseen and self._ledger.blocking and recording.unrun:
                self._ledger.notes.append(f"{unseen.capitalize()}.")
            if self._ledger.blocking or not unseen or rest_comes_later or not (again := self._again(unseen, ran)):
                break
            recording, status = again
            self._resume(recording)
        self._ledger.save()
        for sampler, judged in self._judged:
            drafts = {finding.test: finding for _, finding in judged}
            for finding in name_culprits(sampler, judged):
                self._ledger.amend(drafts[finding.test], finding)
        self._lab.pool.close()

    def _resolve(self, recording: Recording) -> None:
        self._lists = resolve(self._job, self._lab.runner, [*(recording.collected or ()), *recording.unloaded])
        self._job.take_note(self._lists)

    @property
    def _skips(self) -> Skips:
        lists, added = self._lists, self._job.policy.changes.rewritten
        on_base = {test: entry for test, entry in lists.off.items() if entry not in added} | lists.claimed
        return Skips(*({test: entry.skip_reason for test, entry in off.items()} for off in (lists.off, on_base)))

    def _resume(self, recording: Recording) -> None:
        """Run the tests that a crash cut off."""
        last = recording
        while (unrun := recording.unrun) and any(attempt.crashed for attempt in last.attempts.values()):
            self._lab.venue.say(f"resuming after a crash, with {len(unrun)} tests to go")
            sampler = Sampler(self._lab, recording, self._skips)
            seen = sampler.run("head", unrun, (), load_all=True, draw=0)
            last = seen.recording
            if seen.doubt:  # Its passes do not count, so those tests have still to run.
                last.attempts = last.failures
            if not set(unrun) & last.attempts.keys():
                return
            recording.attempts = last.attempts | recording.attempts
            recording.final = last.final | recording.final
            recording.seconds |= last.seconds
            recording.orders += last.orders
            self._ledger.count(recording)

    def _again(self, unseen: str, ran: set[str]) -> tuple[Recording, int] | None:
        """Tests outside `ran` have only this run to show that they pass, so it has to be above doubt."""
        self._lab.venue.say(f"running the tests again with the excused failures expected, because {unseen}")
        excused = self._job.excused
        request = RunPlan(
            expected=excused.expected,
            without=excused.fatal,
            skip=self._skips.head,
            test_timeout=self._lab.venue.test_timeout,
            cold=True,
        )
        seen = self._lab.observe("head", request)
        new = seen.recording.failures.keys() - excused.fatal
        doubt = seen.doubt if seen.recording.attempts.keys() - ran else None
        if seen.status is not None and (new or not (seen.recording.failures or seen.recording.unrun or doubt)):
            self._resolve(seen.recording)
            return seen.recording, seen.status
        self._ledger.problems.append(
            Problem(
                message=f"Every failure has an alibi, but {unseen}, and a second run could not make up for that.",
                excerpt=doubt.text if doubt else seen.trouble,
                remedy=findings.MORE_TIME if seen.status is None else "",
            )
        )
        return None

    def _judge(self, recording: Recording) -> None:
        lists, excused = self._lists, self._job.excused
        failures, unloaded = recording.failures, set(recording.unloaded)
        self._ledger.suspect(findings.unexamined(test, attempt) for test, attempt in failures.items())
        sampler = Sampler(self._lab, recording, self._skips)
        listed = lists.off.keys() | lists.claimed.keys() | lists.claimed_elsewhere.keys()
        self._investigate(sampler, {test: attempt for test, attempt in failures.items() if test not in listed})
        for test in (test for test in failures if test in lists.off or test in lists.claimed_elsewhere):
            self._decide(by_the_lists(lists, findings.unexamined(test, failures[test])))
        self._prove(sampler, recording)
        if self._repeats and not (recording.unrun and failures):
            for finding in repeat_new_tests(self._job, sampler, self._repeats):
                self._decide(finding)
            self._repeats = 0
        for test, attempt in failures.items():
            if test in unloaded and self._ledger.findings[test].alibi == "flaky":
                recording.gates.append(f"the tests in {test}")  # It can load, so they have to run.
            else:
                (excused.fatal if attempt.crashed or test in unloaded else excused.expected).add(test)
        excused.fatal_files.update(str(self._lab.runner.source(test)[0]) for test in excused.fatal if "::" not in test)
        self._ledger.save()

    def _investigate(self, sampler: Sampler, failures: Mapping[str, Attempt]) -> None:
        if not failures:
            return
        venue = self._lab.venue
        venue.say(
            f"investigating {len(failures)} failure{'s' * (len(failures) > 1)}, for up to {venue.budget.left:.0f} s"
        )
        cases = open_cases(sampler, failures)
        self._ledger.base = venue.base.known
        past = recall(self._job, failures)
        for case in cases:
            case.past = past.of(case.test)
        investigate(sampler, cases, assessment.needs)
        judged = []
        for case in cases:
            finding = findings.finding(case, assessment.conclude(case))
            if never_seen_here(case, finding) and self._missing_variable:
                finding = not_comparable(finding, self._missing_variable)
            if entry := self._lists.recently_fixed.get(case.test):
                finding = _turned_back_on(finding, entry)
            judged.append((case, self._decide(finding, whole_run=collides(sampler, case))))
        self._judged.append((sampler, judged))

    @cached_property
    def _missing_variable(self) -> str | None:
        return missing_variable(self._lab.venue, self._lab.runner.env)

    def _prove(self, sampler: Sampler, recording: Recording) -> None:
        tried = {test for test, claim in self._ledger.claims.items() if claim.blocking or claim.status != "unproven"}
        cases = [
            Evidence(test=test, first=attempt, quick_replay=False)
            for test, attempt in recording.attempts.items()
            if test in self._lists.claimed and (attempt.failed or test not in tried)
        ]
        if cases:
            self._lab.venue.say(f"testing the claimed fix of {len(cases)} disabled test{'s' * (len(cases) > 1)}")
        investigate(sampler, cases, proof.needs, may_fork=False)
        for case in cases:
            claim, finding = proof.judge(case, self._lists.claimed[case.test].issue)
            self._ledger.claims[case.test] = claim
            if finding:
                self._decide(finding)

    def _decide(self, finding: Finding, *, whole_run: bool = False) -> Finding:
        times = rule.QUIET_RUNS if finding.kind == "flaky" else 1
        command = self._lab.reproduce([finding.test], times=times)
        if whole_run:
            command = self._lab.reproduce([])
            finding = replace(finding, reason=f"{finding.reason} Those reruns were parallel, like the first run.")
        finding = replace(finding, reproduce=command)
        self._ledger.decide(finding)
        return finding


def _turned_back_on(finding: Finding, entry: Entry) -> Finding:
    news = "It runs again because the issue that disabled it was closed lately."
    advice = "If this branch was cut before the fix landed, merge or rebase to get the fix."
    return replace(
        finding, issue=entry.issue, reason=f"{finding.reason} {news}", remedy=f"{advice} {finding.remedy}".strip()
    )
