"""Streams an XML file into a tree, without the characters that XML forbids."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser
from xml.parsers import expat

_CHUNK = 64 * 1024
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_DECLARATION = re.compile(rb"\A<\?xml\s[^>]*>")
_COLOUR = re.compile(rb"(?:\x1b|&#0*27;|&#x0*1[bB];)\[[0-9;:?]*[A-Za-z]")
_REFERENCE = re.compile(rb"&#(?:x([0-9a-fA-F]{1,6})|([0-9]{1,7}));")
_UNFINISHED = re.compile(rb"(?:(?:\x1b|&#0*27;|&#x0*1[bB];)(?:\[[0-9;:?]*)?|&(?:#\w*)?)\Z")


class EntityDeclared(Exception):
    """The file declares an entity, which no test runner does and which can expand without bound."""


class _RootFound(Exception):
    pass


def root_tag(path: Path) -> str:
    """The root's name as `namespace}name` or `name`. Reads no further, so no entity is ever expanded."""

    def found(name: str, _attributes: object) -> None:
        raise _RootFound(name)

    def refuse(*_declaration: object) -> None:
        raise EntityDeclared

    parser = expat.ParserCreate(namespace_separator="}")
    parser.StartElementHandler = found
    parser.EntityDeclHandler = refuse
    try:
        for chunk in clean_chunks(path):
            parser.Parse(chunk)
        parser.Parse(b"", True)
    except _RootFound as root:
        return str(root)
    raise AssertionError("expat accepted a document with no root")


def growing_tree(chunks: Iterable[bytes]) -> Iterator[tuple[Element, bool]]:
    """The root after each chunk, and whether it is whole. The caller takes out of it what it has dealt with.

    `iterparse` would cost two events and their generator steps for every element.
    """
    builder = TreeBuilder()
    top = newest = builder.start("", {})
    parser = XMLParser(target=builder)
    unfed = bytearray()
    wanted = 0
    for chunk in chunks:
        unfed += chunk
        if len(unfed) < wanted:
            continue
        parser.feed(bytes(unfed))
        # Before 2.6, expat rereads an unfinished tag at each feed. Doubling keeps a huge attribute linear.
        before, newest = newest, top
        while len(newest):
            newest = newest[-1]
        wanted = 2 * len(unfed) if newest is before else 0
        unfed.clear()
        if len(top):
            yield top[0], False
    parser.feed(bytes(unfed))
    parser.close()
    yield top[0], True


def clean_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        chunks: Iterator[bytes] = iter(lambda: file.read(_CHUNK), b"")
        if is_utf16 := file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            chunks = map(str.encode, codecs.iterdecode(chunks, "utf-16", "ignore"))
        data = next(chunks, b"").lstrip()
        if is_utf16:  # PowerShell's `>` recodes a report, and leaves its declaration as it was.
            data = _DECLARATION.sub(b"", data)
        for more in chunks:
            unfinished = _UNFINISHED.search(data, max(0, len(data) - 48))
            cut = unfinished.start() if unfinished else len(data)
            yield _clean(data[:cut])
            data = data[cut:] + more
        yield _clean(data)


def _clean(data: bytes) -> bytes:
    if b"\x1b" in data or (b"#" in data and b"&#" in data):
        data = _REFERENCE.sub(_if_allowed, _COLOUR.sub(b"", data))
    return data.translate(None, _CONTROLS)


def _if_allowed(reference: re.Match[bytes]) -> bytes:
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    allowed = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE or 0x10000 <= code < 0x110000
    return reference[0] if allowed else b""
