"""How every step ends when Alibi itself fails. It needs only the standard library, to report a broken install too."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress

from ci_alibi.cli import write_utf8
from ci_alibi.errors import AlibiError
from ci_alibi.render.text import one_line
from ci_alibi.render.workflow import annotation


def guarded(work: Callable[[], int]) -> int:
    """The work's exit status, or one line with the cause and a status that fails the step."""
    write_utf8()
    try:
        return work()
    except AlibiError as error:
        message, status = str(error), 2
    except KeyboardInterrupt:
        message, status = "Alibi was interrupted.", 130
    except Exception as error:
        message, status = f"Alibi could not do its job: {one_line(f'{type(error).__name__}: {error}', 1000)}", 2
    with suppress(OSError):
        print(annotation("error", message, title="Alibi"))
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Nobody reads it. Python would try again as it exits, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
