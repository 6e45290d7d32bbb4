import * as imported from "plane:node/report@0.1.0";

import { host, whole } from "./host.js";
import { encode } from "./json.js";

function logger(level: Parameters<typeof imported.log>[0]): (text: string) => void {
  return (text) => host(() => imported.log(level, String(text)));
}

/** Tells people what a node is doing. What `console` prints is recorded too. */
export const report = {
  debug: logger("debug"),
  info: logger("info"),
  warn: logger("warn"),
  error: logger("error"),

  /** Shown to whoever is following the run, and not recorded. */
  progress(done: number, total?: number, text = ""): void {
    host(() => imported.progress(whole(done, "`done`"), total === undefined ? total : whole(total, "`total`"), text));
  },

  /** A structured message for a front end. */
  ui(message: unknown): void {
    host(() => imported.ui(encode(message, "the message")));
  },
};
