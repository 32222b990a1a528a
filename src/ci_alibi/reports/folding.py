"""Folds each stretch of bare passes in one class into one element, as building an element for each is most of a read.

The parser still sees every name, and decides whether the stretch is markup at all.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

TAG = "alibi-passes"
SEPARATOR = "<"
"""No folded name holds it: it would have been written as a reference, and such a name is not folded."""

_NAME = rb' name="[^"&<]+"'
_END = rb' time="[^"&<]*"\s*(?:/>|>\s*</testcase>)\s*'
_STRETCHES = [
    re.compile(rb"<testcase%s%s(?:<testcase%s%s)++" % (order % rb'([^"<]*)', _END, order % rb"\1", _END))
    for order in (b' classname="%s"' + _NAME, _NAME + b' classname="%s"')
]


def folded(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """What a CDATA section quotes is text, and is left as it is."""
    quoting, tail = False, b""
    for chunk in chunks:
        seen = tail + chunk
        opened, closed = seen.rfind(b"<![CDATA["), seen.rfind(b"]]>")
        tail = seen[-8:]
        for stretch in () if quoting or opened >= 0 else _STRETCHES:
            chunk = stretch.sub(_fold, chunk)
        quoting = opened > closed or (quoting and closed < 0)
        yield chunk


def _fold(stretch: re.Match[bytes]) -> bytes:
    """The line breaks stay, so that an error's line is the file's."""
    text = stretch[0]
    parts = text.split(b'"')
    names = b"&lt;".join(parts[3 if parts[0].endswith(b"classname=") else 1 :: 6])
    breaks = b"\n" * (text.count(b"\n") - names.count(b"\n"))
    return b'<%s classname="%s" names="%s"/>%s' % (TAG.encode(), stretch[1], names, breaks)
