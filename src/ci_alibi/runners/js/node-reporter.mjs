// A reporter for `node --test` that writes each event as a line of JSON.
import { fileURLToPath } from "node:url";

function describe(error) {
  const cause = error.cause ?? error;
  const texts = [];
  for (let each = cause; each != null && texts.length < 5; each = each.cause) {
    const stack = String(each.stack ?? "");
    const message = String(each.message ?? (typeof each === "object" ? JSON.stringify(each) : each));
    texts.push(stack.includes(message) ? stack : `${message}\n${stack}`);
  }
  const { failureType: type, exitCode, signal } = error;
  return { type, exitCode: exitCode ?? undefined, signal, name: cause.name, text: texts.join("\nCaused by: ") };
}

export default async function* (source) {
  for await (const { type, data } of source) {
    const { name, nesting, message, details } = data;
    const file = data.entryFile ?? data.file;
    const event = {
      type: type.replace("test:", ""),
      file: file?.startsWith("file:") ? fileURLToPath(file) : file,
      name,
      nesting,
      message,
      suite: details?.type === "suite",
      skip: Boolean(data.skip || data.todo) || data.skip === "" || data.todo === "",
      seconds: (details?.duration_ms ?? 0) / 1000,
      error: details?.error && describe(details.error),
    };
    if (event.type !== "stdout") yield `${JSON.stringify(event)}\n`;
  }
  yield '{"type": "end"}\n';
}
