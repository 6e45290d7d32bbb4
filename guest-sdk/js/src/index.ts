// Write plane's nodes as ordinary functions. `docs/js-sdk.md` is the manual.

// eslint-disable-next-line @typescript-eslint/triple-slash-reference -- No import can name ambient modules.
/// <reference path="./imports.d.ts" />

export { agents } from "./agents.js";
export type { AgentAnswer } from "./agents.js";
export { Child, call, child, next, spawn } from "./child.js";
export type { Next, Retry, StepOptions } from "./child.js";
export { config } from "./config.js";
export { exec } from "./exec.js";
export type { Argument, ExecOptions, Finished } from "./exec.js";
export { Failure } from "./failure.js";
export type { FailureKind, FailureOptions } from "./failure.js";
export { all, asFinished, map, quorum, race } from "./join.js";
export { Raw } from "./json.js";
export { load } from "./load.js";
export { mail } from "./mail.js";
export { receive } from "./message.js";
export type { Commands, Message } from "./message.js";
export { model } from "./model.js";
export type { ChatMessage, ChatOptions, Completion, Embeddings, Image, ToolCall, ToolOffer, Usage } from "./model.js";
export { node, plugin } from "./node.js";
export type { Node, NodeOptions, PluginOptions } from "./node.js";
export { report } from "./report.js";
export { runs } from "./runs.js";
export type { Given, Parsed, Schema } from "./schema.js";
export { tools } from "./tools.js";
export type { Tool, ToolOutput } from "./tools.js";
export { approve, ask, sleep } from "./wait.js";
