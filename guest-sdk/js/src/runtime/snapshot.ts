// The plugin whose modules are evaluated once, while it is built.

import { Failure } from "../failure.js";
import { check } from "../schema.js";
import { firstTouchOf } from "./freezing.js";
import { type Bundle, type Plugin, exportsOf, load } from "./exports.js";
import { authorsTrace, useLineTable } from "./trace.js";

/** What is printed here, the person who builds sees. */
export async function snapshot(bundle: Bundle, lineTable: string): Promise<object> {
  useLineTable(() => lineTable);
  const globals = new Set(Reflect.ownKeys(globalThis));
  let plugin: Plugin;
  const touch = await firstTouchOf(async () => void (plugin = await load(bundle))).catch((thrown: unknown) => {
    const { message, trace = "" } = Failure.from(thrown);
    console.log(`error: the plugin's top-level code failed: ${message}\n${trace.replace(/^/gm, "  ")}`);
    throw new Error("reported");
  });
  if (touch === undefined) {
    await firstTouchOf(() => warmUp(plugin));
    return exportsOf(() => plugin);
  }
  const place = authorsTrace(touch.stack)?.replace(/^/gm, "  ") ?? "";
  console.log(`note: top-level code ${touch.what}, so all top-level code will run afresh in each node\n${place}`);
  console.log("hint: nodes start sooner if that moves into a function");
  for (const added of Reflect.ownKeys(globalThis)) if (!globals.has(added)) Reflect.deleteProperty(globalThis, added);
  return exportsOf(() => load(bundle));
}

/** Libraries compile a schema when it is first used, which would otherwise be in every node. */
async function warmUp({ nodes }: Plugin): Promise<void> {
  const schemas = [...nodes.values()].flatMap(({ options }) => [options.input, options.output]);
  await Promise.allSettled(schemas.map(async (schema) => check(schema, {}, "")));
}
