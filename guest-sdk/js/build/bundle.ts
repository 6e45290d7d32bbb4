// Bundles the author's modules and their dependencies into one function, which the SDK's runtime calls.

import { type BuildFailure, type Message, type Plugin, build, formatMessages } from "esbuild";
import rewritePattern from "regexpu-core";

import { explain, nodeModules } from "./builtins.js";
import { BuildError } from "./errors.js";
import { lineTable } from "./lines.js";
import { SDK, sdkFile } from "./places.js";

/** These are in the runtime already, and reach the bundle as fields of its first argument. */
const PROVIDED = { plane: sdkFile("index.ts"), files: sdkFile("runtime/files.ts") };

async function exportsOf(file: string): Promise<string[]> {
  const { metafile } = await build({ entryPoints: [file], format: "esm", write: false, metafile: true });
  return Object.values(metafile.outputs).flatMap((output) => output.exports);
}

const sdkModules: Plugin = {
  name: "plane",
  setup(bundler) {
    bundler.onResolve({ filter: /^plane$/ }, () => ({ path: PROVIDED.plane }));
    bundler.onLoad({ filter: /(index|files)\.ts$/ }, async ({ path }) => {
      const [field] = Object.entries(PROVIDED).find(([, file]) => file === path) ?? [];
      return field ? { contents: `export const { ${await exportsOf(path)} } = __planeSdk.${field};` } : undefined;
    });
  },
};

export interface Bundled {
  code: string;
  lines: string;
  inputs: string[];
}

export async function bundle(entry: string, about: object): Promise<Bundled> {
  const contents = `import * as exports from ${JSON.stringify(entry)};
    Object.assign(__planeLoaded, { exports, package: ${JSON.stringify(about)} });`;
  const result = await build({
    stdin: { contents, resolveDir: SDK, sourcefile: "entry.js" },
    bundle: true,
    format: "esm",
    banner: { js: `(async function (__planeSdk, __planeLoaded) { "use strict";` },
    footer: { js: "})" },
    // A node has a worker's globals, so it takes the builds that packages offer to workers and browsers.
    platform: "browser",
    conditions: ["worker", "module"],
    target: "es2024",
    supported: { "regexp-unicode-property-escapes": false },
    define: { "process.env.NODE_ENV": '"production"', "import.meta": '{"url": "file:///plugin.js"}' },
    inject: [sdkFile("node/buffer-global.ts")],
    plugins: [sdkModules, nodeModules],
    // The interpreter parses the bundle in every node. Names stay, for traces.
    minifyWhitespace: true,
    lineLimit: 200,
    legalComments: "none",
    sourcemap: "external",
    sourcesContent: false,
    outfile: "plugin.js",
    write: false,
    metafile: true,
    logLevel: "silent",
  }).catch(async (failure: BuildFailure) => {
    throw new BuildError(await format(explain(failure.errors), "error"));
  });
  if (result.warnings.length > 0) console.error(await format(result.warnings, "warning"));
  const output = (ending: string): string => result.outputFiles.find(({ path }) => path.endsWith(ending))?.text ?? "";
  return {
    code: spellOutProperties(output(".js")),
    lines: lineTable(output(".js.map")),
    inputs: Object.keys(result.metafile.inputs),
  };
}

async function format(messages: Message[], kind: "error" | "warning"): Promise<string> {
  return (await formatMessages(messages, { kind, color: process.stderr.isTTY === true })).join("").trimEnd();
}

/** The engine has no Unicode tables for `\p{…}`. esbuild writes such a literal as a call, with strings. */
function spellOutProperties(code: string): string {
  return code.replace(
    /new RegExp\(("(?:[^"\\]|\\[^])*"),(\s*)"([a-z]*[uv][a-z]*)"\)/g,
    (call, quoted, space, flags) => {
      if (!/\\\\p\{/i.test(quoted)) return call;
      const lineEnds = "\n".repeat(quoted.split("\n").length - 1);
      try {
        const source = JSON.parse(quoted.replaceAll("\\\n", "")) as string;
        const pattern = rewritePattern(source, flags, { unicodePropertyEscapes: "transform" });
        return `new RegExp(${JSON.stringify(pattern)},${lineEnds}${space}"${flags}")`;
      } catch {
        // It then fails only if it is used.
        return call;
      }
    },
  );
}
