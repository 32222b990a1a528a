"""The errors that end a command with exit status 2."""

import errno
import os

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
MAKE_ROOM = "Free some space there, or set TMPDIR to a folder that has some."


class AlibiError(Exception):
    """Alibi could not do its job. The message names the input, the cause and the remedy."""


def describe(error: Exception) -> str:
    """Any other error is the machine's or a fault of ours. It gets one line, which says enough to report it."""
    if isinstance(error, AlibiError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        where = f": {error.filename2 or error.filename}" if error.filename else ""
        return f"Alibi could not do its job. {error.strerror}{where}. {MAKE_ROOM * (error.errno in NO_ROOM)}".strip()
    from traceback import extract_tb

    frames = [frame for frame in extract_tb(error.__traceback__) if "ci_alibi" in frame.filename][
        1:
    ]  # Not the catcher.
    place = "".join(f" (at {os.path.basename(frame.filename)}:{frame.lineno})" for frame in frames[-1:])
    return f"Alibi could not do its job. {type(error).__name__}: {' '.join(str(error).split())}{place}"
