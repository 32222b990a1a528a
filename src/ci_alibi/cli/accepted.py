"""Applies `/alibi accept` in a job: to its earlier result, or else to each verdict as it is reached."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ci_alibi.github.context import Context
from ci_alibi.job.result_writer import ResultWriter
from ci_alibi.model.result import Finding, Result

if TYPE_CHECKING:
    from ci_alibi.publish.acceptances import Accepted


class AcceptingWriter(ResultWriter):
    """Accepts a failure before the job goes on, so that the rest of the run is accounted for as after any excuse."""

    def __init__(self, blank: Result, path: Path | None, context: Context) -> None:
        super().__init__(blank, path)
        self._blank = blank
        self._context = context

    def add_finding(self, finding: Finding) -> None:
        if finding.blocking and self._accepted.grants:
            from ci_alibi.verdict.acceptance import accept

            finding = accept(finding, self._accepted.grants)
        super().add_finding(finding)

    def earlier_result(self) -> Result | None:
        """That of the job's last attempt, as this attempt's, if all that blocked in it has been accepted since."""
        run = self._blank.github
        if not (run and run.attempt > 1 and (earlier := self._accepted.earlier) and earlier.github):
            return None
        from ci_alibi.verdict.acceptance import without_the_suite

        if not (result := without_the_suite(earlier, self._blank.commit, self._accepted.grants)):
            return None
        note = f"The tests did not run again. This is the result of attempt {earlier.github.attempt}, judged again."
        return replace(result, github=replace(run, ended=earlier.github.ended), notes=(*result.notes, note))

    @cached_property
    def _accepted(self) -> Accepted:
        from ci_alibi.publish.acceptances import accepted_in

        accepted = accepted_in(self._context, self._blank.job)
        self.add_notes(*accepted.notes)
        return accepted
