// The way to the host's functions, and the checks on what is passed to them.

import type * as wit from "plane:node/types@0.1.0";

import { invalid, lift } from "./failure.js";
import { requireLive } from "./runtime/freezing.js";

/** The error of a WIT result that an import threw. Anything else is thrown on. */
export function payloadOf(thrown: unknown): unknown {
  if (typeof thrown === "object" && thrown !== null && "payload" in thrown) return thrown.payload;
  throw thrown;
}

/** Calls a function of `plane:node`, and throws its failure. */
export function host<T>(invoke: () => T): T {
  requireLive("calls plane");
  try {
    return invoke();
  } catch (thrown) {
    throw lift(payloadOf(thrown) as wit.Failure);
  }
}

/** The bindings would wrap a negative number round. Rounds up, so that no wait is cut short. */
export function whole(amount: number, what: string, most = Number.MAX_SAFE_INTEGER): number {
  if (typeof amount !== "number" || !(amount >= 0)) {
    throw invalid(`${what} must be a number, 0 or more, not ${typeof amount === "string" ? `"${amount}"` : amount}`);
  }
  return Math.min(Math.ceil(amount), most);
}

export function timeoutOf(timeout: number | undefined): number | undefined {
  return timeout === undefined ? undefined : whole(timeout, "`timeout`, in milliseconds,");
}

/** Without a type checker, a mistyped `grants` or `timeout` would be passed over. */
export function checkOptions(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw invalid(`there is no option \`${unknown}\``, `the options are ${known.join(", ")}`);
}
