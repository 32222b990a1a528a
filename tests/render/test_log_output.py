import re
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st
from render.samples import flake, regression, result

from ci_alibi.model.result import Claim, Problem
from ci_alibi.render import workflow
from ci_alibi.render.digest import Digest, JobResult
from ci_alibi.render.terminal import describe
from ci_alibi.render.text import inert

PIECES = [
    ":",
    "::",
    "::error::",
    "#",
    "##[",
    "[",
    " ",
    "\t",
    "\xa0",
    "\n",
    "\r",
    "\x0b",
    "\x85",
    "\x1b[31m",
    "\x1b]0;",
    "a",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from([*PIECES, "\ud800"]), max_size=8).map("".join))
def test_no_text_reaches_the_runner_as_a_command(text):
    verdict = describe(result(regression(text, excerpt=text, reason=text, reproduce=text), notes=(text,)))
    for output in (inert(text), verdict):
        assert not any(line.lstrip().startswith("::") or "##[" in line for line in output.splitlines())
        assert not re.search(b"[\x00-\x08\x0b-\x1f]", output.encode())


def test_ordinary_text_is_left_alone():
    text = "tests/test_a.py::TestÄ::test_x[1-#2]\n\tindented"
    assert inert(text) == text


def test_whole_verdict():
    extras = {
        "problems": (Problem(message="Coverage fell.", remedy="Add tests."),),
        "claims": (Claim(test="test_y", status="holds", issue="#4", runs=44),),
        "notes": ("The base was fetched.",),
    }
    assert (
        describe(result(flake(), regression(), **extras))
        == """\
Introduced by this change (1 test)

  tests/test_cart.py::test_total
    | >   assert total(cart) == 10
    | E   assert 9 == 10
    It fails here and passes on the base.
    Run alone: failed 5/5 here, 0/5 on the base
    Reproduce: pytest tests/test_cart.py::test_total

Flaky (1 test)

  tests/test_net.py::test_retry
    | TimeoutError
    It fails as often on the base.
    Run alone: failed 3/20 here, 4/20 on the base

Problem: Coverage fell.
    Add tests.
Claimed fix of test_y (#4): fix holds: 44/44.
Note: The base was fetched.

BLOCKED. This change breaks 1 test. (102 tests, 2 failed)"""
    )


def test_commands_resume_after_an_error_and_an_unfinished_line():
    program = (
        "import os\nfrom ci_alibi.render.relay import commands_stopped\n"
        "with commands_stopped():\n    os.write(1, b'no newline')\n    raise SystemExit"
    )
    runs = [subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2)]
    assert re.fullmatch(r"::stop-commands::(\w{32})\nno newline\n::\1::\n", runs[0])
    assert runs[0] != runs[1]


def test_an_annotation_sits_at_the_failing_line_and_is_escaped():
    finding = regression("a.py::t[1,2]", message="100%\n::warning::x", reason="", evidence=(), file="a,b.py")
    assert workflow.annotate(Digest([JobResult(result(finding))])) == [
        "::error title=Introduced by this change%3A a.py%3A%3At[1%2C2],file=a%2Cb.py,line=12::100%25%0A: :warning::x"
    ]


def test_annotations_keep_to_ten_a_level():
    findings = [make(f"{make.__name__}{n}") for make in (flake, regression) for n in range(30)]
    levels = [line.split()[0] for line in workflow.annotate(Digest([JobResult(result(*findings))]))]
    assert levels == ["::error"] * 10 + ["::notice"] * 10
