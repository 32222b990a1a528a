// Runs Vitest as its command does, with one more reporter, which writes each result as a line of JSON.
import { appendFileSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";

const plan = JSON.parse(readFileSync(process.argv[2], "utf8"));
process.argv.splice(1, 2, plan.script, ...plan.args);
const { exports } = createRequire(plan.script)("./package.json");
const entry = exports["./node"].default ?? exports["./node"];
const { parseCLI, startVitest } = await import(pathToFileURL(join(dirname(plan.script), entry)));

const write = (event) => appendFileSync(plan.report, `${JSON.stringify(event)}\n`);

function describe(error) {
  const frames = String(error.stack).split("\n").filter((line) => /^ +at .*:\d+:\d+\)?$/.test(line));
  const lines = [`${error.name}: ${error.message}`, error.diff, error.cause && `Caused by: ${error.cause.message}`];
  return { name: error.name, text: [...lines, ...frames].filter(Boolean).join("\n") };
}

function visit(task, file, titles) {
  if (task.type === "test") {
    const { state, errors } = task.result();
    const outcome = state === "passed" || state === "failed" ? state : "skipped";
    const seconds = (task.diagnostic()?.duration ?? 0) / 1000;
    write({ kind: "test", file, titles, outcome, seconds, errors: state === "failed" ? errors.map(describe) : [] });
    return;
  }
  for (const child of task.children) visit(child, file, [...titles, child.name]);
  write({ kind: "group", file, titles, errors: task.errors().map(describe) });
}

const reporter = {
  onTestRunEnd(modules, errors) {
    for (const module of modules) visit(module, module.moduleId, []);
    write({ kind: "end", errors: errors.map(describe) });
  },
};

const { filter, options } = parseCLI(["vitest", ...plan.args]);
Object.assign(options, { run: true, watch: false, bail: 0 });
if (options.exclude) options.cliExclude = [options.exclude].flat();
delete options.exclude;
if (plan.scratch) Object.assign(options, { reporter: ["default"], cache: false });
if (plan.titles !== null) options.testNamePattern = plan.titles;
if (plan.files) {
  for (const name of ["shard", "changed", "related"]) delete options[name];
  Object.assign(options, { coverage: { enabled: false }, passWithNoTests: true });
}

function configureVitest({ vitest: { config } }) {
  if (!config.reporters.includes(reporter)) config.reporters.push(reporter);
  // A failing test would hide whether the thresholds are met.
  if (config.coverage.thresholds) config.coverage.reportOnFailure = true;
  if (plan.scratch) config.coverage.reportsDirectory = join(plan.scratch, "coverage");
}

const vitest = await startVitest("test", plan.files ?? filter, options, { plugins: [{ name: "alibi", configureVitest }] });
await vitest.exit();
