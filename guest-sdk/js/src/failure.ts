// The one error type that nodes and the host exchange.
//
// Invariant: a failure from the host or a child keeps its kind, hint and trace when it is thrown on.

import type * as wit from "plane:node/types@0.1.0";

import { authorsTrace } from "./runtime/trace.js";

export type FailureKind =
  "error" | "panic" | "invalid" | "refused" | "limit" | "timeout" | "cancelled" | "rejected" | "diverged";

export interface FailureOptions {
  /** `error` unless given. */
  kind?: FailureKind | undefined;
  /** What to do about it. */
  hint?: string | undefined;
  /** Where it happened, if not where the failure is made. */
  trace?: string | undefined;
  /** Any JSON that the receiver needs in order to handle it. */
  data?: unknown;
  cause?: unknown;
}

const MOST_CAUSES = 8;

/** Why a node or a call failed. It has a JSON form, so it can be a node's input. */
export class Failure extends Error {
  override name = "Failure";
  kind: FailureKind;
  hint: string | undefined;
  data: unknown;
  readonly #trace: string | undefined;

  constructor(message: string, options: FailureOptions = {}) {
    super(message, "cause" in options ? { cause: options.cause } : undefined);
    this.kind = options.kind ?? "error";
    this.hint = options.hint;
    this.data = options.data;
    this.#trace = options.trace;
  }

  /** Where it happened, in the author's files. */
  get trace(): string | undefined {
    return this.#trace ?? authorsTrace(this.stack);
  }

  /** The failure that a node ends with if it throws `thrown`. */
  static from(thrown: unknown): Failure {
    const chain = [thrown];
    for (let last = thrown; last instanceof Error && last.cause !== undefined && chain.length < MOST_CAUSES;) {
      chain.push((last = last.cause));
    }
    // Many errors repeat their cause in their own message.
    const message = chain.map(summary).reduce((all, next) => (all.includes(next) ? all : `${all}: ${next}`));
    const inner = chain.find((error) => error instanceof Failure);
    const timedOut = chain.some((error) => error instanceof DOMException && error.name === "TimeoutError");
    return new Failure(message, {
      kind: inner?.kind ?? (timedOut ? "timeout" : "panic"),
      hint: inner?.hint,
      data: inner?.data,
      trace: inner?.trace ?? (thrown instanceof Error ? authorsTrace(thrown.stack) : undefined),
    });
  }

  /** The same failure, with `place` before its message. */
  context(place: string): Failure {
    const { kind, hint, trace, data } = this;
    return new Failure(`${place}: ${this.message}`, { kind, hint, trace, data });
  }

  toJSON(): { kind: FailureKind; message: string; hint: string | null; trace: string | null; data: unknown } {
    const { kind, message, hint = null, trace = null, data = null } = this;
    return { kind, message, hint, trace, data };
  }
}

function summary(thrown: unknown): string {
  if (thrown instanceof Failure) return thrown.message;
  try {
    return typeof thrown === "object" && !(thrown instanceof Error) ? JSON.stringify(thrown) : String(thrown);
  } catch {
    return "something was thrown that has no text form";
  }
}

export function invalid(message: string, hint?: string): Failure {
  return new Failure(message, { kind: "invalid", hint });
}

export function lift({ kind, message, hint, trace, data }: wit.Failure): Failure {
  return new Failure(message, { kind, hint, trace, data: data === undefined ? undefined : JSON.parse(data) });
}

export function lower({ kind, message, hint, trace, data }: Failure): wit.Failure {
  try {
    return { kind, message, hint, trace, data: data === undefined ? undefined : JSON.stringify(data) };
  } catch {
    return { kind, message: `${message} (its data has no JSON form)`, hint, trace, data: undefined };
  }
}
