import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** The copy of the SDK that this runs from. */
export const SDK = dirname(import.meta.dirname);

export function sdkFile(path: string): string {
  return join(SDK, "src", path);
}

/** A file in one of the tools' packages, whether or not the package exports it. */
export function toolFile(path: string): string {
  return join(SDK, "node_modules", path);
}

export const resolveTool = createRequire(import.meta.url).resolve;
