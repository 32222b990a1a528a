// Preloaded into Jest and its workers, for what its report leaves out: the errors of an attempt that was retried, and
// those of custom reporters. Jest loads its test framework and its reporters through one function, which this wraps.
const { writeFileSync } = require("node:fs");
const Module = require("node:module");

const reporters = [];
const notes = process.env.ALIBI_JEST_ERRORS;
const testsOf = (block) => block.children.flatMap((child) => (child.children ? testsOf(child) : [child]));

// Jest words a test's `retryReasons` as it words its failures, so the first errors pass through there.
function withFirstErrors(framework, self, args) {
  const environment = args[2];
  const own = environment.handleTestEvent;
  const first = new Map();
  let tests = [];
  environment.handleTestEvent = (event, state) => {
    if (event.name === "test_done" && event.test.errors.length && !first.has(event.test)) {
      first.set(event.test, [...event.test.errors]);
    } else if (event.name === "run_finish") {
      tests = testsOf(state.rootDescribeBlock);
      for (const [test, errors] of first) if (test.invocations > 1) test.retryReasons?.unshift(...errors);
    }
    return own?.call(environment, event, state);
  };
  // Not `await`, which would put this file in the stack of every failure.
  return framework.apply(self, args).then((result) => {
    tests.forEach((test, at) => {
      const told = result.testResults[at];
      if (test.invocations > 1 && told?.retryReasons) {
        const count = first.get(test)?.length ?? 0;
        told.firstFailureMessages = told.retryReasons.splice(0, count);
        told.retryMessages?.splice(0, count);
      }
    });
    return result;
  });
}

function keepingReporters(target, args) {
  const made = new target(...args);
  if (typeof made.getLastError === "function") reporters.push(made);
  return made;
}

function watched(loaded, path) {
  if (typeof loaded !== "function") return loaded;
  const isCircus = /jest-circus[\\/](build[\\/])?runner\.js$/.test(path);
  return new Proxy(loaded, isCircus ? { apply: withFirstErrors } : { construct: keepingReporters });
}

const load = Module._load;
Module._load = function (request, ...rest) {
  const util = load.call(this, request, ...rest);
  if (request !== "jest-util" || !util.requireOrImportModule) return util;
  const requireOrImportModule = async (path, ...more) => watched(await util.requireOrImportModule(path, ...more), path);
  return { ...util, __esModule: true, requireOrImportModule };
};

process.on("exit", () => {
  const errors = reporters.map((reporter) => reporter.getLastError()).filter(Boolean);
  if (notes && errors.length) writeFileSync(notes, errors.map((error) => error.message ?? error).join("\n"));
});
