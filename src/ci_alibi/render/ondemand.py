"""The comment's part on reruns on demand: how to ask for them, and what came of them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ci_alibi.model.commit import PassCount
from ci_alibi.render.digest import Digest
from ci_alibi.render.layout import Item, fold
from ci_alibi.render.links import Links
from ci_alibi.render.markup import block, code, link
from ci_alibi.render.text import some

_FILE = re.compile(r"\w[\w.-]{0,99}\.ya?ml", re.ASCII)


def invitation(digest: Digest, links: Links) -> Iterator[str]:
    files = {job.run.dispatch for job in digest.jobs if job.result.findings}
    lines = [
        f"gh workflow run {file} --repo {links.gh_repository} -f pr={links.pull_number} -f times=20"
        for file in sorted(filter(_FILE.fullmatch, files))[:3]
    ]
    if lines and links.pull_number:
        how = (
            "This runs each test that failed alone, where it failed, and adds the counts here. "
            "Choose others with `-f tests=` and `-f platforms=`."
        )
        yield fold("🔁 Rerun on demand", f"{block(chr(10).join(lines), 'sh')}\n\n{how}")


def items(counts: Sequence[PassCount]) -> list[Item]:
    by_test: dict[str, list[PassCount]] = {}
    for one in sorted(counts, key=lambda one: (one.test, one.job)):
        by_test.setdefault(one.test, []).append(one)
    return [Item(f"{code(test)}: {some(list(map(_outcome, each)), 12)}") for test, each in by_test.items()]


def _outcome(one: PassCount) -> str:
    job = link(code(one.job, 80), one.url)
    return f"passed **{one.passed}/{one.runs}** on {job}" if one.runs else f"did not run on {job}"
