"""Measures a failed gate on the base."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ci_alibi.experiments.protocol import Experiment, run
from ci_alibi.model.evidence import Conditions
from ci_alibi.model.run import BASE, HEAD, RunSpec, WholeSuite
from ci_alibi.verdict.gates import GateEvidence, needs_control, needs_second_base_run


def measure(gates: Sequence[GateEvidence], suite: WholeSuite) -> Experiment[list[GateEvidence]]:
    """Each run serves every gate."""
    on_base = RunSpec(tree=BASE, context=suite)
    first = yield from run(replace(on_base, conditions=Conditions(control="traced")))
    known = [replace(each, base=(first,)) for each in gates]
    if any(map(needs_second_base_run, known)):
        second = yield from run(on_base)
        known = [replace(each, base=(first, second)) for each in known]
    if any(map(needs_control, known)):
        control = yield from run(RunSpec(tree=HEAD, context=suite))
        known = [replace(each, control=control) for each in known]
    return known
