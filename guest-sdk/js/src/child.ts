// Starts children.
//
// Invariant: a child's outcome is taken only once it is awaited, so the host still sees a failure
// that nobody received.

import * as graph from "plane:node/graph@0.1.0";
import { ofChild } from "plane:node/runs@0.1.0";
import type * as wit from "plane:node/types@0.1.0";

import { invalid } from "./failure.js";
import { checkOptions, host, timeoutOf, whole } from "./host.js";
import { Raw, encode } from "./json.js";
import { Node } from "./node.js";
import { background } from "./runtime/children.js";
import { successes } from "./runtime/loop.js";
import * as strands from "./runtime/strands.js";
import type { Untyped } from "./schema.js";

/** When a failed node is tried again. No retry repeats a write that succeeded. */
export interface Retry {
  /** All attempts, the first included. */
  attempts: number;
  /** The first pause, in milliseconds: a second unless given. */
  delay?: number;
  /** How many times longer each pause is than the one before: 2 unless given. */
  factor?: number;
  /** The longest pause, in milliseconds: a minute, or `delay` if that is longer. */
  maxDelay?: number;
}

export interface StepOptions {
  /** Tells this node from its siblings in views. */
  label?: string;
  /** The children that led to this step. By default, those whose results came since the last start. */
  causes?: readonly Child<unknown>[];
  /** Wall-clock milliseconds for each attempt. */
  timeout?: number;
  /** A number of attempts, or a whole policy. */
  retry?: number | Retry;
  /** Keeps only these of the caller's grants: `read=PATH`, `write=PATH`, `net=HOST`, `env=NAME`, `secret=NAME`. */
  grants?: readonly string[];
  /** Lower limits than the caller's, such as `{ memory: "64MiB", nodes: 100 }`. */
  limits?: Readonly<Record<string, string | number>>;
  /** Has the child cancelled, rather than awaited, when the caller returns. */
  background?: boolean;
  /** Runs the node as a linked child run with a log of its own. */
  ownRun?: boolean;
}

/** A child that has been started. Await it for its result. */
export class Child<T> implements Promise<T> {
  #json: Promise<string> | undefined;

  /** @param id Stays valid through `next`; see {@link child}. */
  constructor(readonly id: number) {}

  get [Symbol.toStringTag](): string {
    return "Child";
  }

  #outcome(): Promise<string> {
    return (this.#json ??= successes([this.id], 1, onlyResult));
  }

  then<A = T, B = never>(
    fulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    rejected?: ((failure: Untyped) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    const take = (json: string): A | PromiseLike<A> => (fulfilled ? fulfilled(JSON.parse(json)) : JSON.parse(json));
    return this.#outcome().then(take, rejected);
  }

  catch<B = never>(rejected?: ((failure: Untyped) => B | PromiseLike<B>) | null): Promise<T | B> {
    return this.then(undefined, rejected);
  }

  finally(settled?: (() => void) | null): Promise<T> {
    return this.then().finally(settled);
  }

  /** Waits for the result, and leaves it unparsed. */
  async raw(): Promise<Raw<T>> {
    return new Raw(await this.#outcome());
  }

  /** Cancels the child and its descendants. Does nothing to one that has ended. */
  cancel(): void {
    host(() => graph.cancel(this.id));
  }

  /** The id of the run that a child started with `ownRun` stands for. */
  runId(): string {
    return host(() => ofChild(this.id));
  }

  toJSON(): never {
    throw invalid("it holds a child", "await the child for its result, or pass on its `id`");
  }
}

function onlyResult(results: Map<number, string>): string {
  return results.values().next().value as string;
}

/** What a node returns to hand its place to a successor, whose result is a `T`. */
export class Next<T> {
  declare private readonly result?: T;

  constructor(readonly step: wit.Step) {}
}

type Arguments<Input> =
  // eslint-disable-next-line @typescript-eslint/no-empty-object-type -- Asks whether every field is optional.
  {} extends Input
    ? [input?: Input | Raw<Input>, options?: StepOptions]
    : [input: Input | Raw<Input>, options?: StepOptions];

/**
 * Starts a node as a child, at once. `target` is a node, or a name: `plugin/node` for another plugin's.
 * A child that is never awaited is still waited for, and its failure fails the caller.
 */
export function call<Output = Untyped, Input = unknown>(
  target: Node<Input, Output> | string,
  ...[input, options]: Arguments<NoInfer<Input>>
): Child<Output> {
  const step = stepOf(target, input, options);
  const id = host(() => graph.spawn(step));
  if (step.background) background.add(id);
  strands.started(id);
  return new Child(id);
}

/** The same as {@link call}. It reads better where the child is awaited later, or not at all. */
export const spawn = call;

/**
 * Return this to hand the node's place, mailbox and unfinished children to a successor with an empty
 * record. An endless loop written this way never gets slower to resume.
 */
export function next<Output = Untyped, Input = unknown>(
  target: Node<Input, Output> | string,
  ...[input, options]: Arguments<NoInfer<Input>>
): Next<Output> {
  return new Next(stepOf(target, input, options));
}

/** The child with this id, which a node before a `next` started. */
export function child<T = Untyped>(id: number): Child<T> {
  return new Child(whole(id, "a child's id"));
}

export function idOf(member: Child<unknown>): number {
  if (member instanceof Child) return member.id;
  throw invalid("expected a child, as `call` gives it", "for other promises, use the functions of `Promise`");
}

function nameOf(target: Node | string): string {
  if (typeof target === "string") return target;
  if (!(target instanceof Node)) throw invalid("only a node can be started", "declare the function with `node(…)`");
  if (target.name !== undefined) return target.name;
  throw invalid("this node has no name", "export it from the plugin's main file, or give it the option `name`");
}

const OPTIONS = ["label", "causes", "timeout", "retry", "grants", "limits", "background", "ownRun"];
const NONE: readonly never[] = [];
const MOST_U32 = 2 ** 32 - 1;

function stepOf(target: Node | string, input: unknown = {}, options?: StepOptions): wit.Step {
  if (options !== undefined) checkOptions(options, OPTIONS);
  return {
    nodeType: nameOf(target),
    input: encode(input, "the input"),
    label: options?.label?.toString(),
    causes: options?.causes?.map(idOf) ?? strands.causesOfNextStart() ?? NONE,
    retry: options?.retry === undefined ? undefined : policyOf(options.retry),
    timeoutMs: timeoutOf(options?.timeout),
    grants: options?.grants,
    limits: options?.limits ? Object.entries(options.limits).map(([name, amount]) => `${name}=${amount}`) : NONE,
    background: options?.background === true,
    ownRun: options?.ownRun === true,
  };
}

function policyOf(retry: number | Retry): wit.Step["retry"] {
  const policy = typeof retry === "object" ? retry : { attempts: retry };
  checkOptions(policy, ["attempts", "delay", "factor", "maxDelay"]);
  const { attempts, delay = 1000, factor = 2, maxDelay = Math.max(60_000, delay) } = policy;
  return {
    attempts: whole(attempts, "`attempts`", MOST_U32),
    delayMs: whole(delay, "`delay`, in milliseconds,"),
    factor: whole(factor, "`factor`", MOST_U32),
    maxDelayMs: whole(maxDelay, "`maxDelay`, in milliseconds,"),
  };
}
