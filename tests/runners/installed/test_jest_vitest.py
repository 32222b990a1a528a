import json

import pytest
from runners.project import BROKEN_BEFORE, INSTALLED, INTRODUCED, disabling

CALC = "const add = (a, b) => a + b;\nconst half = (a) => Math.floor(a / 2);\n"
UNUSED = "function unused() {\n  return 1;\n}\n"
ODD = "a.test.js::sums (a|b)::$(id) [2+3]"
ADDS = 'describe("sums (a|b)", () => test("$(id) [2+3]", () => expect(add(2, 3)).toBe(5)));\n'
HALVES = 'test("halves", () => expect(half(3)).toBe(1.5));\n'


class Jest:
    name, command, bail = "jest", "jest", "--bail -i"
    head, tail = 'const { add, half } = require("./calc.js");\n', "module.exports = { add, half };\n"

    def config(self):
        reporters = ["default", ["jest-junit", {"outputDirectory": "build"}]]
        threshold = {"global": {"functions": 90}}
        return {"jest.config.json": json.dumps({"reporters": reporters, "coverageThreshold": threshold})}


class Vitest:
    name, command, bail = "vitest", "vitest run", "--bail 1 --no-file-parallelism"
    head, tail = 'import { add, half } from "./calc.js";\n', "export { add, half };\n"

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


def test_bail_hides_nothing_and_the_users_reporters_stay(project, start):
    runner = start({"a.test.js": ADDS, "b.test.js": HALVES + "// " * 500}, CALC.replace("a + b", "a - b"))
    run = project.run(f"npm test -- {runner.bail}")
    assert run.verdicts == {ODD: INTRODUCED, "b.test.js::halves": BROKEN_BEFORE}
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


def test_a_file_that_stops_loading_is_named(project, start):
    start({"a.test.js": ADDS}, CALC + "throw new Error('at import');\n")
    run = project.run("npm test")
    assert run.verdicts == {"a.test.js": INTRODUCED}
    assert "at import" in run.findings["a.test.js"]["message"]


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


@pytest.mark.parametrize("start", [Vitest()], indirect=True)
def test_vitest_reproduces_a_failure_in_a_hook(project, start):
    hook = 'beforeAll(() => expect(add(2, 3), "in the hook").toBe(5)); test("it", () => {});'
    start({"a.test.js": f'describe("sums", () => {{ {hook} }});\n{HALVES}'}, CALC.replace("a + b", "a - b"))
    run = project.run("npm test")
    assert run.verdicts["a.test.js::sums"] == INTRODUCED
    printed = project.reproduce(run, "a.test.js::sums")
    assert "in the hook" in printed
    assert "to be 1.5" not in printed
