"""Results to render, and a reader's view of the Markdown that comes of them."""

from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options

from ci_alibi.model.result import FORMAT, Counts, Finding, Result, Tally

HEAD, NEWER, BASE = "a" * 40, "b" * 40, "c" * 40


def regression(test="tests/test_cart.py::test_total", **changes):
    fields = {
        "blocking": True,
        "kind": "consistent",
        "origin": "introduced",
        "message": "assert 9 == 10",
        "excerpt": ">   assert total(cart) == 10\nE   assert 9 == 10",
        "reason": "It fails here and passes on the base.",
        "evidence": tallies(here=(5, 5), base=(0, 5)),
        "file": "tests/test_cart.py",
        "line": 12,
        "reproduce": f"pytest {test}",
    }
    return Finding(test=test, **fields | changes)


def flake(test="tests/test_net.py::test_retry", **changes):
    fields = {
        "blocking": False,
        "kind": "flaky",
        "origin": "preexisting",
        "alibi": "flaky",
        "message": "TimeoutError",
        "reason": "It fails as often on the base.",
        "evidence": tallies(here=(3, 20), base=(4, 20)),
    }
    return Finding(test=test, **fields | changes)


def tallies(here, base, setting="alone"):
    sides = {"head": here, "base": base}
    return tuple(Tally(side=side, setting=setting, failed=failed, runs=runs) for side, (failed, runs) in sides.items())


def result(*findings, job="linux", **changes):
    fields = {
        "commit": HEAD,
        "base": BASE,
        "blocking": any(finding.blocking for finding in findings),
        "counts": Counts(tests=100 + len(findings), failed=len(findings)),
    }
    return Result(format=FORMAT, job=job, findings=findings, **fields | changes)


class Page(HTMLParser):
    """Markdown as GitHub's own parser renders it."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.links, self.open = set(), [], []
        self.text = self.unfolded = self.outside_code = ""
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.open.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data
        self.unfolded += data if "details" not in self.open or self.open[-1] == "summary" else ""
        self.outside_code += data if "code" not in self.open else " "
