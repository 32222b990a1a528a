import pytest
from publish.commit import log

from ci_alibi.reports.joblog import diagnose
from ci_alibi.reports.logpatterns import BUILT_IN, parse_patterns
from ci_alibi.verdict.jobs import fails_alike

ASAN = "SUMMARY: AddressSanitizer: heap-use-after-free /w/src/a.c:12 in parse"
RUFF = ["F401 [*] `os` imported but unused", " --> src/a.py:1:8"]


@pytest.mark.parametrize(
    ("line", "kind", "signed"),
    [
        ("src/a.cpp:10:5: error: expected ';'", "build", True),
        ("D:\\a\\w\\a.cpp(10,5): error C2065: 'x': undeclared identifier", "build", True),
        ("src/a.ts(3,7): error TS2322: Type 'string' is not assignable", "build", True),
        ("error[E0425]: cannot find value `x` in this scope", "build", True),
        ("./main.go:8:2: undefined: x", "build", True),
        ("src/a.py:3: error: Missing return statement  [return]", "lint", True),
        ("  3:7  error  'x' is assigned a value but never used  no-unused-vars", "lint", True),
        (ASAN, "sanitizer", True),
        ("SUMMARY: AddressSanitizer: 64 byte(s) leaked in 1 allocation(s).", "sanitizer", False),
        ("c++: fatal error: Killed signal terminated program cc1plus", "out of memory", False),
        ("torch.OutOfMemoryError: CUDA out of memory.", "out of memory", False),
        ("ERROR: No matching distribution found for torch==9", "dependencies", True),
        ("npm error code ECONNRESET", "network", True),
        ("make: *** [all] Error 2", "", False),
        ("it did not work", "", False),
    ],
)
def test_kinds(line, kind, signed):
    found = diagnose(log(line, script="echo 'a.c:1:1: error: only the script'"), BUILT_IN)
    assert (found.kind, found.lines[0], bool(found.signature)) == (kind, line, signed)
    assert found.infrastructure == (kind == "network")


def test_a_download_that_recovered_does_not_make_a_build_error_infrastructure():
    assert diagnose(log("Retrying: Read timed out", "a.c:1:1: error: no x"), BUILT_IN).kind == "build"


@pytest.mark.parametrize(
    ("here", "base", "same"),
    [
        (
            ["==12==ERROR: AddressSanitizer: at 0x60200010", ASAN],
            ["==99==ERROR: AddressSanitizer: at 0x50200020", ASAN],
            True,
        ),
        ([ASAN.replace("parse", "write")], [ASAN], False),
        ([RUFF[0], " --> src/b.py:1:8"], RUFF, False),
        (RUFF * 2, RUFF, False),
        ([*RUFF, "something else failed"], RUFF, False),
        ([*RUFF, "a line that no pattern knows"], RUFF, False),
        (RUFF, [*RUFF, "E501 Line too long"], True),
    ],
)
def test_the_same_way(here, base, same):
    assert fails_alike(diagnose(log(*here), BUILT_IN), diagnose(log(*base), BUILT_IN)) == same


def test_a_tolerated_steps_error_does_not_sign_for_the_step_that_failed():
    assert not diagnose(f"{log(*RUFF)}\n{log('it did not work')}", BUILT_IN).signature


@pytest.mark.parametrize("line", ["Error: exit code 1", "Build failed.", "make[1]: *** [all] Error 2"])
def test_no_pattern_makes_a_signature_of_a_generic_line(line):
    assert not diagnose(log(line), parse_patterns(b"- pattern: .")).signature
