// Turns values into the JSON that passes between nodes.
//
// Invariant: nothing that `JSON.stringify` would quietly turn into `null` or `{}` gets through.

import { Failure, invalid } from "./failure.js";

/** The JSON of a `T`. It fits wherever a node takes a `T`, and is passed on without being parsed. */
export class Raw<T> {
  constructor(readonly json: string) {}

  parse(): T {
    return JSON.parse(this.json) as T;
  }

  toJSON(): T {
    return this.parse();
  }
}

export function encode(value: unknown, what: string): string {
  if (value instanceof Raw) return value.json;
  try {
    const json = (JSON.stringify(value) as string | undefined) ?? "null";
    // A replacer is slow, so it runs only if something may have been lost.
    if (json.includes("null") || json.includes("{}")) JSON.stringify(value, refuseLoss);
    return json;
  } catch (error) {
    throw invalid(`${what} has no JSON form: ${(error as Error).message}`, (error as Partial<Failure>).hint);
  }
}

function refuseLoss(key: string, value: unknown): unknown {
  if (typeof value === "number" ? !Number.isFinite(value) : typeof value === "object" && isOpaque(value)) {
    const kind = typeof value === "number" ? String(value) : `a ${(value as object).constructor.name}`;
    const hint = value instanceof Promise ? "await it" : "use plain objects, arrays, strings and finite numbers";
    throw new Failure(`${key === "" ? "it" : `\`${key}\``} is ${kind}`, { hint });
  }
  return value;
}

const OPAQUE = [Map, Set, Promise, Error, RegExp, ArrayBuffer, Blob, Response, Headers];

function isOpaque(value: object | null): boolean {
  if (value === null || Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype) return false;
  return OPAQUE.some((type) => value instanceof type);
}
