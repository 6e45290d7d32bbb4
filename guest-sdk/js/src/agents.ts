import * as imported from "plane:node/agents@0.1.0";

import { checkOptions } from "./host.js";
import { exchange, replyOf } from "./service.js";

export interface AgentAnswer {
  /** `text` is a question, which a message `after` this one answers. */
  asks: boolean;
  /** The text parts, a line each. */
  text: string;
  /** The data parts. */
  data: unknown[];
  /** As A2A has them. */
  artifacts: unknown[];
  task: string | null;
  context: string | null;
}

/** Remote agents that speak A2A, as far as `--allow-agent` grants them. */
export const agents = {
  /** What the agent says of itself. */
  card(url: string): Promise<Record<string, unknown>> {
    return replyOf(() => imported.card(url));
  },

  /**
   * Hands over a task, and waits until the agent answers or asks. `after` is an earlier answer, to go on
   * with its conversation and, if it asked, with its task.
   */
  async send(url: string, text: string, options: { data?: unknown; after?: AgentAnswer } = {}): Promise<AgentAnswer> {
    checkOptions(options, ["data", "after"]);
    const { data, after } = options;
    return exchange(imported.send, { url, text, data, task: after?.asks ? after.task : null, context: after?.context });
  },
};
