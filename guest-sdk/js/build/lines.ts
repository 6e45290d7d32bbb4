// Boils a source map down to the table that `src/runtime/trace.ts` reads.

import { resolve } from "node:path";

import { decode } from "@jridgewell/sourcemap-codec";

import { SDK } from "./places.js";

/** The directory that holds the SDK and the tools, whose frames are of no use to an author. */
const TOOLS = resolve(SDK, "..");

export function lineTable(sourceMap: string): string {
  const { sources, mappings } = JSON.parse(sourceMap) as { sources: string[]; mappings: string };
  const names = sources.map((file) => (resolve(file).startsWith(`${TOOLS}/`) ? null : file));
  const rows = decode(mappings).map((segments) =>
    segments
      .filter(([, file, line], index) => segments[index - 1]?.[1] !== file || segments[index - 1]?.[2] !== line)
      .map(([column, file = -1, line = 0]) => `${column},${file},${line + 1}`)
      .join(" "),
  );
  return [JSON.stringify(names), ...rows].join("\n");
}
