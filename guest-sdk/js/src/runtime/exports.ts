// Loads the author's bundle, and answers the plugin's two exports from what it declares.

import "./globals.js";
import "./web.js";

import type { Outcome } from "plane:node/types@0.1.0";

import { Next } from "../child.js";
import { defaultsOf } from "../config.js";
import { Failure, invalid, lower } from "../failure.js";
import * as plane from "../index.js";
import { Raw, encode } from "../json.js";
import { Node, declared } from "../node.js";
import { type Schema, check, jsonSchema } from "../schema.js";
import * as files from "./files.js";
import { fail, leftovers, wake } from "./loop.js";
import { rehearse } from "./rehearsal.js";
import { unlessRejected, watchRejections } from "./rejections.js";

/** What the builder's entry module fills in. */
interface Loaded {
  exports: Record<string, unknown>;
  package: { name: string; version?: string; description?: string };
}

/** The author's modules as one function. Their imports of the SDK are its first argument. */
export type Bundle = (sdk: { plane: typeof plane; files: typeof files }, loaded: Partial<Loaded>) => Promise<void>;

export interface Plugin extends Loaded {
  nodes: Map<string, Node>;
}

export async function load(bundle: Bundle): Promise<Plugin> {
  Object.assign(declared, { nodes: [], plugin: {}, configs: [] });
  const loaded = {} as Loaded;
  await bundle({ plane, files }, loaded);
  const { default: entry, ...named } = loaded.exports;
  for (const [name, exported] of Object.entries(named)) if (exported instanceof Node) exported.name ??= name;
  if (entry instanceof Node) entry.name ??= "main";
  const nodes = new Map<string, Node>();
  for (const node of declared.nodes) {
    if (node.name === undefined) continue;
    if (nodes.has(node.name)) throw invalid(`two nodes are named \`${node.name}\``, "rename one of them");
    nodes.set(node.name, node);
  }
  if (nodes.size === 0) throw invalid("the main file exports no node", "write `export const greet = node(…)` there");
  return { ...loaded, nodes };
}

function description({ nodes, exports, package: { name: packageName, version, description } }: Plugin): string {
  const { name = packageName, grants } = declared.plugin;
  const likeness = (text: string): string => text.replace(/[-_]/g, "").toLowerCase();
  const namesake = [...nodes.keys()].find((node) => nodes.size === 1 || likeness(node) === likeness(name));
  const defaults = declared.configs.flatMap((schema) => defaultsOf(jsonSchema(schema, "input")) ?? []);
  return JSON.stringify({
    name,
    version,
    description: description || undefined,
    entry: exports["default"] instanceof Node ? exports["default"].name : namesake,
    grants,
    config: defaults.length > 0 ? Object.assign({}, ...defaults) : undefined,
    nodes: Array.from(nodes, ([name, { options }]) => ({
      name,
      description: options.description,
      input: jsonSchema(options.input, "input"),
      output: jsonSchema(options.output, "output"),
      commands: Object.entries(options.commands ?? {}).map(([name, schema]) => {
        const input = jsonSchema(schema, "input");
        return { name, description: input?.["description"], input };
      }),
    })),
  });
}

/** Each `await` costs a node that has nothing to wait for a good part of its time. */
function isPending(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | undefined)?.then === "function";
}

function andThen<T>(value: unknown, proceed: (value: never) => T | Promise<T>): T | Promise<T> {
  return isPending(value) ? Promise.resolve(value as never).then(proceed) : proceed(value as never);
}

function runNode({ options, body }: Node, json: string): Outcome | Promise<Outcome> {
  return andThen(check(options.input, JSON.parse(json), "the input"), (input) =>
    andThen(body(input), (result: unknown) => {
      if (result instanceof Next) return andThen(leftovers(false), () => ({ tag: "next", val: result.step }) as const);
      return andThen(result instanceof Raw ? result : check(options.output, result, "the result"), (output) => {
        const done = { tag: "done", val: encode(output, "the result") } as const;
        return andThen(leftovers(true), () => done);
      });
    }),
  );
}

function failed(thrown: unknown): Outcome {
  return { tag: "failed", val: lower(Failure.from(thrown)) };
}

/** No node can have this name. The builder runs it once, as the last thing before the snapshot. */
const REHEARSAL = "";

/** The interface `plane:node/nodes`. `schemas` are known to check `{}` at once and without the host. */
export function exportsOf(plugin: () => Plugin | Promise<Plugin>, schemas: Schema[] = []): object {
  watchRejections();
  return {
    async describe(): Promise<string> {
      try {
        return description(await plugin());
      } catch (thrown) {
        const { message, trace, hint } = Failure.from(thrown);
        const advice =
          "top-level code also runs with no grants or variables, to describe the plugin; do the work in a node";
        return fail(
          new Failure(`the plugin did not load: ${message}`, { kind: "invalid", trace, hint: hint ?? advice }),
        );
      }
    },

    run(name: string, json: string): Outcome | Promise<Outcome> {
      if (name === REHEARSAL) return runNode(new Node({}, () => rehearse(schemas)), json);
      try {
        const outcome = andThen(plugin(), ({ nodes }: Plugin) => {
          const node = nodes.get(name);
          if (node === undefined) throw invalid(`this plugin has no node \`${name}\``);
          return andThen(runNode(node, json), unlessRejected<Outcome>);
        });
        if (!(outcome instanceof Promise)) return outcome;
        // So that a promise which never settles is noticed.
        wake();
        return outcome.catch(failed);
      } catch (thrown) {
        return failed(thrown);
      }
    },
  };
}
