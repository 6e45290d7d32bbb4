// Declares node types, and the plugin that offers them.

import type { Next } from "./child.js";
import { invalid } from "./failure.js";
import { checkOptions } from "./host.js";
import type { Raw } from "./json.js";
import type { Commands } from "./message.js";
import type { Given, Parsed, Schema, Untyped } from "./schema.js";

export interface NodeOptions<In extends Schema | undefined, Out extends Schema | undefined> {
  /** The name that it is exported under, unless given. */
  name?: string;
  description?: string;
  /** Without a schema, any JSON is accepted. */
  input?: In;
  output?: Out;
  /** The messages that it receives. */
  commands?: Commands;
}

export interface PluginOptions {
  /** The package's name, unless given. */
  name?: string;
  /** The only grants that the plugin may get, such as `net=api.example.com`. */
  grants?: readonly string[];
}

/** A node type that takes an `Input` and gives an `Output`. */
export class Node<Input = Untyped, Output = Untyped> {
  declare private readonly types?: (input: Input) => Output;
  name: string | undefined;

  constructor(
    readonly options: NodeOptions<Schema | undefined, Schema | undefined>,
    readonly body: (input: Untyped) => unknown,
  ) {
    this.name = options.name;
  }
}

/** What the plugin's modules have declared so far. */
export const declared = { nodes: [] as Node[], plugin: {} as PluginOptions, configs: [] as Schema[] };

type Ending<T> = T | Raw<T> | Next<T>;
type Body<Input, Output> = (input: Input) => Ending<Output> | PromiseLike<Ending<Output>>;

/** Declares a node type. Export it from the plugin's main file, or give it a `name`. */
export function node<
  In extends Schema | undefined = undefined,
  Out extends Schema | undefined = undefined,
  Result extends Given<Out> = Given<Out>,
>(
  options: NodeOptions<In, Out>,
  body: Body<Parsed<In>, Result>,
): Node<Given<In>, Out extends Schema ? Parsed<Out> : Result>;
export function node<Input, Output>(body: Body<Input, Output>): Node<Input, Output>;
export function node(...given: [Node["options"], Node["body"]] | [Node["body"]]): Node {
  const [options, body] = given.length === 1 ? [{}, given[0]] : given;
  if (typeof body !== "function") throw invalid("a node needs a function", "write `node({ input }, (input) => …)`");
  checkOptions(options, ["name", "description", "input", "output", "commands"]);
  const made = new Node(options, body);
  declared.nodes.push(made);
  return made;
}

/** Names the plugin, or lists the only grants that it may get. */
export function plugin(options: PluginOptions): void {
  checkOptions(options, ["name", "grants"]);
  Object.assign(declared.plugin, options);
}
