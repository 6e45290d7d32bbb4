import * as graph from "plane:node/graph@0.1.0";

import { host } from "./host.js";

/**
 * Adds an installed pack, or the bytes of a `.wasm`, to the run. Gives the `NAME` by which `call` reaches its
 * nodes, as `NAME/node`. They get no grants but those that their calls pass on.
 */
export function load(plugin: string | Uint8Array): string {
  return host(() =>
    graph.load(typeof plugin === "string" ? { tag: "installed", val: plugin } : { tag: "bytes", val: plugin }),
  );
}
