"""The ordered patterns that pick the telling lines of a job's log."""

from __future__ import annotations

import re
from dataclasses import dataclass

import msgspec

from ci_alibi.system.errors import AlibiError

FILE = ".github/alibi-patterns.yml"
MOST_BYTES = 100_000


@dataclass(frozen=True)
class Pattern:
    kind: str
    regex: re.Pattern[str]
    infrastructure: bool = False
    generic: bool = False
    """Its lines are shown, but unrelated failures print them too, so they are no signature."""


def _pattern(kind: str, *choices: str, infrastructure: bool = False, generic: bool = False) -> Pattern:
    return Pattern(kind, re.compile("|".join(choices)), infrastructure, generic)


# The first that matches names the failure. A tool's own error comes before the network's, which it may have got over.
BUILT_IN = (
    _pattern(
        "lost runner",
        "lost communication with the server",
        "The runner has received a shutdown signal",
        "The job was not acquired by Runner",
        infrastructure=True,
    ),
    _pattern("no GPU", "This runner has no working GPU", "GPU has fallen off the bus", infrastructure=True),
    _pattern("full disk", "No space left on device", "not enough space on the disk", infrastructure=True),
    _pattern("timed out", "exceeded the maximum execution time", r"The action .* has timed out", generic=True),
    _pattern("sanitizer", r"SUMMARY: \w+Sanitizer: .* \S+[:+]\w", r":\d+:\d+: runtime error: "),
    _pattern("sanitizer", r"(ERROR|WARNING|SUMMARY): \w+Sanitizer", generic=True),
    _pattern(
        "out of memory",
        r"(?i:out of memory)|OutOfMemoryError|\bMemoryError|std::bad_alloc|Cannot allocate memory",
        r"Killed signal terminated program|\d+ Killed\b|^Killed$|exit code 137\b",
        generic=True,
    ),
    _pattern("lint", r"^\S+\.pyi?:\d+(:\d+)?: (error: |[A-Z]+\d+:? )", r"^[A-Z]{1,5}\d{3,4} \S", "^[Ww]ould reformat"),
    _pattern("lint", r"^\s+\d+:\d+\s+error\s{2}\S"),
    _pattern(
        "build",
        r"^\S.*[:(]\d+([:,]\d+)?\)?: ?(fatal )?error\b",
        r"^error\[E\d+\]|^\S+\.go:\d+:\d+: |^\[ERROR\] \S+:\[\d+,\d+\]",
        "undefined reference to|error LNK\\d+",
    ),
    _pattern("tests", r"^(FAILED|ERROR) \S+\.py\b.* - \S"),
    _pattern(
        "network",
        "Could not resolve host|Temporary failure (in name resolution|resolving)|Network is unreachable",
        r"\b(ECONNRESET|ETIMEDOUT|EAI_AGAIN)\b|Connection (reset by peer|timed out)|Read timed out",
        "TLS handshake timeout|toomanyrequests|429 Too Many Requests",
        "50[234] (Bad Gateway|Service Unavailable|Gateway Time-?out)|returned error: 50[234]",
        infrastructure=True,
    ),
    _pattern("dependencies", "No matching distribution found for", "Unable to locate package", "No matching version"),
    _pattern("", r"^(ModuleNotFound|Import|Name|Attribute)Error: \S", r": \S+: command not found"),
    # What follows is where and how much. It keeps two failures apart, but never makes them the same.
    _pattern(
        "",
        r"(?i:\b(errors?|fail(ed|ures?|s)?|fatal|panic(ked)?|problems?)\b)|\w(Error|Exception)\b",
        r"^\s*--> \S|^\s*File \".*\", line \d|^\s*#\d+ 0x|^\S+\.\w+:\d+|^(\w:)?[/\\]\S+\.\w+$",
        generic=True,
    ),
)


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    pattern: str
    kind: str = ""
    infrastructure: bool = False
    generic: bool = False


def parse_patterns(text: bytes) -> tuple[Pattern, ...]:
    """The user's patterns, followed by ours."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    remedy = "Write a list of `- pattern: REGEX`, each with an optional `kind`, `infrastructure` and `generic`."
    if len(text) > MOST_BYTES:
        raise AlibiError(f"{FILE} is larger than {MOST_BYTES:,} bytes. {remedy}")
    try:
        entries = msgspec.convert(YAML(typ="safe").load(text) or [], list[_Entry])
        own = [Pattern(one.kind, re.compile(one.pattern), one.infrastructure, one.generic) for one in entries]
    except (YAMLError, ValueError, re.error, RecursionError) as error:
        raise AlibiError(f"{FILE} was not used: {' '.join(str(error).split())[:200]}. {remedy}") from None
    return (*own, *BUILT_IN)
