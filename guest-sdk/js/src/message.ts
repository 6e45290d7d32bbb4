// Commands from people, and notifications from other runs.

import * as wait from "plane:node/wait@0.1.0";

import { Failure, invalid } from "./failure.js";
import { checkOptions, host, timeoutOf } from "./host.js";
import { encode } from "./json.js";
import { report } from "./report.js";
import { Contender } from "./runtime/contest.js";
import { type Interest, nextMessage } from "./runtime/loop.js";
import { type Parsed, type Schema, check } from "./schema.js";

/** The schema of each command's body, by the command's name. */
export type Commands = Readonly<Record<string, Schema>>;

/** A command that has been received. Its `name` tells the type of its `body`. */
export type Message<Of extends Commands> = {
  [Name in keyof Of]: {
    name: Name;
    body: Parsed<Of[Name]>;
    /** Answers whoever sent the command. They stop waiting at the node's next `receive`. */
    reply(body: unknown): void;
  };
}[keyof Of];

interface Options {
  /** Milliseconds, after which it gives `undefined`. */
  timeout?: number | undefined;
  /** Withdraws the wait. */
  signal?: AbortSignal | undefined;
}

/**
 * Waits for the next of the `commands` that the node declares. If it loses a `Promise.race`, it takes no
 * command until it is awaited again.
 */
export function receive<Of extends Commands>(commands: Of, options?: Omit<Options, "timeout">): Promise<Message<Of>>;
export function receive<Of extends Commands>(commands: Of, options: Options): Promise<Message<Of> | undefined>;
export function receive(commands: Commands, options: Options = {}): Promise<Message<Commands> | undefined> {
  const interest: Interest = { isWanted: true };
  return new Contender(take(commands, options, interest), (isWanted) => {
    interest.isWanted = isWanted;
    interest.changed?.();
  });
}

async function take(commands: Commands, options: Options, interest: Interest): Promise<Message<Commands> | undefined> {
  checkOptions(options, ["timeout", "signal"]);
  if (typeof commands !== "object") throw invalid("`receive` needs the commands that the node declares");
  for (;;) {
    const message = await nextMessage(timeoutOf(options.timeout), options.signal, interest);
    if (message === undefined) return undefined;
    const { id, name } = message;
    if (!Object.hasOwn(commands, name)) {
      throw invalid(`\`receive\` was not given the command \`${name}\``, "pass it all that the node declares");
    }
    const reply = (body: unknown): void => {
      const json = encode(body, "the reply");
      host(() => wait.reply(id, json));
    };
    try {
      return { name, body: await check(commands[name], JSON.parse(message.body), `the command \`${name}\``), reply };
    } catch (error) {
      // The host knows nothing of refinements, and a sender's mistake must not end the node.
      if (!(error instanceof Failure && error.kind === "invalid")) throw error;
      report.warn(error.message);
      reply({ error: error.message });
    }
  }
}
