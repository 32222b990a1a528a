"""The comment's entries for jobs that failed outside any test."""

from __future__ import annotations

from collections.abc import Sequence

from ci_alibi.model.commit import Check
from ci_alibi.render.layout import Item
from ci_alibi.render.links import Links
from ci_alibi.render.markup import block, code, issue_link, labelled, link, prose
from ci_alibi.render.text import abridge, some

TITLES = {"broken-on-base": "🚧 Jobs that are broken on trunk", "unstable": "🌩️ Unstable or disabled jobs"}


def items(checks: Sequence[Check], links: Links) -> list[Item]:
    """Jobs that failed alike are one entry."""
    groups: dict[object, list[Check]] = {}
    for check in checks:
        groups.setdefault((check.kind, check.step, check.lines, check.reason, check.issue), []).append(check)
    return [_item(group, links) for group in groups.values()]


def _item(group: Sequence[Check], links: Links) -> Item:
    lead = group[0]
    label = ", ".join(filter(None, ["infrastructure" * lead.infrastructure, prose(lead.kind, 40)]))
    title = some([code(check.name, 120) for check in group], 3) + (f" ({label})" if label else "")
    logs = [link(code(check.name.rpartition(" / ")[2], 60), check.url) for check in group if check.url]
    facts = [
        ("Step", lead.step and code(lead.step, 150)),
        ("Issue", issue_link(lead.issue, links)),
        ("Log", some(logs, 8)),
        ("Rerun", _rerun(group, links)),
    ]
    lines = block(abridge("\n".join(lead.lines))) if lead.lines else ""
    paragraphs = [f"#### {title}", prose(lead.reason), lines, labelled(facts)]
    brief = link(title, lead.url) + (f": {code(lead.lines[0], 100)}" if lead.lines else "")
    return Item(brief, lambda: "\n\n".join(filter(None, paragraphs)), weight=len(group))


def _rerun(group: Sequence[Check], links: Links) -> str:
    lead = group[0]
    if not lead.run_id:
        return ""
    which = f"--job {lead.job_id}" if lead.job_id and len(group) == 1 else f"{lead.run_id} --failed"
    command = code(f"gh run rerun {which} --repo {links.gh_repository}")
    return f"from {link('its run', links.run(lead.run_id))}, or with {command}"
