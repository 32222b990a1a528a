// A reporter for Vitest that writes each result as a line of JSON.
import { appendFileSync } from "node:fs";

const write = (event) => appendFileSync(process.env.ALIBI_VITEST_REPORT, `${JSON.stringify(event)}\n`);

function describe(error) {
  const frames = String(error.stack).split("\n").filter((line) => /^ +at .*:\d+:\d+\)?$/.test(line));
  const lines = [`${error.name}: ${error.message}`, error.diff, error.cause && `Caused by: ${error.cause.message}`];
  return { name: error.name, text: [...lines, ...frames].filter(Boolean).join("\n") };
}

// Vitest keeps the errors of all attempts in one list. Where it is unclear which are the first's, each kind counts once.
function ofFirstAttempt(errors, attempts) {
  if (attempts <= 1) return errors;
  const each = errors.length / attempts;
  const place = (at) => errors[at].text.match(/^ +at .*/gm)?.join();
  const repeats = each === 1 || (Number.isInteger(each) && errors.every((_, at) => place(at) === place(at % each)));
  return repeats ? errors.slice(0, each) : [...new Map(errors.map((error) => [error.text, error])).values()];
}

function visit(task, file, titles) {
  if (task.type === "test") {
    const { state, errors } = task.result();
    const outcome = state === "passed" || state === "failed" ? state : "skipped";
    const { duration = 0, retryCount = 0 } = task.diagnostic() ?? {};
    const failed = retryCount + (state === "failed" ? 1 : 0);
    const first = failed ? ofFirstAttempt((errors ?? []).map(describe), failed) : [];
    write({ kind: "test", file, titles, outcome, seconds: duration / 1000, errors: first });
    return;
  }
  for (const child of task.children) visit(child, file, [...titles, child.name]);
  write({ kind: "group", file, titles, errors: task.errors().map(describe) });
}

// It comes before the user's reporters.
export default class {
  async onTestModuleEnd() {
    await null; // The other reporters have had their turn.
    this.exitCode = process.exitCode;
  }

  onTestRunEnd(modules, errors, reason) {
    // Vitest has just set it for the failed tests. Any exit status then shows that something else went wrong.
    if (reason === "failed" && modules.some((module) => !module.ok())) process.exitCode = this.exitCode;
    for (const module of modules) visit(module, module.moduleId, []);
    write({ kind: "end", errors: errors.map(describe), failed: reason === "failed" });
  }
}
