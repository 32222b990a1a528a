import json

import pytest
from runners.project import BROKEN_BEFORE, IN_THE_FIRST_ORDER, INSTALLED, INTRODUCED, WITH_A_USED_SEED, disabling

CALC = "const add = (a, b) => a + b;\nconst half = (a) => Math.floor(a / 2);\n"
UNUSED = "function unused() {\n  return 1;\n}\n"
ODD = "a.test.js::sums (a|b)::$(id) [2+3]"
ADDS = 'describe("sums (a|b)", () => test("$(id) [2+3]", () => expect(add(2, 3)).toBe(5)));\n'
HALVES = 'test("halves", () => expect(half(3)).toBe(1.5));\n'


class Jest:
    name, command, bail = "jest", "jest", "--bail -i"
    head, tail = 'const { add, half } = require("./calc.js");\n', "module.exports = { add, half };\n"
    shuffle, seed = "--randomize", "jest.getSeed()"

    def retrying(self, times):
        return f"jest.retryTimes({times});\nconst it = test;\n"

    def config(self):
        reporters = ["default", ["jest-junit", {"outputDirectory": "build"}]]
        threshold = {"global": {"functions": 90}}
        config = {"reporters": reporters, "coverageThreshold": threshold, "transform": {}}  # Babel is slow to start.
        return {"jest.config.json": json.dumps(config)}


class Vitest:
    name, command, bail = "vitest", "vitest run", "--bail 1 --no-file-parallelism"
    head, tail = 'import { add, half } from "./calc.js";\n', "export { add, half };\n"
    shuffle, seed = "--sequence.shuffle.tests", "__vitest_worker__.config.sequence.seed"

    def retrying(self, times):
        return f"const it = (name, body) => test(name, {{ retry: {times} }}, body);\n"

    def config(self):
        test = {"globals": True, "reporters": ["default", "junit"], "outputFile": "build/junit.xml"}
        test["coverage"] = {"thresholds": {"functions": 90}, "include": ["calc.js"]}
        return {"vitest.config.mjs": f"export default {json.dumps({'test': test})};\n"}


@pytest.fixture(params=[Jest(), Vitest()], ids=lambda runner: runner.name)
def start(request, project):
    def start(tests, change=None, **more):
        runner = request.param
        files = {"calc.js": CALC + runner.tail, "package.json": json.dumps({"scripts": {"test": runner.command}})}
        files |= {name: runner.head + text for name, text in tests.items()} | runner.config() | more
        project.pull_request(files, change and {"calc.js": change + runner.tail})
        (project.root / "node_modules").symlink_to(INSTALLED / "js/node_modules")
        return runner

    return start


def test_bail_hides_nothing_and_the_users_reporters_stay(project, start, expect):
    runner = start({"a.test.js": ADDS, "b.test.js": HALVES + "// " * 500}, CALC.replace("a + b", "a - b"))
    run = expect({ODD: INTRODUCED, "b.test.js::halves": BROKEN_BEFORE}, f"npm test -- {runner.bail}")
    assert (run.findings[ODD]["file"], run.findings[ODD]["line"]) == ("a.test.js", 2)
    assert (project.root / "build/junit.xml").read_text().count("<failure") == 2
    assert "halves" not in project.reproduce(run, ODD)


@pytest.mark.parametrize(("change", "status"), [(None, 0), (CALC + UNUSED, 1)])
def test_a_coverage_threshold_is_seen_behind_an_excused_failure(project, start, change, status):
    runner = start({"a.test.js": ADDS + HALVES}, change, **disabling("halves"))
    run = project.run(f"npx {runner.command} --coverage")
    assert run.findings["a.test.js::halves"]["alibi"] == "disabled"
    assert run.status == status
    assert ("threshold" in run.problems) == bool(status)


def test_a_file_that_stops_loading_is_named(project, start, expect):
    start({"a.test.js": ADDS}, CALC + "throw new Error('at import');\n")
    run = expect({"a.test.js": INTRODUCED}, "npm test")
    assert "at import" in run.findings["a.test.js"]["message"]


@pytest.mark.slow
def test_triage_reads_the_runners_own_report(project, start):
    start({"a.test.js": ADDS + HALVES})
    project.sh("npm test", check=False)
    run = project.alibi("triage", "build", "--base", "main", "--exit-status", "1", "--", "npm", "test")
    assert (run.status, run.verdicts) == (0, {"a.test.js::halves": BROKEN_BEFORE})


def test_yarn_does_not_get_round_the_gate(project, start):
    start({"a.test.js": ADDS + HALVES}, **disabling("a.test.js::halves"))
    run = project.run("node_modules/.bin/yarn --offline test")
    assert (run.status, run.findings["a.test.js::halves"]["alibi"]) == (0, "disabled")


@pytest.mark.parametrize("start", [Vitest()], indirect=True)
def test_vitest_with_projects_and_an_unhandled_error(project, start):
    config = 'export default { test: { projects: [{ test: { name: "unit", globals: true } }] } };\n'
    late = 'test("late", () => new Promise((go) => { Promise.reject(new Error("stray")); setTimeout(go, 50); }));'
    start({"a.test.js": HALVES + late}, **disabling("halves"), **{"vitest.config.mjs": config})
    run = project.run("npm test")
    assert run.findings["a.test.js::halves"]["alibi"] == "disabled"
    assert "stray" in run.problems


