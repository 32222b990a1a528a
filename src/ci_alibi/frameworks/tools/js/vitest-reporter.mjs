// A reporter for Vitest that writes each result as a line of JSON.
import { appendFileSync } from "node:fs";

const write = (event) => appendFileSync(process.env.ALIBI_VITEST_REPORT, `${JSON.stringify(event)}\n`);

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

export default class {
  onTestRunEnd(modules, errors) {
    for (const module of modules) visit(module, module.moduleId, []);
    write({ kind: "end", errors: errors.map(describe) });
  }
}
