"""The result file blocks unless all is known and well."""

from benches import BLANK, FAILED, recorded

from ci_alibi.job.result_writer import ResultWriter
from ci_alibi.model.evidence import PASSED
from ci_alibi.model.result import Claim, Finding, Problem
from ci_alibi.system.result_file import read_result

BLOCKS, EXCUSED = Finding(test="a", blocking=True), Finding(test="a", blocking=False, alibi="flaky")


def test_an_unfinished_job_and_an_open_case_block(tmp_path):
    ledger = ResultWriter(BLANK, tmp_path / "result.json")
    assert ledger.save().blocking
    assert not ledger.save(complete=True).blocking
    ledger.suspect([BLOCKS])
    assert read_result(tmp_path / "result.json").findings == (BLOCKS,)
    assert ledger.save(complete=True).blocking
    ledger.decide(EXCUSED)
    assert not ledger.save(complete=True).blocking


def test_a_problem_blocks_and_so_does_a_claim_that_this_job_had_to_prove():
    ledger = ResultWriter(BLANK, None)
    for blocking in (True, False):
        ledger.claims["a"] = Claim(test="a", status="unproven", blocking=blocking)
        assert ledger.blocking is blocking
    ledger.problems.append(Problem(message="It crashed at exit."))
    assert ledger.blocking


def test_the_worse_of_two_verdicts_on_a_test_stands():
    for verdicts in ([BLOCKS, EXCUSED], [EXCUSED, BLOCKS]):
        ledger = ResultWriter(BLANK, None)
        for each in verdicts:
            ledger.decide(each)
        ledger.amend(EXCUSED, EXCUSED)
        assert ledger.blocking


def test_a_pass_in_another_configuration_leaves_a_test_counted_as_failed():
    ledger = ResultWriter(BLANK, None)
    for attempt in (FAILED, PASSED):
        ledger.count(recorded({"a": attempt}))
    assert ledger.counts.failed == 1