@pytest.mark.slow
@pytest.mark.parametrize("start", [Vitest()], indirect=True)
def test_vitest_reproduces_a_failure_in_a_hook(project, start):
    hook = 'beforeAll(() => expect(add(2, 3), "in the hook").toBe(5)); test("it", () => {});'
    start({"a.test.js": f'describe("sums", () => {{ {hook} }});\n{HALVES}'}, CALC.replace("a + b", "a - b"))
    run = project.run("npm test")
    assert run.verdicts["a.test.js::sums"] == INTRODUCED
    printed = project.reproduce(run, "a.test.js::sums")
    assert "in the hook" in printed
    assert "to be 1.5" not in printed


def test_a_pass_on_a_retry_is_investigated_as_a_failure(project, start, expect):
    tests = """
const turns = { fresh: 0, old: 0, warms: 0 };
it("fresh", () => expect(turns.fresh++ ? 5 : add(2, 3)).toBe(5));
it("old", () => expect(`attempt ${turns.old++}`).toBe("right"));
it("warms", () => expect(turns.warms++ && add(2, 3)).toBe(5));
"""
    runner = start({})
    project.git("checkout", "-q", "main")
    project.commit({"a.test.js": runner.head + runner.retrying(1) + tests})
    project.git("checkout", "-q", "-B", "pr")
    change = {"calc.js": CALC.replace("a + b", "a - b") + runner.tail}
    project.commit(change | {"a.test.js": runner.head + runner.retrying(3) + tests})
    verdicts = {"fresh": INTRODUCED, "old": BROKEN_BEFORE, "warms": INTRODUCED}
    run = expect({f"a.test.js::{name}": each for name, each in verdicts.items()}, f"node_modules/.bin/{runner.command}")
    assert run.result["counts"] == {"tests": 3, "failed": 2, "flaky": 1, "skipped": 0, "xfailed": 0}
    assert "-1" in run["a.test.js::fresh"]["message"]
    assert "attempt 0" in run["a.test.js::old"]["message"]
    assert "attempt 1" not in run["a.test.js::old"]["message"]


@pytest.mark.parametrize("start", [Jest()], indirect=True)
def test_jest_tells_first_errors_from_workers_and_keeps_its_own_log(project, start):
    body = "() => expect(`attempt ${turn++}`).toBe('attempt 2')"
    quiet = (
        f'let turn = 0; jest.retryTimes(2); describe("in", () => {{ test("fine", () => {{}}); }}); test("x", {body});'
    )
    loud = f'let turn = 0; jest.retryTimes(2, {{ logErrorsBeforeRetry: true }}); test("x", {body});'
    start({"quiet.test.js": quiet, "loud.test.js": loud}, **disabling("x"))
    run = project.run("node_modules/.bin/jest --maxWorkers=2 --no-cache")
    assert (run.status, run.result["counts"]["flaky"]) == (0, 2)
    assert {"quiet.test.js::x", "loud.test.js::x"} == set(run.findings)
    assert all('Received: "attempt 0"' in each["message"] for each in run.findings.values())
    assert (run.output.count("LOGGING RETRY ERRORS"), run.output.count(" RETRY 2")) == (1, 1)
    assert "jest-hooks" not in run.output


@pytest.mark.parametrize(
    ("start", "options", "files", "problem"),
    [
        (Jest(), "--reporters ./it.cjs", "module.exports = class { getLastError = () => new Error('slow'); };", "slow"),
        (Jest(), "--globalTeardown ./it.cjs", "module.exports = () => { process.exitCode = 1; };", "set the exit"),
        (Jest(), "--ci", "", "obsolete"),
        (
            Vitest(),
            "--reporter ./it.cjs",
            "module.exports = class { onTestRunEnd() { process.exitCode = 1; } };",
            "set",
        ),
    ],
    indirect=["start"],
    ids=["jest-reporter", "jest-exit-code", "jest-snapshot", "vitest-exit-code"],
)
def test_what_else_fails_the_run_is_seen_behind_an_excused_failure(project, start, options, files, problem):
    stale = "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`gone 1`] = `1`;\n"
    more = {"it.cjs": files} if files else {"__snapshots__/a.test.js.snap": stale}
    runner = start({"a.test.js": HALVES}, **disabling("halves"), **more)
    run = project.run(f"node_modules/.bin/{runner.command} {options}")
    assert (run.status, run["a.test.js::halves"]["alibi"]) == (1, "disabled")
    assert problem in run.problems


@pytest.mark.slow
def test_a_random_order_is_replayed(project, start):
    runner = start({"a.test.js": IN_THE_FIRST_ORDER}, CALC.replace("a + b", "a - b"))
    run = project.run(f"node_modules/.bin/{runner.command} {runner.shuffle}")
    last = "a.test.js::" + (project.state / "order").read_text()[-1]
    assert run.verdicts == {last: (True, "order-dependent", "introduced")}


def test_the_first_rerun_has_the_first_seed_and_the_next_another(project, start):
    runner = start({})
    project.commit({"a.test.js": WITH_A_USED_SEED.replace("SEED", runner.seed)})
    assert project.reruns("seeded", f"node_modules/.bin/{runner.command} {runner.shuffle}") == 1


@pytest.mark.parametrize("start", [Vitest()], indirect=True)
def test_vitest_says_why_it_could_not_start(project, start):
    start({"a.test.js": ADDS})
    run = project.run("node_modules/.bin/vitest run --reporter ./gone.mjs")
    assert run.status == 1
    assert "gone.mjs" in run.output
