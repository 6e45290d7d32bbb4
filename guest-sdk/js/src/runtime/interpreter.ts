// The plugin that is built once, and evaluates the bundle that rides at the end of its `.wasm`.

import { read } from "plane:node/source@0.1.0";

import { type Bundle, exportsOf, load } from "./exports.js";
import { BUNDLE, useLineTable } from "./trace.js";

function text(path: string): string {
  return new TextDecoder().decode(read(path));
}

useLineTable(() => text("lines"));

export const nodes = exportsOf(() => load((0, eval)(`${text(BUNDLE)}\n//# sourceURL=${BUNDLE}`) as Bundle));
