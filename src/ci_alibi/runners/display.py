"""Makes a run's text fit to show: no secrets, and no paths of a throwaway checkout."""

from __future__ import annotations

import os

from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.system.masking import mask


class Display:
    def __init__(self, site: CheckoutPaths) -> None:
        self._site = site
        self._roots = [os.path.normcase(os.path.join(root, "")) for root in (site.root, site.home)]

    def locate(self, file: str) -> str | None:
        """The file's path from the top of the repository, if it is one of the project's own."""
        path = os.path.abspath(file)
        for root in self._roots:
            if os.path.normcase(path).startswith(root) and "site-packages" not in path.split(os.sep):
                return path[len(root) :].replace(os.sep, "/")
        return None

    def tidy(self, text: str) -> str:
        for root in (self._site.root, self._site.home):
            text = text.replace(f"{root}{os.sep}", "")
        return mask(text).encode("utf-8", "backslashreplace").decode("utf-8")
