"""Untrusted text as Markdown that only shows: no markup, link, mention or issue reference comes of it.

GitHub finds mentions and references after it has parsed the Markdown, so a backslash does not stop them. Code does.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import quote

from ci_alibi.render.links import Links
from ci_alibi.render.text import one_line, printable

_PIECE = re.compile(
    r"""(?P<open>[("']*)(?:`(?P<code>[^`]+)`(?=[.,;:!?)"']*(?:\s|$))|(?P<word>\S+?))(?P<close>[.,;:!?)"']*)(?=\s|$)"""
)
_PLAIN = re.compile(r"(?!.*(?:www\.|gh-\d))[^\W_](?:[^\W_]|[-.,'’%/])*|[–—…]", re.IGNORECASE)
_LIST_ITEM = re.compile(r"^(\d+)(?=[.)])")


def code(text: str, length: int = 300) -> str:
    content = one_line(text, length) or " "
    ticks = _more_ticks_than(content, 1)
    padding = " " if "`" in content else ""
    return f"{ticks}{padding}{content}{padding}{ticks}"


def block(text: str, language: str = "text") -> str:
    content = printable(text)
    fence = _more_ticks_than(content, 3)
    return f"{fence}{language}\n{content}\n{fence}"


def prose(text: str, length: int = 700) -> str:
    """A sentence that may quote untrusted text. Backticks keep their meaning, and any odd word becomes code."""
    return _LIST_ITEM.sub(r"\1\\", _PIECE.sub(_piece, one_line(text, length)))


def link(label: str, url: str | None) -> str:
    """`label` is Markdown already."""
    return f"[{label}]({quote(url, safe=':/#%?=&')})" if url else label


def issue_link(reference: str | None, links: Links) -> str:
    if not reference:
        return ""
    name, url = links.issue(reference)
    return link(code(name), url)


def labelled(facts: Iterable[tuple[str, str]]) -> str:
    """A list of the facts that are not empty. Both halves are Markdown already."""
    return "\n".join(f"- **{label}:** {fact}" for label, fact in facts if fact)


def _piece(match: re.Match[str]) -> str:
    if match["word"] and _PLAIN.fullmatch(match["word"]):
        return match[0]
    inner, close = match["code"] or match["word"], match["close"]
    if inner.endswith("(") and close.startswith(")"):
        inner, close = inner + ")", close[1:]
    return f"{match['open']}{code(inner, len(inner))}{close}"


def _more_ticks_than(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
