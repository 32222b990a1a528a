"""The result file blocks unless all is known and well."""

from benches import BLANK, FAILED, recorded

from ci_alibi.job.result_writer import ResultWriter
from ci_alibi.model.evidence import PASSED
from ci_alibi.model.result import Claim, Finding, Problem
from ci_alibi.system.result_file import read_result

BLOCKS, EXCUSED = Finding(test="a", blocking=True), Finding(test="a", blocking=False, alibi="flaky")


def test_an_unfinished_job_and_a_pending_failure_block(tmp_path):
    writer = ResultWriter(BLANK, tmp_path / "result.json")
    assert writer.save().blocking
    assert not writer.save(complete=True).blocking
    writer.add_pending([BLOCKS])
    assert read_result(tmp_path / "result.json").findings == (BLOCKS,)
    assert writer.save(complete=True).blocking
    writer.add_finding(EXCUSED)
    assert not writer.save(complete=True).blocking


def test_a_problem_blocks_and_so_does_a_claim_that_this_job_had_to_prove():
    writer = ResultWriter(BLANK, None)
    for blocking in (True, False):
        writer.add_claim(Claim(test="a", status="unproven", blocking=blocking), overrule=True)
        assert writer.blocking is blocking
    writer.add_problems(Problem(message="It crashed at exit."))
    assert writer.blocking


def test_the_worse_of_two_verdicts_on_a_test_stands():
    for verdicts in ([BLOCKS, EXCUSED], [EXCUSED, BLOCKS]):
        writer = ResultWriter(BLANK, None)
        for each in verdicts:
            writer.add_finding(each)
        writer.amend(EXCUSED, EXCUSED)
        assert writer.blocking


def test_a_pass_in_another_configuration_leaves_a_test_counted_as_failed():
    writer = ResultWriter(BLANK, None)
    for attempt in (FAILED, PASSED):
        writer.count(recorded({"a": attempt}))
    assert writer.so_far.counts.failed == 1
