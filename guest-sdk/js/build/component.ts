// Makes components of the SDK's runtime with ComponentizeJS.

import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { componentize } from "@bytecodealliance/componentize-js";
import { _addPreopen } from "@bytecodealliance/preview2-shim/filesystem";
import { build } from "esbuild";

import { tuneBindings } from "./bindings.js";
import { BuildError } from "./errors.js";
import { SDK, sdkFile, toolFile } from "./places.js";

const WASI_VERSION = "0.2.12";

export async function interpreter(output: string): Promise<void> {
  await makeComponent(output, `export { nodes } from ${JSON.stringify(sdkFile("runtime/interpreter.ts"))};`);
}

/** `bundled` is the output of the task `bundle`. */
export async function snapshot(output: string, bundled: string): Promise<void> {
  const read = (file: string): string => readFileSync(join(bundled, file), "utf8");
  const main = `import { snapshot } from ${JSON.stringify(sdkFile("runtime/snapshot.ts"))};
    import bundle from "./plugin.js";
    export const nodes = await snapshot(bundle, ${JSON.stringify(read("lines"))});`;
  await makeComponent(output, main, `export default ${read("plugin.js")}`);
}

async function makeComponent(output: string, main: string, bundle = ""): Promise<void> {
  const work = join(output, "work");
  assembleWit(join(work, "wit"));
  writeFileSync(join(work, "plugin.js"), bundle);
  await build({
    stdin: { contents: main, resolveDir: work },
    bundle: true,
    format: "esm",
    external: ["plane:*", "wasi:*", "./plugin.js"],
    outfile: join(work, "main.js"),
  });
  await tuneBindings();
  // ComponentizeJS reads the WIT from inside a component of its own.
  _addPreopen(work, work);
  // The top-level code that it runs can read the working directory, so that must be no one's own.
  process.chdir(work);
  const options = { sourcePath: join(work, "main.js"), witPath: join(work, "wit"), worldName: "plugin" };
  const { component } = await componentize({ ...options, disableFeatures: ["fetch-event"] }).catch((error: Error) => {
    throw new BuildError(error.message.includes("Error: reported") ? "" : `error: ${error.message}`);
  });
  process.chdir(output);
  writeFileSync(join(output, "plugin.wasm"), component);
  rmSync(work, { recursive: true });
}

function assembleWit(directory: string): void {
  const plane = join(directory, "deps/plane");
  cpSync(toolFile(`@bytecodealliance/jco/lib/wit/builtin/${WASI_VERSION}`), join(directory, "deps"), { recursive: true });
  cpSync(join(SDK, "world.wit"), join(directory, "world.wit"));
  cpSync(join(SDK, "wit/node.wit"), join(plane, "node.wit"));
  // Any 0.2 release would link, but the parser takes only the very one that it is given.
  const pollables = readFileSync(join(SDK, "wit/with-wasi/pollables.wit"), "utf8");
  writeFileSync(join(plane, "pollables.wit"), pollables.replace(/(?<=wasi:io\/poll@)0\.2\.\d+/, WASI_VERSION));
}
