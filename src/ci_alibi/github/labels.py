"""Who labelled an issue, and who changed it since. Only GraphQL tells who edited a description."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Generic, TypeVar

import msgspec
from github import Github

from ci_alibi.github.client import GitHubUnavailable, translate_faults

T = TypeVar("T")

BOT = "github-actions[bot]"
_BATCH = 50
_MOST_EDITS = 100
_QUERY = """
query($ids: [ID!]!) {
  nodes(ids: $ids) {
    ... on Issue {
      number title body lastEditedAt
      userContentEdits(first: 100) { nodes { editedAt editor { __typename login } } }
      timelineItems(last: 100, itemTypes: [LABELED_EVENT, UNLABELED_EVENT, RENAMED_TITLE_EVENT, REOPENED_EVENT]) {
        nodes {
          __typename
          ... on LabeledEvent { createdAt actor { __typename login } label { name } }
          ... on UnlabeledEvent { createdAt actor { __typename login } label { name } }
          ... on RenamedTitleEvent { createdAt actor { __typename login } }
          ... on ReopenedEvent { createdAt actor { __typename login } }
        }
      }
    }
  }
}
"""


class Label(msgspec.Struct, frozen=True):
    name: str = ""


class _Actor(msgspec.Struct, rename={"kind": "__typename"}):
    kind: str
    login: str


def _login(actor: _Actor | None) -> str:
    """As REST spells it. GraphQL leaves `[bot]` out, so an app or an imported account could pass for a person."""
    return {"User": actor.login, "Bot": f"{actor.login}[bot]"}.get(actor.kind, "") if actor else ""


class _Event(msgspec.Struct, rename={"kind": "__typename", "at": "createdAt"}):
    kind: str
    at: datetime
    actor: _Actor | None
    label: Label = Label()


class _Edit(msgspec.Struct, rename={"at": "editedAt"}):
    at: datetime
    editor: _Actor | None


class _Nodes(msgspec.Struct, Generic[T]):
    nodes: list[T]


class Changes(msgspec.Struct, rename="camel"):
    """An issue's text, and what led to it, as of one moment."""

    number: int
    title: str
    body: str
    last_edited_at: datetime | None
    user_content_edits: _Nodes[_Edit] | None
    timeline_items: _Nodes[_Event]

    def people(self, label: str) -> set[str]:
        """Those whose access decides."""
        applied = self._applied(label)
        return {_login(applied.actor), *(login for login, _ in self._since(applied.at))} - {BOT} if applied else set()

    def doubt(self, label: str, writers: Collection[str]) -> str:
        """Why the label does not stand for the present text, or nothing.

        No bot's label counts: a workflow or an app may label whatever an issue's author asks it to.
        """
        applied = self._applied(label)
        if not applied or _login(applied.actor) not in writers:
            return f"its label `{label}` was not applied by a person with write access"
        deed = next((deed for login, deed in self._since(applied.at) if login not in writers), None)
        return f"someone without write access {deed} after it was labelled" if deed else ""

    def _applied(self, label: str) -> _Event | None:
        events = [event for event in self.timeline_items.nodes if event.label.name.lower() == label]
        return events[-1] if events and events[-1].kind == "LabeledEvent" else None

    def _since(self, moment: datetime) -> Iterator[tuple[str, str]]:
        """Who did what, but for upkeep's edits and reopenings. Times are whole seconds, so a tie counts."""
        for event in self.timeline_items.nodes:
            if event.at >= moment and event.kind == "RenamedTitleEvent":
                yield _login(event.actor), "changed its title"
            elif event.at >= moment and event.kind == "ReopenedEvent" and _login(event.actor) != BOT:
                yield _login(event.actor), "reopened it"
        edits = self.user_content_edits.nodes if self.user_content_edits else []
        editors = [_login(edit.editor) for edit in edits if edit.at >= moment]
        yield from ((login, "edited its description") for login in editors if login != BOT)
        if self.last_edited_at and self.last_edited_at >= moment and (not editors or len(edits) >= _MOST_EDITS):
            yield "", "may have edited its description"


def fetch_changes(github: Github, node_ids: Sequence[str]) -> Iterator[Changes]:
    """Raises `GitHubUnavailable`."""
    for start in range(0, len(node_ids), _BATCH):
        batch = node_ids[start : start + _BATCH]
        try:
            yield from _fetch(github, batch)
        except GitHubUnavailable as fault:
            if not fault.transient:
                raise
            yield from _fetch(github, batch)  # The connection repeats no POST, and this one only reads.


def _fetch(github: Github, node_ids: Sequence[str]) -> list[Changes]:
    with translate_faults("check who labelled and edited the issues", permission="issues: read"):
        reply = github.requester.graphql_query(_QUERY, {"ids": node_ids})[1]
        return msgspec.convert(reply["data"], _Nodes[Changes]).nodes
