"""Makes a run's text fit for a pull request's comment, which GitHub does not mask as it does a log."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from ci_alibi.frameworks.interface import Site

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY", re.IGNORECASE)
_SECRET_OPTION = re.compile(r"(--[\w-]*(?:token|secret|password|api-key)[= ])\S+|(://[^/\s:@]+:)[^/\s@]+(?=@)")
_SHORTEST_SECRET = 8


class Display:
    def __init__(self, site: Site, env: Mapping[str, str]) -> None:
        self._site = site
        self._roots = [os.path.normcase(os.path.join(root, "")) for root in (site.root, site.home)]
        secrets = [value for name, value in env.items() if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET]
        self._secrets = sorted(secrets, key=len, reverse=True)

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
        return self.without_secrets(text).encode("utf-8", "backslashreplace").decode("utf-8")

    def without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return _SECRET_OPTION.sub(lambda found: f"{found[1] or found[2]}***", text)
