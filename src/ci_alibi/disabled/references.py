"""The ways to point at an issue: `#41`, `GH-41`, `owner/repo#41` and its address."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from ci_alibi.disabled.entry import Entry

REFERENCE = re.compile(
    r"(?:https?://[^\s/]+/(?P<linked>[\w.-]+/[\w.-]+)/(?:issues|pull)/|(?P<named>[\w.-]+/[\w.-]+)#|#|GH-)"
    r"(?P<number>[0-9]{1,12})\b(?(linked)/?(?:[?#][\w=&#-]*)?)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Reference:
    repository: str | None
    """In lower case. None for a bare number."""
    number: int

    @classmethod
    def of_match(cls, match: re.Match[str]) -> Reference:
        repository = match["linked"] or match["named"]
        return cls(repository.lower() if repository else None, int(match["number"]))

    @classmethod
    def of_entry(cls, entry: Entry) -> Reference | None:
        match = REFERENCE.fullmatch(entry.url or entry.issue or "")
        return cls.of_match(match) if match else None


@dataclass(frozen=True)
class Home:
    """The repository under test. Outside GitHub Actions its name is usually unknown."""

    repository: str | None = None
    server_url: str = "https://github.com"

    def owns(self, reference: Reference) -> bool:
        """Whether the issue is this repository's. With no name to compare it counts as ours, which excuses less."""
        return self.repository is None or reference.repository in (None, self.repository.lower())

    def is_among(self, issue: Reference, claims: Collection[Reference]) -> bool:
        if issue in claims:
            return True
        if not self.owns(issue):
            return False
        names = (None, self.repository and self.repository.lower())
        return any(Reference(name, issue.number) in claims for name in names)

    def link(self, text: str) -> tuple[str, str | None] | None:
        """An `issue:` value as `Entry.issue` and `Entry.url`, or None if it points at nothing."""
        if re.fullmatch(r"https?://\S+", text):
            return text, text
        match = REFERENCE.fullmatch(f"#{text}" if text.isdigit() else text)
        if match is None:
            return None
        repository, number = match["named"] or self.repository, int(match["number"])
        url = f"{self.server_url}/{repository}/issues/{number}" if repository else None
        return (url if url and match["named"] else f"#{number}"), url
