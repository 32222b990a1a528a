"""The parts of a job."""

from __future__ import annotations

from dataclasses import dataclass

from ci_alibi.job.lists import Lists
from ci_alibi.job.result_writer import ResultWriter
from ci_alibi.rerun.scheduler import Scheduler
from ci_alibi.trees.config import JobConfig


@dataclass(frozen=True)
class Job:
    config: JobConfig
    lists: Lists
    scheduler: Scheduler
    writer: ResultWriter

    @property
    def promises_gpu(self) -> bool:
        return not {"cuda", "rocm"}.isdisjoint(self.writer.platforms)

    @property
    def examines_green_runs(self) -> bool:
        return bool(self.config.repeat_new or self.promises_gpu or self.lists.policy.claimed_entries)
