// Tunes what ComponentizeJS generates. As they come, its bindings never free an import's arguments,
// walk each string a character at a time, and build a debugging message for every call.
//
// Invariant: each change must find its place, so another version of the tool fails here and not in a node.

import { pathToFileURL } from "node:url";

import { toolFile } from "./places.js";

interface Splicer {
  spliceBindings(engine: Buffer, ...given: unknown[]): { jsBindings: string };
  stubWasi(wasm: Uint8Array, features: unknown, wit: string): Uint8Array;
}

const HELPERS = `
const lent = [];
function lend(old, oldSize, alignment, size) {
  const pointer = $realloc(old, oldSize, alignment, size);
  lent.push(pointer);
  return pointer;
}
function reclaim() {
  while (lent.length > 0) $dealloc(lent.pop());
}
function _utf8AllocateAndEncode(text, allocate, memory) {
  if (typeof text !== "string") throw new TypeError("expected a string, not " + typeof text);
  if (text === "") return { ptr: 1, len: 0 };
  const room = text.length * 3;
  const ptr = allocate(0, 0, 1, room);
  return { ptr, len: TEXT_ENCODER_UTF8.encodeInto(text, new Uint8Array(memory.buffer, ptr, room)).written };
}
const SETTLED = Promise.resolve();`;

/** Most nodes wait for nothing, and each promise that the engine makes captures a stack. */
const RUN_WITHOUT_AWAIT = `ret = nodes010Run(result0, result1);
  return "tag" in ret ? (lowerOutcome(ret, arg4), SETTLED) : ret.then((outcome) => lowerOutcome(outcome, arg4));
}
function lowerOutcome(ret, arg4) {`;

/** It comes after the engine's last collection, which would discard what a first call sets up. */
const REHEARSAL = `$&
  const rehearsed = _utf8AllocateAndEncode("{}", $realloc, $memory);
  export_nodes_0_1_0$run(1, 0, rehearsed.ptr, rehearsed.len, $realloc(0, 0, 8, 256));`;

const CHANGES: [RegExp, string][] = [
  [/\$realloc(?=\(0, 0,|, \$memory\))/g, "lend"],
  // An export's result must outlive its function, and the instance ends with it.
  [/_debugLog\('\[Instruction::Return\]', \{\s+funcName: '(?!run'|describe')[^}]*\}\);/g, "reclaim();"],
  [/_debugLog\('[^']*'(, \{[^}]*\})?\);/g, ""],
  [/^function _utf8AllocateAndEncode\([^]*?^\}/m, HELPERS],
  [/^async (?=function export_nodes_0_1_0\$run\()/m, ""],
  [/ret = await nodes010Run\(result0, result1\);/, RUN_WITHOUT_AWAIT],
  [/verifyInterfaceFn\(nodes010Run, .*/, REHEARSAL],
];

function mend(bindings: string): string {
  return CHANGES.reduce((code, [pattern, replacement]) => {
    if (code.search(pattern) < 0) throw new Error(`the generated bindings have nothing like ${pattern}`);
    return code.replace(pattern, replacement);
  }, bindings);
}

/** The instructions that store SpiderMonkey's default `JSGC_MAX_BYTES`, 32 MiB, and the same with all bits set. */
const HEAP_LIMIT = Buffer.from("4190126a4180808010360200", "hex");
const NO_HEAP_LIMIT = Buffer.from("4190126a41ffffff7f360200", "hex");

/** A million small objects would exhaust the engine's own limit, which has no setting. The node's limit stays. */
function withoutHeapLimit(engine: Buffer): Buffer {
  const place = engine.indexOf(HEAP_LIMIT);
  if (place < 0 || place !== engine.lastIndexOf(HEAP_LIMIT)) throw new Error("the engine's heap limit has moved");
  NO_HEAP_LIMIT.copy(engine, place);
  return engine;
}

export async function tuneComponentize(): Promise<void> {
  const module = toolFile("@bytecodealliance/componentize-js/lib/spidermonkey-embedding-splicer.js");
  const { splicer } = (await import(pathToFileURL(module).href)) as { splicer: Splicer };
  const { spliceBindings, stubWasi } = splicer;
  // Every import slows each node's start, and only the SDK, not the engine beneath it, needs files.
  splicer.stubWasi = (wasm, features) => stubWasi(wasm, features, "package plane:js; world engine {}");
  splicer.spliceBindings = (engine, ...given) => {
    const spliced = spliceBindings(withoutHeapLimit(engine), ...given);
    return { ...spliced, jsBindings: mend(spliced.jsBindings) };
  };
}
