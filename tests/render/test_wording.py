"""Words that have to be true: of a test that was red before, an expected failure, advice, and quoted code."""

import pytest
from render.samples import Page, regression, result, tallies

from ci_alibi.model.result import Counts, Origination
from ci_alibi.publish.artifact_names import read_result_name, result_name
from ci_alibi.render import workflow
from ci_alibi.render.digest import Digest, JobResult
from ci_alibi.render.links import Links
from ci_alibi.render.markdown import markdown
from ci_alibi.render.markup import prose
from ci_alibi.render.terminal import describe

RED_BEFORE = regression("was_red", evidence=tallies(here=(5, 5), base=(5, 5)))


def comment(*results):
    return markdown(Digest([JobResult(one) for one in results]), Links("https://github.com", "a/b", 7))


def test_a_test_that_was_red_before_is_not_broken_by_the_change():
    one = result(RED_BEFORE)
    digest = Digest([JobResult(one)])
    said = "\n".join([comment(one), describe(one), *workflow.annotate(digest), workflow.outputs(digest)])
    assert "breaks" not in said and "Introduced" not in said
    assert said.startswith("## ❌ With this change, 1 test that already failed fails in a new way")
    assert "blocking=true\nintroduced=0\ndifferent=1\n" in said and "::error title=Failing in a new way" in said


def test_one_that_ever_passed_on_the_base_is():
    masked = regression(evidence=RED_BEFORE.evidence + tallies(here=(5, 5), base=(0, 5), setting="in-order"))
    said = comment(result(masked, regression("new", evidence=()), RED_BEFORE))
    assert said.startswith("## ❌ This change breaks 2 tests\n\n1 more test that already failed fails in a new way.")


def test_an_expected_failure_is_no_skip_even_in_an_artifacts_name():
    one = result(counts=Counts(tests=5, skipped=3, xfailed=1), github=Origination())
    assert "(5 tests, 1 failed as expected, 2 skipped)" in describe(read_result_name(result_name(one)).result)


def test_advice_says_so_and_offers_no_way_out():
    advice, check = result(regression(), advisory=True), result(regression(), job="mac")
    assert "**Advisory**: " in comment(advice) and "/alibi accept" not in comment(advice)
    assert "**Advisory** in `linux`: " in comment(advice, check) and "/alibi accept" in comment(advice, check)


@pytest.mark.parametrize(
    ("sentence", "shown"),
    [
        ("in another way: assert add(2, 3) == 5", "in another way: assert `add(2, 3) == 5`"),
        ("assert {'a': 1, 'b c': [2]} == {} fails.", "assert `{'a': 1, 'b c': [2]} == {}` fails."),
        ("`x`'s (`a`, `b`), `a`/`b` and `k`=1", "`x`'s (`a`, `b`), `a/b` and `k=1`"),
        ("It ran `echo `date` now`.", "It ran `echo date now`."),
        ("See `" + "a b " * 40 + "`.", "See `" + "a b " * 13 + "a …`"),
    ],
)
def test_quoted_code_is_one_piece(sentence, shown):
    assert prose(sentence, 60) == shown
    assert "`" not in Page(shown).text
