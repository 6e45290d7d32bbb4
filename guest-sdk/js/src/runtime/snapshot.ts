// The plugin whose modules are evaluated once, while it is built.

import { Failure } from "../failure.js";
import { firstTouchOf } from "./freezing.js";
import { type Bundle, type Plugin, exportsOf, load } from "./exports.js";
import { rehearsable } from "./rehearsal.js";
import { authorsTrace, useLineTable } from "./trace.js";

/** What is printed here, the person who builds sees. */
export async function snapshot(bundle: Bundle, lineTable: string): Promise<object> {
  useLineTable(() => lineTable);
  const globals = new Set(Reflect.ownKeys(globalThis));
  let plugin!: Plugin;
  const touch = await firstTouchOf(async () => void (plugin = await load(bundle))).catch((thrown: unknown) => {
    const { message, hint, trace = "" } = Failure.from(thrown);
    console.log(`error: the plugin did not load: ${message}\n${trace.replace(/^/gm, "  ")}`);
    if (hint !== undefined) console.log(`hint: ${hint}`);
    throw new Error("reported");
  });
  if (touch === undefined) return exportsOf(() => plugin, await rehearsable(plugin.nodes.values()));
  const place = authorsTrace(touch.stack)?.replace(/^/gm, "  ") ?? "";
  console.log(`note: top-level code ${touch.what}, so all top-level code will run afresh in each node\n${place}`);
  console.log("hint: nodes start sooner if that moves into a function");
  for (const added of Reflect.ownKeys(globalThis)) if (!globals.has(added)) Reflect.deleteProperty(globalThis, added);
  return exportsOf(() => load(bundle));
}
