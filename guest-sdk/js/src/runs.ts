import * as imported from "plane:node/runs@0.1.0";

import { host } from "./host.js";
import { encode } from "./json.js";
import { inTurn } from "./runtime/loop.js";

/** Other runs. A call with the option `ownRun` starts one. */
export const runs = {
  /** The id of this run. */
  current(): string {
    return host(() => imported.current());
  },

  /** The id of the run that started this one, if one did. */
  parent(): string | undefined {
    return host(() => imported.parent());
  },

  /**
   * Sends a command to a linked run, or to one of the same plugin, and waits until a node there has
   * received it. It is never received twice.
   */
  async notify(run: string, command: string, body: unknown = {}): Promise<void> {
    const json = encode(body, "the command");
    return inTurn(() => host(() => imported.notify(run, command, json)));
  },
};
