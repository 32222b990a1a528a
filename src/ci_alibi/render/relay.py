"""Passes the tests' output on to the Actions runner, which may obey nothing in it but `::add-mask::`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

from ci_alibi.system import masking

_LONGEST_LINE = 2**24


@contextmanager
def commands_stopped() -> Iterator[None]:
    """All that this process and its children print inside the block goes through one pipe, to standard output.

    With two streams, a line of the other could reach the runner in the moment when it obeys.
    """
    token = os.urandom(16).hex().encode()
    sys.stdout.flush()
    sys.stderr.flush()
    output, errors, (reader, writer) = os.dup(1), os.dup(2), os.pipe()
    relay = Thread(target=_relay, args=(reader, output, token), daemon=True)
    relay.start()
    os.dup2(writer, 1)
    os.dup2(writer, 2)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(output, 1)
        os.dup2(errors, 2)
        # A stray child may hold the pipe open, so the token marks its end. The output may have ended within a line.
        os.write(writer, b"\n" + token + b"\n")
        relay.join()
        for descriptor in (reader, writer, output, errors):
            os.close(descriptor)


def _relay(reader: int, output: int, token: bytes) -> None:
    stop, resume = b"::stop-commands::" + token + b"\n", b"::" + token + b"::\n"
    _write(output, stop)
    for line in _lines(reader):
        if line.rstrip() == token:
            break
        if found := masking.ADD_MASK.search(line):
            masking.learn_from_output(line)
            line = resume + b"::add-mask::" + found[1] + b"\n" + stop
        _write(output, line)
    _write(output, resume)


def _lines(reader: int) -> Iterator[bytes]:
    """As the runner splits them, also at a carriage return. Each has its end."""
    rest = b""
    while chunk := os.read(reader, 2**16):
        lines = (rest + chunk).splitlines(keepends=True)
        rest = b"" if lines[-1].endswith((b"\n", b"\r")) else lines.pop()
        yield from lines
        if len(rest) > _LONGEST_LINE:
            yield rest + b"\n"
            rest = b""


def _write(output: int, data: bytes) -> None:
    with suppress(OSError):  # If nobody reads the log, the tests must not wait for them.
        while data:
            data = data[os.write(output, data) :]
