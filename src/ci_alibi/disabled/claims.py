"""Finds the issues that a text says it fixes, as a person would read it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser

from ci_alibi.disabled.references import REFERENCE, Reference

_KEYWORD = re.compile(r"(?<![^\W_])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?![^\W_])", re.IGNORECASE)
_BEFORE_FIRST = re.compile(r"[\s:]*(?:issues?[\s:]*)?", re.IGNORECASE)
_BETWEEN = re.compile(r"(?:[ \t\n\xa0,;&+]|and\b)*", re.IGNORECASE)
_CODE = "\0"
_PARAGRAPH = "\f"  # may follow a keyword, as under a heading, but ends a list of references


def claims_in_body(body: str) -> set[Reference]:
    return _claims([body], indented_code=True)


def claims_in_commits(messages: Iterable[str]) -> set[Reference]:
    """The issues that commit messages say they fix. Git indents what it squashes, so an indent is not code here."""
    return _claims(messages, indented_code=False)


def _claims(texts: Iterable[str], *, indented_code: bool) -> set[Reference]:
    candidates = [text for text in texts if _KEYWORD.search(text)]
    if not candidates:
        return set()
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark").disable([] if indented_code else ["code"])
    return {reference for text in candidates for reference in _after_keywords(_prose(markdown.render(text)))}


def _after_keywords(prose: str) -> Iterator[Reference]:
    for keyword in _KEYWORD.finditer(prose):
        gap = _BEFORE_FIRST.match(prose, keyword.end())
        while gap and (match := REFERENCE.match(prose, gap.end())):
            yield Reference.of_match(match)
            gap = _BETWEEN.match(prose, match.end())


def _prose(html: str) -> str:
    reader = _Prose()
    reader.feed(html)  # not closed: a comment left open hides the rest, as it does on GitHub
    return "".join(reader.parts)


class _Prose(HTMLParser):
    """The text that a reader sees, less the code. A link to an issue reads as its address."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden_by: list[str] = []
        self._previous_tag = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        target = dict(attrs).get("href") or ""
        if tag in ("code", "pre"):
            self._hidden_by.append(tag)
            self.parts.append(_CODE)
        elif tag == "a" and not self._hidden_by and REFERENCE.fullmatch(target):
            self._hidden_by.append(tag)
            self.parts.append(target)
        elif tag == "p" and self._previous_tag != "li":
            self.parts.append(_PARAGRAPH)
        elif tag in ("br", "li", "td"):
            self.parts.append("\n")
        self._previous_tag = tag

    def handle_endtag(self, tag: str) -> None:
        if tag in self._hidden_by:
            del self._hidden_by[self._hidden_by.index(tag) :]
        elif tag in ("p", "li"):  # an inline <code> that was never closed ends with its paragraph
            self._hidden_by.clear()

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self.parts.append(data)
