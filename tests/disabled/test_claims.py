import json

import pytest
from loopback import REPOSITORY, TOKEN, Fault
from loopback.comments import Pulls
from loopback.issues import BranchFiles, CommitMessages, Issues

from ci_alibi.github.context import Context
from ci_alibi.model.result import ListChange

URL = "https://github.com/acme/widgets/issues/41"
X, Y = "a.py::x", "a.py::y"
LIST = f"- test: {X}\n  issue: 41\n"
KEYWORDS = ["close", "closes", "Closed", "fix", "FIXES", "fixed", "resolve", "resolves", "resolved"]
OURS = Context(repository=REPOSITORY)


@pytest.mark.parametrize(
    "body",
    [
        *(f"{word} #41" for word in KEYWORDS),
        "Fixes: #41.",
        "Tidy up.\r\n\r\nfixes #7, #41 and #9\r\n",
        "Fixes #7, other/repo#3, and #41",
        "Fixes Acme/Widgets#41",
        "Fixes GH-41",
        f"Fixes {URL}#issuecomment-1",
        f"Fixes [the DNS flake]({URL})",
        f"Fixes <{URL}>",
        "**Fixes** #41",
        "This fixes issue #41",
        "### Fixes\n\n#41",
        "Fixes:\n\n- #7\n\n- #41",
        "<details>\nFixes #41\n</details>",
        "`<!--` opens a comment. Fixes #41",
        "Use <code> here\n\nFixes #41",
        "\ufeffFixes #41",
    ],
)
def test_claim(load, body):
    assert [entry.issue for entry in load(LIST, body=body, context=OURS).claimed_entries] == ["#41"]


@pytest.mark.parametrize(
    "body",
    [
        "Fixes #410. See #41.",
        "Fixes #41a",
        "Fixes other/repo#41",
        "Fixes https://github.com/other/repo/issues/41",
        "Prefixes #41",
        "<!-- Fixes #41 -->",
        "Hello <!-- x\nFixes #41 --> there",
        "<!--\n\nFixes #41",
        "`Fixes #41`",
        "Fixes `x` #41",
        "```\nFixes #41\n```",
        "Log:\n\n    Fixes #41",
        "<pre>Fixes #41</pre>",
        "Fixes #7\n\n#41 is for later.",
    ],
)
def test_no_claim(load, body):
    assert not load(LIST, body=body, context=OURS).claimed_entries


def test_claim_in_a_squashed_commit(load):
    assert load(LIST, commits=["Squashed commit of the following:\n\n    Fixes #41"]).claimed_entries


def test_number_does_not_claim_another_repositorys_issue(load):
    listed = f"- test: {X}\n  issue: pytorch/pytorch#41\n"
    assert not load(listed, body="Fixes #41", context=OURS).claimed_entries
    assert load(listed, body="Fixes pytorch/pytorch#41", context=OURS).claimed_entries


def standing(policy, env):
    found = policy.resolve([X, Y], python=None, env=env)
    return {kind: list(tests) for kind in ("off", "claimed", "claimed_elsewhere") if (tests := getattr(found, kind))}


def test_claim_wins_over_another_entry(load, env):
    assert standing(load(LIST + "- a.py\n", body="Fixes #41"), env) == {"claimed": [X], "off": [Y]}


def test_claim_for_another_platform(load, env):
    listed = LIST + "  platforms: asan\n"
    assert standing(load(listed, body="Fixes #41"), env) == {"claimed_elsewhere": [X]}
    assert standing(load(listed + "- a.py\n", body="Fixes #41"), env) == {"off": [X, Y]}


