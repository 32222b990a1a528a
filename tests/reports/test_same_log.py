"""Logs that the base's log does not explain."""

import pytest
from publish.commit import log

from ci_alibi.reports.joblog import diagnose
from ci_alibi.reports.logpatterns import BUILT_IN, parse_patterns
from ci_alibi.verdict.jobs import fails_alike

OLD = "src/a.c:10:5: error: 'x' undeclared"
NEW = "src/a.c:20:5: error: 'y' undeclared"
PATTERNS = parse_patterns(b"- pattern: ^Stopped\n- {pattern: ^Diverged, generic: true}")

WORSE = {
    "one more error": log(OLD, NEW),
    "the same error twice": log(OLD, OLD),
    "the same error in another file": log(OLD.replace("a.c", "b.c")),
    "an error that differs by a number": log(OLD.replace("'x'", "'x2'")),
    "a generic error before it": log("FAILED to link", OLD),
    "a generic error after it": log(OLD, "FAILED to link"),
    "an unknown line after it": log(OLD, "the linker gave up"),
    "an error in an earlier step": f"{log(NEW)}\n{log(OLD)}",
    "an error before the first step": f"##[error]{NEW}\n{log(OLD)}",
    "an error in a later step": f"{log(OLD)}\n{log(NEW)}",
    "a step that fails without a word": f"{log(OLD)}\n{log()}",
    "the error is only in a step that passed": f"##[group]Run make\n##[endgroup]\n{OLD}\n{log()}",
    "the error is only in the script": log(script=f"true\n{OLD}"),
    "an error that the runner marked": log(OLD, f"##[error]{NEW}"),
    "it was killed too": log(OLD, "Process completed with exit code 137."),
}


@pytest.mark.parametrize("here", WORSE.values(), ids=WORSE)
def test_the_base_does_not_explain_it(here):
    base = diagnose(log(OLD), BUILT_IN)
    assert not fails_alike(diagnose(here, BUILT_IN), base)
    control = diagnose(log("cc -c a.c", OLD.replace(":10:", ":12:"), "[ 50%] Building b.c"), BUILT_IN)
    assert fails_alike(control, base)


UNTELLING = {
    "no output": [],
    "no known line": ["it did not work"],
    "a generic line": ["Error: the widget is unhappy"],
    "a line that the project calls generic": ["Diverged at step 5"],
    "a generic line that outranks a telling one": ["CUDA out of memory", OLD],
    "an exit status that the project's pattern matches": ["Stopped: exit status 2"],
    "the same, beside a generic line": ["Stopped: exit status 2", "Error: the widget is unhappy"],
    "a fault of the infrastructure": ["No space left on device"],
}


@pytest.mark.parametrize("lines", UNTELLING.values(), ids=UNTELLING)
def test_even_the_same_log_does_not_explain_it(lines):
    found, control = diagnose(log(*lines), PATTERNS), diagnose(log("Stopped by rule 7"), PATTERNS)
    assert not fails_alike(found, found)
    assert fails_alike(control, control)


def test_a_part_of_a_log_explains_nothing_and_is_not_explained():
    part, control = diagnose(log(OLD), BUILT_IN, whole=False), diagnose(log(OLD), BUILT_IN)
    assert not fails_alike(part, control)
    assert not fails_alike(control, part)
