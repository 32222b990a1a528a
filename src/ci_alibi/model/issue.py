"""An issue, and the changes made to it, in the shape in which GitHub tells of them."""

from __future__ import annotations

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")

ACTIONS_BOT = "github-actions[bot]"
MOST_EDITS = 100
"""No more of an issue's edits are fetched."""


class User(Struct):
    login: str


class Label(Struct, frozen=True):
    name: str = ""


class GitHubIssue(Struct):
    number: int
    node_id: str
    title: str
    html_url: str
    state: str
    created_at: str
    updated_at: str
    closed_at: str | None = None
    state_reason: str | None = None
    user: User | None = None
    body: str | None = None
    labels: list[Label] = []
    pull_request: object = None

    @property
    def author(self) -> str:
        return self.user.login if self.user else ""

    def has_label(self, name: str) -> bool:
        return any(label.name.lower() == name for label in self.labels)


class Actor(Struct, rename={"kind": "__typename"}):
    kind: str
    login: str


def login_of(actor: Actor | None) -> str:
    """The login as REST spells it. GraphQL leaves `[bot]` out, so an app or an import could pass for a person."""
    return {"User": actor.login, "Bot": f"{actor.login}[bot]"}.get(actor.kind, "") if actor else ""


class Event(Struct, rename={"kind": "__typename", "at": "createdAt"}):
    kind: str
    at: datetime
    actor: Actor | None
    label: Label = Label()


class Edit(Struct, rename={"at": "editedAt"}):
    at: datetime
    editor: Actor | None


class Nodes(Struct, Generic[T]):
    nodes: list[T]


class Timeline(Struct, rename="camel"):
    """An issue's text, and the labels, edits and reopenings that led to it, as of one moment."""

    number: int
    title: str
    body: str
    last_edited_at: datetime | None
    user_content_edits: Nodes[Edit] | None
    timeline_items: Nodes[Event]
