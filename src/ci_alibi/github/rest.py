"""Typed requests about one repository. PyGithub's objects would fetch again for each field that a list leaves out."""

from __future__ import annotations

from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import msgspec
import requests

from ci_alibi.github.client import REQUEST_SECONDS, connect
from ci_alibi.github.context import Context

T = TypeVar("T")


class Rest:
    """Call its methods inside `translate_faults`. A path that does not begin with a slash is the repository's."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._requester = connect(context).requester
        self.clock = 0
        """GitHub's time at its last reply. Runners' own clocks differ."""

    def get(self, path: str, kind: type[T], **parameters: str | int) -> T:
        return msgspec.convert(self._get(path, parameters)[1], kind)

    def each(self, path: str, key: str | None, kind: type[T], pages: int = 30, **parameters: str | int) -> Iterator[T]:
        """The items of a list, which the reply holds under `key`."""
        for page in range(1, pages + 1):
            headers, reply = self._get(path, parameters | {"per_page": 100, "page": page})
            yield from (msgspec.convert(item, kind) for item in (reply[key] if key else reply))
            if 'rel="next"' not in headers.get("link", ""):
                return

    def post(self, path: str) -> None:
        self._requester.requestJsonAndCheck("POST", self._address(path), input={})

    def download(self, path: str) -> Iterator[bytes]:
        """GitHub redirects to a storage host, which must not get the token."""
        headers, _ = self._requester.requestBlobAndCheck("GET", self._address(path))
        with requests.get(headers["location"], stream=True, timeout=REQUEST_SECONDS) as reply:
            reply.raise_for_status()
            yield from reply.iter_content(2**16)

    def _get(self, path: str, parameters: dict[str, str | int]) -> tuple[dict[str, Any], Any]:
        headers, reply = self._requester.requestJsonAndCheck("GET", self._address(path), parameters=parameters)
        self.clock = int(parsedate_to_datetime(headers["date"]).timestamp())
        return headers, reply

    def _address(self, path: str) -> str:
        return path if path.startswith("/") else f"/repos/{self.context.repository}/{path}"
