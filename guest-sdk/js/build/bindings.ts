// Mends the bindings that ComponentizeJS generates. As they come, they never free an import's
// arguments, walk each string a character at a time, and build a debugging message for every call.
//
// Invariant: each change must find its place, so another version of the tool fails here and not in a node.

import { toolFile } from "./places.js";

interface Splicer {
  spliceBindings(...given: unknown[]): { jsBindings: string };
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
}`;

const CHANGES: [RegExp, string][] = [
  [/\$realloc(?=\(0, 0,|, \$memory\))/g, "lend"],
  // An export's result must outlive its function, and the instance ends with it.
  [/_debugLog\('\[Instruction::Return\]', \{\s+funcName: '(?!run'|describe')[^}]*\}\);/g, "reclaim();"],
  [/_debugLog\('[^']*'(, \{[^}]*\})?\);/g, ""],
  [/^function _utf8AllocateAndEncode\([^]*?^\}/m, HELPERS],
];

function mend(bindings: string): string {
  return CHANGES.reduce((code, [pattern, replacement]) => {
    if (code.search(pattern) < 0) throw new Error(`the generated bindings have nothing like ${pattern}`);
    return code.replace(pattern, () => replacement);
  }, bindings);
}

export async function tuneBindings(): Promise<void> {
  const module = toolFile("@bytecodealliance/componentize-js/lib/spidermonkey-embedding-splicer.js");
  const { splicer } = (await import(module)) as { splicer: Splicer };
  const splice = splicer.spliceBindings;
  splicer.spliceBindings = (...given) => {
    const spliced = splice(...given);
    return { ...spliced, jsBindings: mend(spliced.jsBindings) };
  };
}