def on(platforms):
    return f"- test: {X}\n  platforms: [{platforms}]\n"


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        pytest.param(LIST, "", {"claimed": [X]}, id="removed"),
        pytest.param(on("here, slow"), on("slow"), {"claimed": [X]}, id="narrowed here"),
        pytest.param(LIST, on("slow"), {"claimed": [X]}, id="narrowed from everywhere"),
        pytest.param(LIST, on("here"), {"off": [X]}, id="narrowed to here"),
        pytest.param(on("slow"), "", {"claimed_elsewhere": [X]}, id="removed elsewhere"),
        pytest.param("- a.py", LIST, {"off": [X], "claimed": [Y]}, id="file to one test"),
        pytest.param(LIST, "- a.py", {"off": [X, Y]}, id="one test to its file"),
        pytest.param(LIST, LIST + "  until: 2020-01-01", {"claimed": [X]}, id="backdated"),
        pytest.param(LIST, LIST + "  reason: DNS", {"off": [X]}, id="reworded"),
    ],
)
def test_removing_an_entry_is_a_claim(load, env, base, head, expected):
    assert standing(load(head, base=base, platforms=["here"]), env) == expected


@pytest.mark.parametrize(
    ("base", "head", "change"),
    [
        ("", on("win"), ListChange(test=X, change="added", platforms=("win",))),
        (on("win"), on("win, mac"), ListChange(test=X, change="widened", platforms=("win", "mac"))),
        (on("win"), LIST, ListChange(test=X, change="widened", issue="#41")),
        (LIST + "  until: 2020-01-01", LIST, ListChange(test=X, change="widened", issue="#41")),
        ("- [broken", LIST, ListChange(test=X, change="added", issue="#41")),
        (on("windows"), on("win"), None),
        (LIST, on("win"), None),
    ],
)
def test_list_changes(load, base, head, change):
    assert load(head, base=base).list_changes == ((change,) if change else ())


@pytest.fixture
def pull(github):
    github.state(Pulls).open(7, "a" * 40, body="Tidy up")
    return Context(
        api_url=github.url,
        repository=REPOSITORY,
        token=TOKEN,
        pull_number=7,
        target_branch="main",
        pull_body="Fixes #41",
    )


def test_live_body_replaces_the_payloads(load, github, pull):
    assert not load(LIST, context=pull).claimed_entries
    github.state(Pulls)[7].body = "Now fixes #41"
    assert load(LIST, context=pull).claimed_entries
    assert not load(LIST, context=pull, body="Given by hand").claimed_entries


def test_commit_that_a_shallow_clone_lacks(load, github, pull):
    github.state(CommitMessages)[7] = ["Step"] * 100 + ["Wait for DNS\n\nFixes #41"]
    assert load(LIST, context=pull).claimed_entries


def test_payload_serves_without_a_token(load):
    assert load(LIST, context=Context(pull_number=7, pull_body="Fixes #41")).claimed_entries


def test_unread_pull_request_withholds_what_it_might_claim(load, github, pull, env):
    github.faults.append(Fault(on="/pulls/", status=403))
    policy = load(f"{LIST}- {{test: '{Y}', issue: 42}}\n- b.py\n", context=pull)
    assert [entry.test for entry in policy.disabling] == ["b.py"]
    assert standing(policy, env) == {"claimed": [X]}
    assert "pull-requests: read" in policy.notes[0]


def test_more_commits_than_github_lists(load, github, pull):
    reply = {"url": f"{github.repository_url}/pulls/7", "body": None, "commits": 251}
    github.faults.append(Fault(on="/pulls/7$", status=200, raw=json.dumps(reply).encode()))
    policy = load(LIST, context=pull)
    assert policy.empty
    assert "fetch-depth: 0" in policy.notes[0]


def test_claim_on_a_disabling_issue(load, github, pull, env):
    github.state(Issues).add(41, f"DISABLED {X}")
    github.state(Pulls)[7].body = "Closes #41"
    assert standing(load(context=pull), env) == {"claimed": [X]}


def test_deleting_the_file_claims_its_entries(load, github, pull):
    assert not load(base=LIST, context=pull).claimed_entries, "the base is not fetched for a file that it lacks"
    github.state(BranchFiles)["main"] = {".github/disabled-tests.yml"}
    assert [entry.test for entry in load(base=LIST, context=pull).claimed_entries] == [X]


def test_no_base_is_pointed_out(load):
    assert "went unchecked" in load(LIST, base=None, context=Context(pull_number=7)).notes[0]
