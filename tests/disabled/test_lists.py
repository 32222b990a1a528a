import json
import subprocess
import sys
from datetime import date
from importlib.resources import files

import pytest
from jsonschema import Draft7Validator
from loopback import Fault
from ruamel.yaml import YAML

from ci_alibi.disabled.yamllist import KEYS
from ci_alibi.github.context import Context
from ci_alibi.system.errors import AlibiError

URL = "https://github.com/acme/widgets/issues/41"
TORCH = "test_x (__main__.Suite)"
FULL = "- test: a.py::t\n  issue: 41\n  platforms: [Linux, macOS]\n  reason: Slow DNS\n  until: '2999-01-02'\n- b.py\n"


def test_entry_remembers_everything(load):
    first, second = load(FULL, context=Context(repository="acme/widgets")).disabling
    assert (first.test, first.issue, first.platforms, first.until) == (
        "a.py::t",
        "#41",
        ("linux", "mac"),
        date(2999, 1, 2),
    )
    assert first.skip_reason == f"Disabled on linux, mac by .github/disabled-tests.yml:1, see {URL}: Slow DNS"
    assert (second.test, second.source) == ("b.py", ".github/disabled-tests.yml:6")


@pytest.mark.parametrize("issue", ["41", '"#41"', "#41", "#41 flaky", "GH-41", "acme/widgets#41", URL])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_entry_as_people_type_it(load, issue, newline):
    text = f"# é\n- Test: .\\tests\\a.py::t \n  issue: {issue}\n  platforms: Linux, ROCm\n".replace("\n", newline)
    [entry] = load(text.encode("utf-8-sig"), context=Context(repository="acme/widgets")).disabling
    assert (entry.test, entry.url, entry.platforms) == ("tests/a.py::t", URL, ("linux", "rocm"))


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "[]"])
def test_empty_list(load, text):
    assert load(text).empty


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- test: a\n  platfroms: [win]\n", ":2: unknown key `platfroms`. Did you mean `platforms`"),
        ("- test: a\n- issue: 4\n", ":2: this entry names no test"),
        ("- test: a\n  test: b\n", ":2: `test` is given twice"),
        ("- test: a\n  issue:41\n", ":[23]: not valid YAML"),
        ("- test:a.py\n", ":1: this is not an entry"),
        ("- test: a\n  issue: soon\n", ":2: `soon` is not an issue"),
        ("- test: a\n  until: 01/02/2027\n", ":2: .* YYYY-MM-DD"),
        ("- test: a\n  until: 2027-02-30\n", ":2: .* YYYY-MM-DD"),
        ("- test: a\n  platforms: {linux: no}\n", ":2: `platforms` takes names"),
        ("- test: a\n  platforms: ','\n", ":2: `platforms` takes names"),
        ("- test: [a, b]\n", ":1: `test` takes one value"),
        ("- test: *.py\n", ":1: not valid YAML .* quote a value that starts with"),
        ("---\n- test: a\n---\n- test: b\n", ":3: a second YAML document .* no `---` between them"),
        ("```yaml\n- test: a\n```\n", ":1: this is a Markdown code fence"),
        ("- test:\xa0a\n  issue: 4\n".encode(), ":2: .* U\\+00A0 .* no plain space"),
        ("tests:\n- a\n", ":1: the file is not a list"),
        ("- a\n- \x07\n", ":2: holds a control character"),
        (b"- a\n- \xe9\n", ":2: not UTF-8"),
        pytest.param("- " * 5000, ":1: not a plain YAML list", id="deep"),
    ],
)
def test_broken_list_names_its_line(load, text, message):
    with pytest.raises(AlibiError, match=r"^\.github/disabled-tests\.yml" + message):
        load(text)


def test_until_is_the_end(load):
    policy = load("- test: a.py\n  until: 2020-01-01\n")
    assert policy.empty
    assert "a.py has expired (2020-01-01)" in policy.notes[0]


def test_other_extension_is_pointed_out(load, tmp_path):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/disabled-tests.yaml").write_text("- a.py")
    assert "Rename it" in load().notes[0]


def test_schema_agrees_with_the_reader():
    schema = json.loads(files("ci_alibi.disabled").joinpath("disabled-tests.schema.json").read_text())
    Draft7Validator.check_schema(schema)
    assert tuple(schema["items"]["anyOf"][1]["properties"]) == KEYS
    validator = Draft7Validator(schema)
    assert validator.is_valid(YAML(typ="safe").load(FULL))
    assert not any(map(validator.is_valid, [[{"issue": 4}], [{"test": "a", "os": "x"}], [{"test": "a", "issue": "x"}]]))


@pytest.mark.parametrize("value", [["41", URL, ["ROCm"]], [URL, ["rocm"]]])
def test_pytorch_json(load, tmp_path, value):
    (tmp_path / "list.json").write_text(json.dumps({TORCH: value, "pull / linux / build": [URL, []]}), "utf-8-sig")
    policy = load(lists=[tmp_path / "list.json"])
    assert [(entry.test, entry.issue, entry.platforms) for entry in policy.disabling] == [(TORCH, URL, ("rocm",))]
    assert "pull / linux / build" in policy.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": ', r"list\.json:2: not valid JSON"),
        (json.dumps({TORCH: [URL, "linux"]}), "is not an issue and its platforms"),
        ('{"format": 1, "findings": []}', "is not a list of disabled tests"),
        ('{"format": 2}', "Upgrade Alibi"),
        ('{"format": "1", "entries": []}', '`format` is "1". Write it as a number'),
        ('{"format": true, "entries": []}', "`format` is true"),
        ("// Exported\n{}", "json:1: .* allows no comments"),
        (None, "Cannot read"),
    ],
)
def test_broken_json(load, tmp_path, text, message):
    if text is not None:
        (tmp_path / "list.json").write_text(text)
    with pytest.raises(AlibiError, match=message):
        load(lists=[tmp_path / "list.json"])


def test_an_empty_download_is_pointed_out(load, tmp_path):
    (tmp_path / "list.json").touch()
    assert "list.json is empty" in load(lists=[tmp_path / "list.json"]).notes[0]


def test_list_from_a_url_keeps_its_query_secret(load, github):
    github.faults.append(Fault(status=200, raw=json.dumps({TORCH: [URL, []]}).encode()))
    [entry] = load(lists=[f"{github.url}/list.json?signature=secret"]).disabling
    assert (entry.test, entry.source) == (TORCH, f"{github.url}/list.json")


@pytest.mark.parametrize(
    "fault",
    [Fault(status=503), Fault(drop=True), Fault(status=200, raw=b"- tests", headers={"Content-Length": "99"})],
    ids=["outage", "no reply", "cut short"],
)
def test_url_that_is_down_disables_nothing(load, github, fault):
    github.faults.append(fault)
    policy = load(lists=[f"{github.url}/list"])
    assert policy.empty
    assert "nothing is disabled by it" in policy.notes[0]


def test_wrong_url_is_an_error(load, github):
    github.faults.append(Fault(status=404))
    with pytest.raises(AlibiError, match="404"):
        load(lists=[f"{github.url}/list"])


def test_nothing_to_load_imports_nothing_heavy(tmp_path):
    script = """if True:
        import sys, pathlib
        from ci_alibi.cli.policy import Context, load_policy
        policy = load_policy(root=pathlib.Path(), context=Context(), lists=[], platforms=[], pr_body=None,
                             commit_messages=sys.exit, base_file=sys.exit)
        heavy = {"github", "ruamel.yaml", "markdown_it", "junitparser", "urllib.request"}
        print(policy.empty, heavy & set(sys.modules))
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "True set()\n", done.stderr
