"""Reads a YAML list of disabled tests. It works on nodes, which know their line and keep what was typed."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from datetime import date, datetime
from difflib import get_close_matches
from typing import Literal

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.names import tidy_name
from ci_alibi.disabled.platforms import parse_platforms
from ci_alibi.disabled.references import Home
from ci_alibi.system.errors import AlibiError

KEYS = ("test", "issue", "platforms", "reason", "until")
_SHAPE = "Start each entry like `- test: tests/test_a.py::test_x`."
_SYNTAX = "Indent with spaces, line up each entry's keys, and quote a value that starts with * or holds ': '."


def parse_yaml_list(text: str, name: str, home: Home, origin: Literal["file", "list"] = "file") -> tuple[Entry, ...]:
    return _Document(text, name, home, origin).entries()


@dataclass(frozen=True)
class _Document:
    text: str
    name: str
    home: Home
    origin: Literal["file", "list"]

    def entries(self) -> tuple[Entry, ...]:
        root = self._compose()
        if root is None or _is_null(root):
            return ()
        if not isinstance(root, SequenceNode):
            raise self._error(root, f"the file is not a list. {_SHAPE}")
        return tuple(self._entry(node) for node in root.value if not _is_null(node))

    def _compose(self) -> Node | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                root: Node | None = YAML(typ="safe", pure=True).compose(self.text)
        except MarkedYAMLError as error:
            raise AlibiError(f"{self.name}:{error.problem_mark.line + 1}: {self._cause(error)}") from None
        except YAMLError as error:  # a character that YAML forbids
            line = self.text.count("\n", 0, getattr(error, "position", 0)) + 1
            raise AlibiError(f"{self.name}:{line}: holds a control character. Save it as plain UTF-8 text.") from None
        except (RecursionError, AssertionError):  # the latter for a %YAML version that does not exist
            raise AlibiError(f"{self.name}:1: not a plain YAML list. {_SHAPE}") from None
        return root

    def _cause(self, error: MarkedYAMLError) -> str:
        if error.context == "expected a single document in the stream":
            return "a second YAML document starts here. Keep the entries in one list, with no `---` between them."
        number = error.problem_mark.line
        lines = self.text.split("\n")[max(number - 1, 0) : number + 1]  # YAML may notice only on the next line.
        if lines and lines[-1].startswith("```"):
            return "this is a Markdown code fence. Keep only the lines between the fences."
        if odd := re.search(r"[^\S \t\r]", "".join(lines)):
            return (
                f"not valid YAML, as U+{ord(odd[0]):04X} on this line or the one before is no plain space. Retype it."
            )
        return f"not valid YAML ({error.problem}). {_SYNTAX}"

    def _entry(self, node: Node) -> Entry:
        fields = self._fields(node)
        test = tidy_name(self._text(fields, "test"))
        if not test:
            raise self._error(node, f"this entry names no test. {_SHAPE}")
        if "\n" in test or re.search(r" (?:test|issue|platforms|reason|until):\S", test):
            raise self._error(node, "`test` runs on into the next line. Write one test, and a space after each colon.")
        issue, url = self._issue(fields)
        return Entry(
            test=test,
            platforms=self._platforms(fields),
            issue=issue,
            url=url,
            reason=" ".join(self._text(fields, "reason").split()),
            until=self._until(fields),
            origin=self.origin,
            source=f"{self.name}:{node.start_mark.line + 1}",
            wildcards="*" in test,
        )

    def _fields(self, node: Node) -> dict[str, tuple[Node, Node]]:
        if isinstance(node, ScalarNode) and not re.match(r"test:[^:]", node.value):
            return {"test": (node, node)}
        if not isinstance(node, MappingNode):
            raise self._error(node, f"this is not an entry. {_SHAPE}")
        fields: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            word = key.value.strip().lower() if isinstance(key, ScalarNode) else "?"
            if word not in KEYS:  # ignoring a misspelt `platforms` would disable the test everywhere
                hint = "".join(f" Did you mean `{near}`?" for near in get_close_matches(word, KEYS, 1))
                raise self._error(key, f"unknown key `{word}`.{hint} The keys are {', '.join(KEYS)}.")
            if word in fields:
                raise self._error(key, f"`{word}` is given twice in one entry. {_SHAPE}")
            fields[word] = key, value
        return fields

    def _text(self, fields: dict[str, tuple[Node, Node]], word: str) -> str:
        if word not in fields:
            return ""
        key, value = fields[word]
        if not isinstance(value, ScalarNode):
            raise self._error(key, f"`{word}` takes one value. Write an entry for each, or quote the value.")
        return "" if _is_null(value) else str(value.value).strip()

    def _issue(self, fields: dict[str, tuple[Node, Node]]) -> tuple[str | None, str | None]:
        if "issue" not in fields:
            return None, None
        key = fields["issue"][0]
        text = self._text(fields, "issue")
        # To YAML, an unquoted `issue: #41` is a comment.
        if not text and (comment := re.compile(r" *:[ \t]+(#[0-9]+)\b").match(self.text, key.end_mark.index)):
            text = comment[1]
        if not text:
            return None, None
        if link := self.home.link(text):
            return link
        raise self._error(key, f"`{text}` is not an issue. Write its number, owner/repo#number, or its URL.")

    def _platforms(self, fields: dict[str, tuple[Node, Node]]) -> tuple[str, ...]:
        if "platforms" not in fields or _is_null(fields["platforms"][1]):
            return ()
        key, value = fields["platforms"]
        items = value.value if isinstance(value, SequenceNode) else [value]
        if all(isinstance(item, ScalarNode) for item in items):
            names = parse_platforms(item.value for item in items)
            if names or not any(item.value.strip() for item in items):
                return names
        raise self._error(key, "`platforms` takes names, like `[linux, rocm]`. Leave it out to mean every platform.")

    def _until(self, fields: dict[str, tuple[Node, Node]]) -> date | None:
        text = self._text(fields, "until")
        if not text:
            return None
        try:
            if year_first := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text):
                return date(*map(int, year_first.groups()))
            return datetime.fromisoformat(text).date()
        except ValueError:
            raise self._error(fields["until"][0], f"`until` is `{text}`. Write a date as YYYY-MM-DD.") from None

    def _error(self, node: Node, message: str) -> AlibiError:
        return AlibiError(f"{self.name}:{node.start_mark.line + 1}: {message}")


def _is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.tag == "tag:yaml.org,2002:null"
