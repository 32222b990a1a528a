// Runs Vitest as its command does, with one more reporter.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const plan = JSON.parse(readFileSync(process.argv[2], "utf8"));
process.argv.splice(1, 2, plan.script, ...plan.args);
const { exports } = createRequire(plan.script)("./package.json");
const entry = exports["./node"].default ?? exports["./node"];
const { parseCLI, startVitest } = await import(pathToFileURL(join(dirname(plan.script), entry)));

const { filter, options } = parseCLI(["vitest", ...plan.args]);
Object.assign(options, { run: true, watch: false, bail: 0 });
if (options.exclude) options.cliExclude = [options.exclude].flat();
delete options.exclude;
if (plan.scratch) {
  const coverage = { ...options.coverage, reportsDirectory: join(plan.scratch, "coverage") };
  Object.assign(options, { reporter: ["default"], cache: false, coverage });
}
if (plan.titles !== null) options.testNamePattern = plan.titles;
if (plan.files) {
  for (const name of ["shard", "changed", "related"]) delete options[name];
  Object.assign(options, { coverage: { enabled: false }, passWithNoTests: true });
}

// Reporters on the command line replace those of the configuration.
const reporter = fileURLToPath(new URL("vitest-reporter.mjs", import.meta.url));
if (options.reporter) options.reporter = [reporter, options.reporter].flat();

function config(vite) {
  const test = (vite.test ??= {});
  const usual = process.env.GITHUB_ACTIONS === "true" ? ["default", "github-actions"] : ["default"];
  const own = [test.reporters ?? []].flat();
  test.reporters = [reporter, ...(own.length ? own : usual)];
  (test.sequence ??= {}).seed ??= plan.seed;
  // A failing test would hide whether the thresholds are met.
  if (test.coverage?.thresholds || options.coverage?.thresholds) (test.coverage ??= {}).reportOnFailure = true;
}

// Some versions of Vite read no file outside the project.
const load = (id) => (resolve(id) === reporter ? readFileSync(reporter, "utf8") : undefined);

try {
  const vitest = await startVitest("test", plan.files ?? filter, options, { plugins: [{ name: "alibi", config, load }] });
  await vitest.exit();
} catch (error) {
  console.error(error); // Vitest's exit handler would end the process before Node printed it.
  process.exit(1);
}
