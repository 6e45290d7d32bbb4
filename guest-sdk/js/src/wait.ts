// Waits for time and for people. A waiting node costs no thread and survives restarts.

import * as wait from "plane:node/wait@0.1.0";

import { Failure } from "./failure.js";
import { checkOptions, host, timeoutOf, whole } from "./host.js";
import { encode } from "./json.js";
import { inTurn, startTimer } from "./runtime/loop.js";
import { type Parsed, type Schema, check, jsonSchema } from "./schema.js";

interface Deadline {
  /** Milliseconds, after which it fails with the kind `timeout`. */
  timeout?: number | undefined;
}

/** Unlike a bare `setTimeout`, it throws if the node is cancelled meanwhile. */
export function sleep(milliseconds: number): Promise<void> {
  return new Promise((resolve, reject) => {
    startTimer(whole(milliseconds, "a sleep, in milliseconds,"), resolve, reject);
  });
}

/** Asks a person for text, or for a value that fits `form`. Fails with the kind `rejected` if they decline. */
export function ask<Form extends Schema>(prompt: string, options: Deadline & { form: Form }): Promise<Parsed<Form>>;
export function ask(prompt: string, options?: Deadline): Promise<string>;
export async function ask(prompt: string, options: Deadline & { form?: Schema } = {}): Promise<unknown> {
  checkOptions(options, ["form", "timeout"]);
  const timeout = timeoutOf(options.timeout);
  const form = options.form && JSON.stringify(jsonSchema(options.form, "input") ?? {});
  for (let question = prompt; ;) {
    const answer = await inTurn(() => host(() => wait.ask(question, form, timeout)));
    try {
      return await check(options.form, JSON.parse(answer), "The last answer");
    } catch (error) {
      // The host knows nothing of refinements, and a slip of the hand must not end the node.
      if (!(error instanceof Failure && error.kind === "invalid")) throw error;
      question = `${prompt}\n${error.message}`;
    }
  }
}

/**
 * Asks a person to approve `action` with exactly `params`, and gives their name. Fails with the kind
 * `rejected` if they say no.
 */
export async function approve(action: string, params: unknown, options: Deadline = {}): Promise<string> {
  checkOptions(options, ["timeout"]);
  const json = encode(params, "what is to be approved");
  const timeout = timeoutOf(options.timeout);
  return inTurn(() => host(() => wait.approve(action, json, timeout)));
}
