// Makes components of the SDK's runtime with ComponentizeJS.

import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { componentize } from "@bytecodealliance/componentize-js";
import { _addPreopen } from "@bytecodealliance/preview2-shim/filesystem";
import { build } from "esbuild";

import { tuneComponentize } from "./tuning.js";
import { BuildError } from "./errors.js";
import { sdkFile } from "./places.js";
import { assembleWit } from "./wit.js";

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
  await tuneComponentize();
  // ComponentizeJS reads the WIT from inside a component of its own.
  _addPreopen(work, work);
  // The top-level code that it runs can read the working directory, so that must be no one's own.
  process.chdir(work);
  const options = { sourcePath: join(work, "main.js"), witPath: join(work, "wit"), worldName: "plugin" };
  // The SDK has its own `fetch`.
  const disableFeatures: ("http" | "fetch-event")[] = ["http", "fetch-event"];
  const { component } = await componentize({ ...options, disableFeatures }).catch((error: Error) => {
    throw new BuildError(error.message.includes("Error: reported") ? "" : `error: ${error.message}`);
  });
  process.chdir(output);
  writeFileSync(join(output, "plugin.wasm"), component);
  rmSync(work, { recursive: true });
}
