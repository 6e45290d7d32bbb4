// Runs JavaScript source in this node. `../../main.py` starts it, with the grants that it is to have.

import * as fs from "node:fs/promises";

import { Failure, node } from "plane";

const FILE = "script.js";
const PARSED = "parsed";

/** Whether it parses as a plain script, which an `await` or a `return` at the top level does not. */
function isPlain(source: string): boolean {
  try {
    return (0, eval)(`throw "${PARSED}";${source}`) as never;
  } catch (thrown) {
    return thrown === PARSED;
  }
}

function evaluate(source: string): unknown {
  const program = isPlain(source) ? source : `(async () => {${source}\n})()`;
  return (0, eval)(`${program}\n//# sourceURL=${FILE}`);
}

/** Itself if JSON can hold it, and else a list or a text. */
function portable(_key: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) return [...value];
  const isText = ["bigint", "function", "symbol"].includes(typeof value) || value instanceof Error;
  return isText || (typeof value === "number" && !Number.isFinite(value)) ? String(value) : value;
}

function asJson(value: unknown): string {
  try {
    return JSON.stringify(value, portable) ?? "null";
  } catch {
    return JSON.stringify(String(value));
  }
}

/** Names the script's own line, which is what its writer needs in order to repair it. */
function failure(thrown: unknown, output: string): Failure {
  const { kind, message, hint } = Failure.from(thrown);
  const { stack = "", lineNumber } = Object(thrown) as { stack?: string; lineNumber?: number };
  const line = /script\.js:(\d+)/.exec(stack)?.[1] ?? (thrown instanceof SyntaxError ? lineNumber : undefined);
  const [place, trace] = line === undefined ? ["", FILE] : [`line ${line}: `, `${FILE}:${line}`];
  return new Failure(place + message, { kind: kind === "panic" ? "error" : kind, hint, trace, data: { output } });
}

export const interpret = node(async ({ source, data }: { source: string; data: unknown }) => {
  let output = "";
  const write = (text: unknown): true => ((output += String(text)), true);
  const log = (...values: unknown[]): void =>
    void write(`${values.map((value) => (typeof value === "object" ? asJson(value) : String(value))).join(" ")}\n`);
  Object.assign(console, { log, debug: log, info: log, warn: log, error: log });
  Object.assign(process.stdout, { write });
  Object.assign(globalThis, { data, fs });
  try {
    const result: unknown = JSON.parse(asJson(await evaluate(source)));
    return { result, output };
  } catch (thrown) {
    throw failure(thrown, output);
  }
});
