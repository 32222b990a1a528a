"""What a reader is shown of a failure."""

from pathlib import Path

import pytest

from ci_alibi.render.text import abridge
from ci_alibi.reports.junit import read_reports
from ci_alibi.runners.failures import Translator
from ci_alibi.runners.interface import CheckoutPaths

NUMPY = "\n".join(
    [
        *["AssertionError: ", "Not equal to tolerance rtol=1e-07, atol=0", "", "Mismatched elements: 18 / 27 (66.7%)"],
        *["First 5 mismatches are at indices:", *[" [0, 0, 1]: 1.0 (ACTUAL), 2.0 (DESIRED)"] * 5],
        *["Max absolute difference among violations: 1.", "Max relative difference among violations: 0.5"],
        *[" ACTUAL: array([[[1., 1., 1.],", *["        [1., 1., 1.],"] * 9],
    ]
)


@pytest.fixture
def translator(tmp_path):
    paths = CheckoutPaths.in_place(tmp_path)
    return Translator(paths, paths.noise({}))


def reported(translator, folder: Path, failure):
    (folder / "r.xml").write_text(f'<testsuite><testcase classname="c" name="t">{failure}</testcase></testsuite>')
    return translator.reported_attempt(read_reports([str(folder / "r.xml")]).cases[0], folder).failures[0]


def test_the_figures_of_an_array_comparison_are_never_cut(translator, tmp_path):
    stack = [[str(tmp_path / "test_a.py"), 1, "test_a", "check()"]] * 3
    seen = translator.from_event({"phase": "call", "message": NUMPY, "stack": stack})
    told = reported(translator, tmp_path, '<failure message="{}"/>'.format(NUMPY.replace("\n", "&#10;")))
    for text in (seen.excerpt, seen.message, told.excerpt):
        assert "atol=0\nMismatched elements: 18 / 27 (66.7%)\nMax absolute" in abridge(text)
        assert "Max relative" in abridge(text)


@pytest.mark.parametrize(
    ("attributes", "place"),
    [
        ('file="spec/cart_spec.rb" line="17"', ("spec/cart_spec.rb", 17)),
        ('file="./spec/cart_spec.rb" line="x"', ("spec/cart_spec.rb", None)),
        ('file="../elsewhere.rb" line="17"', (None, None)),
    ],
)
def test_a_reported_failure_can_name_its_own_file_and_line(translator, tmp_path, attributes, place):
    failure = reported(translator, tmp_path, f'<failure message="no" {attributes}/>')
    assert (failure.file, failure.line) == place
