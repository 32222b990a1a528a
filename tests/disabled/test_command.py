import json
import shlex
import subprocess
import sys

import pytest
from loopback.issues import Issues

from ci_alibi.github.context import Context

LIST = """\
- test: test_a.py::test_fetch
  issue: 41
  reason: Slow DNS
- test: test_a.py::test_sum
  platforms: asan
- test: test_a.py::test_parse_date
- test: old/test_b.py::test_sum
- test: test_a.py::test_parse_dates
  until: 2020-01-01
"""
PYTEST = ["--", sys.executable, "-m", "pytest", "-p", "no:randomly"]


@pytest.fixture
def alibi(tmp_path, env):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/disabled-tests.yml").write_text(LIST)
    (tmp_path / "test_a.py").write_text(
        "".join(f"def test_{name}(): 1 / 0\n" for name in ("fetch", "sum", "parse_dates"))
    )
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)

    def alibi(*words, **variables):
        command = [sys.executable, "-m", "ci_alibi", "disabled", *words]
        return subprocess.run(command, cwd=tmp_path, env=env | variables, capture_output=True, encoding="utf-8")

    return alibi


def test_what_is_off_and_what_is_stale(alibi, github):
    github.state(Issues).add(41, "DNS is slow", closed_days_ago=90)
    done = alibi(*PYTEST, **github.env())
    assert done.returncode == 0, done.stderr
    assert done.stdout.partition("\n")[2] == (
        f"""\
  test_a.py::test_fetch
    Disabled by .github/disabled-tests.yml:1, see https://github.com/acme/widgets/issues/41: Slow DNS

Off on other platforms only:
  test_a.py::test_sum
    Disabled on asan by .github/disabled-tests.yml:4

Stale:
  test_a.py::test_fetch (.github/disabled-tests.yml:1)
    Its issue, #41, is closed. Remove the entry, or reopen the issue.
  test_a.py::test_parse_date (.github/disabled-tests.yml:6)
    Matches no test collected here. Is it now test_a.py::test_parse_dates?
  old/test_b.py::test_sum (.github/disabled-tests.yml:7)
    Matches no test collected here. Is it now test_a.py::test_sum?
  test_a.py::test_parse_dates (.github/disabled-tests.yml:8)
    Expired after 2020-01-01, so it disables nothing. Remove it, or move `until`.

To run a disabled test: alibi rerun TEST --times 20 {shlex.join(PYTEST)}
"""
    )


def test_without_pytest_names_go_unchecked(alibi, tmp_path):
    done = alibi(PATH=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert "Names were not checked" in done.stdout
    assert "Matches no test" not in done.stdout


@pytest.mark.parametrize(
    ("file", "command"),
    [("go.mod", "go test ./..."), ("package.json", "npm test"), ("pom.xml", "CMD"), ("test_a.py", "pytest")],
)
def test_the_suggested_command_is_the_projects(alibi, tmp_path, file, command):
    (tmp_path / "test_a.py").rename(tmp_path / file)
    printed = alibi().stdout
    assert f"--times 20 -- {command}\n" in printed
    assert (f"alibi disabled -- {command}\n" in printed) == (command != "pytest")
    assert "Matches no test" not in printed or command == "pytest"


def test_a_matrix_fetches_once(alibi, github, load, tmp_path, env):
    github.state(Issues).add(1, "DISABLED b.py::t", "Platforms: asan")
    github.state(Issues).add(2, "DISABLED b.py::fixed", closed_days_ago=1)
    assert alibi("--json", "all.json", *PYTEST, **github.env()).returncode == 0
    assert json.loads((tmp_path / "all.json").read_text())["status"][0]["off_here"]
    github.requests.clear()
    policy = load("", context=Context.from_env(github.env()), lists=[tmp_path / "all.json"], platforms=["asan"])
    found = policy.resolve(["b.py::t", "b.py::fixed", "test_a.py::test_fetch"], python=None, env=env)
    assert (list(found.off), list(found.recently_fixed), github.calls()) == (["b.py::t"], ["b.py::fixed"], [])


def test_names_cannot_command_the_runner(alibi, tmp_path):
    (tmp_path / "more.yml").write_text('- "::error::\\e[2J ##[error]x"')
    printed = alibi("--disabled", "more.yml", PATH=str(tmp_path)).stdout
    assert "more.yml:1" in printed
    assert not any(part in printed for part in ("  ::error", "##[", "\x1b"))


def test_broken_list(alibi, tmp_path):
    (tmp_path / ".github/disabled-tests.yml").write_text("- test: a\n  os: win\n")
    done = alibi()
    assert done.returncode == 2
    assert ".github/disabled-tests.yml:2: unknown key `os`" in done.stderr
