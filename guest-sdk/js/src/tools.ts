import * as imported from "plane:node/tools@0.1.0";

import { Failure } from "./failure.js";
import type { JsonSchema } from "./schema.js";
import { exchange, inCamelCase, replyOf } from "./service.js";

export interface Tool {
  /** `SERVER/TOOL`. */
  name: string;
  description: string;
  inputSchema: JsonSchema;
  outputSchema: JsonSchema | null;
  readOnly: boolean;
}

export interface ToolOutput {
  /** The text parts of `content`, a line each. */
  text: string;
  /** As MCP has them. */
  content: unknown[];
  structured: unknown;
}

/** The tools of the operator's MCP servers, as far as `--allow-tool` grants them. */
export const tools = {
  /** Those of one server, or of all. */
  async list(server?: string): Promise<Tool[]> {
    return (await replyOf<object[]>(() => imported.granted(server))).map(inCamelCase<Tool>);
  },

  /** Calls `SERVER/TOOL`. If the tool reports an error, that is a `Failure` with its result as the data. */
  async call(tool: string, input: object = {}): Promise<ToolOutput> {
    const result = await exchange<ToolOutput & { is_error: boolean }>((json) => imported.call(tool, json), input);
    const { text, content, structured } = result;
    if (result.is_error) throw new Failure(`the tool \`${tool}\` failed: ${text}`, { data: result });
    return { text, content, structured };
  },
};
