// Write plane's nodes as ordinary functions. `docs/js-sdk.md` is the manual.

// eslint-disable-next-line @typescript-eslint/triple-slash-reference -- No import can name ambient modules.
/// <reference path="./imports.d.ts" />

export { Child, call, child, next, spawn } from "./child.js";
export type { Next, Retry, StepOptions } from "./child.js";
export { config } from "./config.js";
export { Failure } from "./failure.js";
export type { FailureKind, FailureOptions } from "./failure.js";
export { all, asFinished, map, quorum, race } from "./join.js";
export { Raw } from "./json.js";
export { load } from "./load.js";
export { receive } from "./message.js";
export type { Commands, Message } from "./message.js";
export { node, plugin } from "./node.js";
export type { Node, NodeOptions, PluginOptions } from "./node.js";
export { report } from "./report.js";
export { runs } from "./runs.js";
export type { Given, Parsed, Schema } from "./schema.js";
export { approve, ask, sleep } from "./wait.js";
