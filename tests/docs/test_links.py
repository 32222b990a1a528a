"""Every relative link in the manual leads to a file that exists, and to a heading that it has."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    for block in parse(page):
        for token in [block, *(block.children or ())]:
            if token.type.startswith("html_"):
                yield from re.findall(r'\b(?:href|src)="([^"]*)"', token.content)
            elif target := token.attrGet("href") or token.attrGet("src"):
                yield target


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    tokens, seen = parse(page), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(part.content for part in tokens[index + 1].children)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def resolves(page, link):
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if url.fragment and target.suffix == ".md":
        return target.is_file() and unquote(url.fragment) in anchors(target)
    return target.exists()


def broken_links(page):
    return [link for link in links(page) if not resolves(page, link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Use `--base`, twice\n# Use `--base`, twice\n"
        "[a](#use---base-twice) [b](page.md#use---base-twice-1) [c](https://example.com/#x) `[d](code.md)`\n"
        '[e](gone.md) [f](#comment) ![g](gone.png) <img src="lost.png">\n'
        "```sh\n# comment\n```\n",
        encoding="utf-8",
    )
    assert broken_links(page) == ["gone.md", "#comment", "gone.png", "lost.png"]
