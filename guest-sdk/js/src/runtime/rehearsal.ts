// Sets up once, for a snapshot, what the engine and schema libraries would set up in every node.

import type { Node } from "../node.js";
import { type Schema, check } from "../schema.js";
import { firstTouchOf } from "./freezing.js";

function tryOut(schema: Schema): unknown {
  try {
    return check(schema, {}, "");
  } catch {
    return undefined;
  }
}

/** The schemas that check `{}` at once, and without chance, time or the host. */
export async function rehearsable(nodes: Iterable<Node>): Promise<Schema[]> {
  const safe: Schema[] = [];
  for (const schema of [...nodes].flatMap(({ options }) => [options.input ?? {}, options.output ?? {}])) {
    let verdict: unknown;
    const touch = await firstTouchOf(async () => void (verdict = tryOut(schema)));
    if (touch === undefined && !(verdict instanceof Promise)) safe.push(schema);
  }
  return safe;
}

/** The engine compiles each of its built-in functions when it is first called. */
export function rehearse(schemas: Schema[]): unknown {
  schemas.forEach(tryOut);
  const pairs = Array.from(new Map(Object.entries({ one: 1 })));
  const numbers = [...new Set(pairs.flatMap(([, number]) => [number]))].filter(Number.isSafeInteger);
  const text = numbers.map(String).join().replace(/\d/g, "$&").split(",").includes("1");
  return {
    ...Object.fromEntries(pairs),
    text,
    first: numbers.reduce((first) => first),
    all: numbers.every(Number.isInteger),
  };
}
