// Node's own modules: those that a node has, and what to use in place of the others.

import { isBuiltin } from "node:module";

import type { Message, OnLoadResult, Plugin } from "esbuild";

import { resolveTool, sdkFile } from "./places.js";

const OWN = ["crypto", "fs", "fs/promises", "process", "timers/promises"];
const COMMON_JS = new Map([
  ["events", "events/events.js"],
  ["stream", "readable-stream/lib/ours/browser.js"],
]);
/** Those that `unenv` implements in full, or that only describe the machine. */
const PORTABLE = [
  ...["assert", "assert/strict", "buffer", "os", "path", "path/posix", "punycode", "querystring"],
  ...["string_decoder", "timers", "tty", "url", "util", "util/types"],
];

const NATIVE_LOADERS = /^(bindings|node-gyp-build(-optional-packages)?|@mapbox\/node-pre-gyp)$/;

const NETWORK = "a node has no sockets; use `fetch`, or a package that is built on it";
const PARALLEL = "a node has no threads or processes; start child nodes with `call` for parallel work";
const INSTEAD: Record<string, string> = {
  ...Object.fromEntries(["dgram", "dns", "http", "http2", "https", "net", "tls"].map((name) => [name, NETWORK])),
  ...Object.fromEntries(["child_process", "cluster", "worker_threads"].map((name) => [name, PARALLEL])),
  perf_hooks: "use the global `performance`",
  readline: "ask people with plane's `ask`, or split a file's text into lines",
  zlib: "use the globals `CompressionStream` and `DecompressionStream`",
};
const OTHERWISE = "use a package that runs in browsers or workers, or write that step as a node in another language";

function standIn(name: string, importer: string): string | undefined {
  if (OWN.includes(name)) return sdkFile(`node/${name.replace("/", "-")}.ts`);
  if (COMMON_JS.has(name)) return resolveTool(COMMON_JS.get(name) as string);
  const isWithinUnenv = importer.includes("/node_modules/unenv/") && isBuiltin(name);
  return PORTABLE.includes(name) || isWithinUnenv ? resolveTool(`unenv/node/${name}`) : undefined;
}

function culprit(file: string): string {
  const name = /^.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file)?.[1];
  return name === undefined ? "this file" : `the package \`${name}\``;
}

export const nodeModules: Plugin = {
  name: "plane",
  setup(bundler) {
    const native = (file: string): OnLoadResult => ({
      errors: [{ text: `${culprit(file)} needs native code`, notes: [{ text: OTHERWISE }] }],
    });
    bundler.onResolve({ filter: NATIVE_LOADERS }, ({ importer }) => native(importer));
    bundler.onLoad({ filter: /\.node$/ }, ({ path }) => native(path));
    // The others stay unresolved, which is an error unless the importer can do without them.
    bundler.onResolve({ filter: /^(node:)?[a-z_/]+$/ }, ({ path, kind, importer }) => {
      const name = path.replace(/^node:/, "");
      const file = standIn(name, importer);
      if (file === undefined) return undefined;
      const isRequired = kind === "require-call" && !COMMON_JS.has(name);
      return isRequired ? { path: name, namespace: "required", pluginData: file } : { path: file, sideEffects: false };
    });
    // `require` gives a module's default export, as it does in Node.
    bundler.onLoad({ filter: /./, namespace: "required" }, ({ pluginData }) => ({
      contents: `module.exports = require(${JSON.stringify(pluginData)}).default;`,
      resolveDir: "/",
    }));
  },
};

/** Rewords esbuild's errors about Node's modules, keeping one for each module and package. */
export function explain(errors: Message[]): Message[] {
  const explained = errors.map((error) => {
    const who = culprit(error.location?.file ?? "");
    const reworded = (text: string, note: string): Message => ({
      ...error,
      text,
      notes: [{ text: note, location: null }],
    });
    const module = /^Could not resolve "(?:node:)?(.*)"$/.exec(error.text)?.[1];
    if (module !== undefined && isBuiltin(`node:${module}`)) {
      return reworded(`${who} needs Node's \`${module}\``, INSTEAD[module.replace(/\/.*/, "")] ?? OTHERWISE);
    }
    if (module !== undefined && !module.startsWith(".")) return reworded(error.text, "add it with `npm install`");
    const [, file, name] =
      /^No matching export in "(?:.*\/)?src\/node\/(.*)\.ts" for import "(.*)"$/.exec(error.text) ?? [];
    if (file === undefined) return { ...error, pluginName: "" };
    return reworded(
      `${who} needs \`${name}\` of Node's \`${file.replace("-", "/")}\``,
      "plane's manual lists what a node has",
    );
  });
  const keyOf = ({ text, location }: Message): string =>
    text.startsWith("the package") ? text : text + JSON.stringify(location);
  return [...new Map(explained.map((error) => [keyOf(error), error])).values()];
}
