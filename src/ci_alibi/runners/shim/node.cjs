// Preloaded where `node` is not looked for on PATH. Hands a test runner to the gate, which starts it anew.
const words = [...process.execArgv, ...process.argv.slice(1)];
const { ALIBI_GATE: gate, ALIBI_PROBE: probe } = process.env;
const isRunner = process.execArgv.includes("--test") || /\b(jest|vitest)(\.m?js)?$/.test(process.argv[1] ?? "");

if (gate && probe && isRunner) {
  const [program, ...options] = gate.split("\n");
  const env = { ...process.env, ALIBI_GATE: "" };
  const done = require("node:child_process").spawnSync(program, [...options, process.execPath, ...words], { env, stdio: "inherit" });
  process.exit(done.status ?? 1);
}
