"""Starts the probe. Python imports this module at start-up because Alibi puts its folder on PYTHONPATH.

Any interpreter that the user's command starts will run it, so it must parse in all of them.
"""

import os
import sys


def _start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    if sys.hexversion >= 0x03090000:
        import alibi_probe

        alibi_probe.start()
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]

    # This module hides the environment's own sitecustomize, if there is one.
    this = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError:
        sys.modules["sitecustomize"] = this


_start()
