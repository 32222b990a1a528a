"""Untrusted text as Markdown that only shows: no markup, link, mention or issue reference comes of it.

GitHub finds mentions and references after it has parsed the Markdown, so a backslash does not stop them. Code does.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from ci_alibi.render.links import Links
from ci_alibi.render.text import one_line, printable

_SPAN = re.compile(r"(?<!`)(?P<ticks>`+)(?!`)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)")
_WORD = re.compile(rf"(?:{_SPAN.pattern}|\S)+")
_PLAIN = re.compile(r"(?!.*(?:www\.|gh-\d))[^\W_](?:[^\W_]|[-.,'’%/])*|[–—…]", re.IGNORECASE)
_OPERATOR = re.compile(r"[=!<>]=|[<>]")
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
    """A sentence that may quote untrusted text. Backticks keep their meaning, and any odd phrase becomes code."""
    line = one_line(text, length)
    if line.endswith("…") and "`" in _SPAN.sub("", line):
        line += "`"  # The cut fell inside code.
    words = [match[0] for match in _WORD.finditer(line)]
    return _LIST_ITEM.sub(r"\1\\", " ".join(map(_shown, _phrases(words))))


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


def _phrases(words: Sequence[str]) -> Iterator[str]:
    """The words, with those that make up one expression, such as `add(2, 3) == 5`, kept together."""
    phrase = ""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        phrase = f"{phrase} {word}".lstrip()
        _, inner, close = _unwrapped(phrase)
        if _is_plain(inner) or _SPAN.search(phrase) or _SPAN.search(following):
            goes_on = False
        else:
            goes_on = _is_open(inner) or not (close or (_is_plain(_unwrapped(following)[1]) and inner[-1] not in "=<>"))
        if not (following and (goes_on or (_OPERATOR.fullmatch(following) and not close and "`" not in phrase))):
            yield phrase
            phrase = ""


def _unwrapped(phrase: str) -> tuple[str, str, str]:
    """The phrase between the sentence's own punctuation. A bracket or a quote that it opens, it closes too."""
    rest = phrase.lstrip("(\"'")
    inner = rest.rstrip(".,;:!?)\"'")
    if inner.endswith(("`'s", "`’s")):
        inner = inner[:-2]
    closed = (rest[:end] for end in range(len(inner), len(rest) + 1) if not _is_open(rest[:end]))
    if not (_is_plain(inner) or _SPAN.fullmatch(inner)):
        inner = next(closed, inner)
    return phrase[: len(phrase) - len(rest)], inner, rest[len(inner) :]


def _is_plain(text: str) -> bool:
    return not text or bool(_PLAIN.fullmatch(text))


def _is_open(text: str) -> bool:
    in_quotes = len(re.findall(r"(?<!\w)'|'(?!\w)", text)) % 2 or text.count('"') % 2
    return bool(in_quotes) or any(text.count(start) > text.count(end) for start, end in ("()", "[]", "{}"))


def _shown(phrase: str) -> str:
    start, inner, close = _unwrapped(phrase)
    if _is_plain(inner):
        return phrase
    bare = _SPAN.sub(r"\g<code>", inner).strip()
    return f"{start}{code(bare, len(bare))}{close}"


def _more_ticks_than(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
