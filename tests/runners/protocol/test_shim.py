"""The shim gets in a runner's way, and stays out of what the runner's tests start."""

import json
import os

import pytest

from ci_alibi.model.evidence import NO_MESSAGE
from ci_alibi.runners import probe
from ci_alibi.runners.driven import DrivenRunner, Error, ParsedRun
from ci_alibi.runners.events import invocations
from ci_alibi.runners.shim.entrance import shimmed
from ci_alibi.runners.shim.main import Channel, _run, hidden
from ci_alibi.system.process import Launch


def test_a_runner_under_yarn_gets_the_environment_that_the_command_had(tmp_path):
    own = {"PATH": os.environ["PATH"], "NODE_OPTIONS": "--no-warnings"}
    launch = shimmed(Launch(argv=["yarn", "test"], cwd=tmp_path, env=probe.inject(own, tmp_path, "1")), tmp_path)
    assert "node.cjs" in launch.env["NODE_OPTIONS"]
    assert hidden(launch.env, json.loads((tmp_path / "plan.json").read_bytes())) == own


def through_the_shim(bench, parsed):
    class Canned(DrivenRunner):
        failing_statuses = (8,)

        def run(self, plan):
            return parsed

        def command(self, tests):
            return list(tests)

    probe.inject({}, bench.temp, None)
    channel = Channel(str(bench.temp))
    channel.emit("session", runner="canned", argv=[], cwd=bench.root, env={}, since=0)
    runner = Canned(invocations(bench.temp)[0], bench.root)
    return runner.first_run(_run(channel, runner, bench.paths), bench.paths, bench.paths.noise({}))


@pytest.mark.parametrize(
    ("last", "status", "trouble", "explained"),
    [
        ("failed", 8, "", True),
        ("failed", 1, "", False),
        ("failed", 8, "A leak.", False),
        ("passed", 8, "", False),
        ("passed", 0, "A warning.", True),
    ],
)
def test_only_a_failure_that_stayed_explains_the_runners_own_status(bench, last, status, trouble, explained):
    parsed = ParsedRun(status, trouble=trouble)
    parsed.add("a::t", last, errors=[Error("it is off")])
    recording = through_the_shim(bench, parsed)
    assert (list(recording.failures), recording.final) == (["a::t"], {"a::t": last})
    assert recording.ending.explained is explained


def test_how_a_test_ended_is_shown_and_is_no_message_to_compare(bench):
    parsed = ParsedRun(8)
    parsed.add("a::silent", "failed", errors=[Error("", label="Timeout")])
    parsed.add("a::told", "failed", errors=[Error("it is off", label="Timeout")])
    attempts = through_the_shim(bench, parsed).attempts.values()
    assert [(each.failures[0].message, each.doubt) for each in attempts] == [
        ("Timeout", NO_MESSAGE),
        ("Timeout\nit is off", None),
    ]
