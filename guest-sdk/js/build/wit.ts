// Puts together the WIT that a plugin is built against.

import { cpSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { SDK, sdkFile, toolFile } from "./places.js";

const WASI = toolFile("@bytecodealliance/jco/lib/wit/builtin/0.2.12");
/** Older than the engine's own, so that it may be a subset, and not one whose imports ComponentizeJS stubs out. */
const WASI_VERSION = "0.2.9";

function inOurVersion(file: string): string {
  return readFileSync(file, "utf8").replace(/(?<=wasi:[\w/-]+@)0\.2\.\d+/g, WASI_VERSION);
}

export function assembleWit(directory: string): void {
  const plane = join(directory, "deps/plane");
  mkdirSync(plane, { recursive: true });
  cpSync(join(SDK, "world.wit"), join(directory, "world.wit"));
  cpSync(join(SDK, "wit/node.wit"), join(plane, "node.wit"));
  writeFileSync(join(plane, "pollables.wit"), inOurVersion(join(SDK, "wit/with-wasi/pollables.wit")));

  // A plugin imports every function in its WIT, and each import slows each node's start.
  const declarations = readFileSync(sdkFile("imports.d.ts"), "utf8");
  const ifUsed = (declaration: string, name: string): string =>
    declarations.includes(` ${name.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase())}(`) ? declaration : "";
  for (const name of readdirSync(WASI)) {
    const bare = inOurVersion(join(WASI, name, "package.wit")).replace(/^\s*\/\/.*$/gm, "");
    writeFileSync(
      join(directory, `deps/${name}.wit`),
      bare.replace(/(?:@unstable.*\s*)?%?([\w-]+): (?:static )?func\([^;]*;/g, ifUsed),
    );
  }
}
