import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from render.samples import Page, flake, regression, result, tallies

from ci_alibi.model.result import Claim, ListChange, Problem
from ci_alibi.render.digest import Digest, JobResult
from ci_alibi.render.links import Links
from ci_alibi.render.markdown import markdown
from ci_alibi.render.markup import prose

LINKS = Links("https://github.com", "acme/widgets")


def render(*results, limit=65_000):
    return markdown(Digest([JobResult(one) for one in results]), LINKS, limit)


def test_whole_comment():
    job = JobResult(result(flake(), regression()), "https://github.com/acme/widgets/actions/runs/5/job/6")
    assert (
        markdown(Digest([job]), LINKS)
        == """\
## ❌ This change breaks 1 test

1 other failing test has an alibi and does not block.

### Introduced by this change (1 test)

#### `tests/test_cart.py::test_total`

It fails here and passes on the base.

```text
>   assert total(cart) == 10
E   assert 9 == 10
```

- **Run alone:** failed 5/5 here, 0/5 on the base
- **Failed in:** [`linux`](https://github.com/acme/widgets/actions/runs/5/job/6)
- **To reproduce:** from the top of the repository, run

```sh
pytest tests/test_cart.py::test_total
```

<details><summary>🎲 Flaky (1 test)</summary>

#### `tests/test_net.py::test_retry`

It fails as often on the base.

```text
TimeoutError
```

- **Run alone:** failed 3/20 here, 4/20 on the base
- **Failed in:** [`linux`](https://github.com/acme/widgets/actions/runs/5/job/6)

</details>

<sub>Alibi · 102 tests, 2 failed · commit `aaaaaaa` · base `ccccccc`</sub>
"""
    )


@pytest.mark.parametrize(
    ("results", "line"),
    [
        ([result()], "✅ No test fails"),
        ([result(flake())], "✅ Not this change: 1 failing test has an alibi"),
        ([result(flake(), regression(), regression("other"))], "❌ This change breaks 2 tests"),
        ([result(regression(origin="unknown"))], "❌ It may be this change: 1 failing test has no alibi"),
        ([result(regression(origin="preexisting"))], "❌ It may be this change: 1 failing test has no alibi"),
        ([result(flake()), result(complete=False)], "❌ No verdict: 1 job did not finish"),
        ([result(problems=(Problem(message="Coverage fell."),))], "❌ It may be this change: the run failed outside"),
        ([result(flake(), blocking=True)], "❌ It may be this change: the run failed outside"),
        ([result(regression(), blocking=False)], "❌ This change breaks 1 test"),
        ([result(claims=(Claim(test="t", status="fails"),))], "❌ This change claims a fix that does not hold"),
    ],
)
def test_first_line_says_whose_failure_it_is(results, line):
    assert render(*results).startswith(f"## {line}")


def test_what_blocks_is_open_and_what_is_excused_is_folded():
    page = Page(render(result(flake("excused"), regression("doubtful", origin="unknown"), regression("broken"))))
    assert page.text.index("broken") < page.text.index("doubtful") < page.text.index("excused")
    assert "1 more failing test has no alibi and blocks too. 1 other failing test has an alibi" in page.unfolded
    assert "doubtful" in page.unfolded
    assert "excused" not in page.unfolded


def test_one_test_in_eight_jobs_is_one_entry():
    text = render(*(result(regression(), job=f"leg-{n}") for n in range(8)))
    assert text.count("####") == 1
    assert "breaks 1 test\n" in text
    assert "failed 40/40 here, 0/40 on the base" in text
    assert ", ".join(f"`leg-{n}`" for n in range(8)) in text


def test_fifty_tests_with_one_cause_are_one_entry():
    cascade = [regression(f"t{n}", cause="leak", culprits=("test_leak",)) for n in range(50)]
    text = render(result(*cascade[:30]), result(*cascade[20:], regression("alone"), regression("apart"), job="mac"))
    assert re.findall("#### (.*)", text) == ["`t0` and 49 more tests with the same cause", "`alone`", "`apart`"]
    assert "breaks 52 tests" in text
    assert "**Depends on:** `test_leak`" in text


def test_an_alibi_in_one_job_does_not_hide_a_regression_in_another():
    text = render(result(flake("t")), result(regression("t"), job="windows"))
    assert "breaks 1 test" in text
    assert "**Failed in:** `windows`, `linux` (flaky)" in text
    assert "failed 5/5 here, 0/5 on the base" in text
    assert "🎲" not in text


def test_a_shared_cause_does_not_fold_a_blocking_test_away():
    assert "broken" in Page(render(result(flake("excused", cause="x"), regression("broken", cause="x")))).unfolded


def test_counts_alone_and_in_order_stay_apart():
    evidence = tallies((0, 3), (0, 0)) + tallies((2, 2), (0, 2), "in-order")
    expected = "- **Run alone:** failed 0/3 here\n- **Run in suite order:** failed 2/2 here, 0/2 on the base\n"
    assert expected in render(result(regression(evidence=evidence)))


def test_claims_disabled_tests_and_list_changes():
    claims = (
        Claim(test="held", status="holds", issue="#41", runs=44),
        Claim(test="untried", status="unproven", reason="It is disabled only on rocm."),
        Claim(test="failed", status="fails", issue="https://github.com/acme/tools/issues/7", failed=9, runs=30),
    )
    changes = (ListChange(test="new", change="added"), ListChange(test="old", change="widened", platforms=("mac",)))
    page = Page(render(result(claims=claims, list_changes=changes, disabled=12)))
    assert [line for line in page.unfolded.splitlines() if line][1:] == [
        "Claimed fixes (3)",
        "❌ failed (acme/tools#7): still fails 9/30 in linux.",
        "❔ untried: unproven in linux. It is disabled only on rocm.",
        "✅ held (#41): fix holds: 44/44 in linux.",
        "Tests that this change disables (2)",
        "new is newly disabled everywhere",
        "old is now disabled on mac",
        "Alibi · 100 tests, 12 disabled · commit aaaaaaa · base ccccccc",
    ]
    assert page.links == [
        "https://redirect.github.com/acme/tools/issues/7",
        "https://redirect.github.com/acme/widgets/issues/41",
    ]


def test_problems_remedies_and_notes():
    problem = Problem(message="Coverage is below 90%.", remedy="Add tests.", excerpt="TOTAL 71%")
    doubtful = regression(origin="unknown", remedy="Pass --base-setup.")
    page = Page(
        render(result(doubtful, problems=(problem,), notes=("No base.",)), result(job="mac", problems=(problem,)))
    )
    for expected in (
        "Coverage is below 90%.",
        "TOTAL 71%",
        "Add tests.",
        "Pass --base-setup.",
        "Failed in: linux, mac",
    ):
        assert page.unfolded.count(expected) == 1
    assert "No base. (linux)" in page.text


def test_a_command_is_shown_whole_or_not_at_all():
    assert "pytest 'a[```]' -k \"x\"\n" in Page(render(result(regression(reproduce="pytest 'a[```]' -k \"x\"")))).text
    text = render(result(regression(reproduce="pytest " + "t " * 5000)))
    assert "```sh" not in text
    assert "in the job's result file" in text


@pytest.mark.parametrize("limit", [30_000, 65_000])
def test_a_flood_fits_and_keeps_its_totals(limit):
    wide = "𝕏" * 900
    findings = [
        make(f"{make.__name__}{alibi}{n}{wide}", message=wide, excerpt=f"{wide}\n" * 40, reason=wide, alibi=alibi)
        for make, alibi in ((regression, None), (flake, "flaky"), (flake, "broken-on-base"), (flake, "disabled"))
        for n in range(1100)
    ]
    extras = {
        "problems": tuple(Problem(message=f"{n}{wide}", excerpt=wide) for n in range(100)),
        "notes": tuple(f"{n}{wide}" for n in range(100)),
        "claims": tuple(Claim(test=f"{n}{wide}", status="unproven", reason=wide) for n in range(100)),
    }
    text = render(
        result(*findings, **extras), *(result(job=f"{n}{wide}", complete=False) for n in range(255)), limit=limit
    )
    assert limit * 0.7 < len(text.encode()) <= limit
    page = Page(text)
    assert page.open == []
    for total in (
        "breaks 1,100 tests",
        "3,300 other failing tests",
        "Flaky (1,100 tests)",
        "Notes (100)",
        "Jobs (256)",
    ):
        assert total in page.unfolded
    introduced = text.split("\n### ")[1]
    shown = len(re.findall("^(?:####|-) `regression", introduced, re.MULTILINE))
    assert f"and {1100 - shown:,} more." in introduced


def test_prose_stays_readable():
    sentence = "It fails after `a b` (see test_x), 9/20 times: pass --base-setup, or call f()."
    assert prose(sentence) == "It fails after `a b` (see `test_x`), 9/20 times: pass `--base-setup`, or call `f()`."


HOSTILE = [
    *("@victim", "#666", "GH-666", "o/r#666", "www.evil.test", "https://evil.test", "x@evil.test", ":evil:", "$evil$"),
    *("<img src=x>", "</details>", "<!--", "-->", "[a](b)", "![a](b)", "&#64;victim", "**", "_", "~~", "|", "\\", "# "),
    *("`", "``", "```", "~~~", "\n", "\r", "\n\n", "\t", " ", "    ", "- ", "1. ", "1)", "> ", "===", "---", "(", ")"),
    *("'", '"', ".", "!", ":", "a", "\x00", "\x1b[2J", "\u202e", "\u2028", "\xa0", "\ud800"),
]
hostile = st.lists(st.sampled_from(HOSTILE), max_size=8).map("".join)
OUR_TAGS = {"h2", "h3", "h4", "p", "ul", "li", "strong", "code", "pre", "details", "summary", "sub"}


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(hostile, hostile)
def test_untrusted_text_only_shows(text, other):
    names = ("test", "message", "excerpt", "reason", "remedy", "reproduce", "file")
    finding = replace(regression(cause="x"), culprits=(text,), issue=f"x{text}", **dict.fromkeys(names, text))
    findings = (finding, replace(finding, test=other), replace(finding, test=f"f{text}", blocking=False, alibi=text))
    extras = {
        "commit": text,
        "problems": (Problem(message=text, remedy=other, excerpt=text),),
        "notes": (text, other),
        "claims": (Claim(test=text, status="unproven", reason=other, issue=f"x{other}"),),
        "list_changes": (ListChange(test=text, change="added", platforms=(text, other)),),
    }
    page = Page(render(result(*findings, job=text, **extras), result(job=other)))
    assert page.tags <= OUR_TAGS
    assert page.links == page.open == []
    assert not re.search("@|#|GH-6|www\\.|:evil:|\\$|[\0\x1b\u202e]", page.outside_code)
    assert page.unfolded.rstrip().endswith("base ccccccc")
