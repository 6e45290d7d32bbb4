// Language models. The host checks the grant, holds the key, streams the text and records the reply.

import * as imported from "plane:node/model@0.1.0";

import { Failure } from "./failure.js";
import { checkOptions, host } from "./host.js";
import { type Parsed, type Schema, check, jsonSchema } from "./schema.js";
import { exchange, inCamelCase, inSnakeCase, toBase64 } from "./service.js";

export interface Image {
  mediaType: string;
  base64: string;
}

/** A call that the model proposes. */
export interface ToolCall {
  id: string;
  name: string;
  /** Not yet checked. A string if the model wrote something that is not JSON. */
  arguments: unknown;
}

/** It is plain JSON, so it can pass between nodes. */
export interface ChatMessage {
  role: "system" | "user" | "assistant" | "tool";
  text?: string;
  images?: readonly Image[];
  toolCalls?: readonly ToolCall[];
  /** The call that a message with the role `tool` answers. */
  toolCallId?: string | null;
  /** The tool failed, and `text` says why. */
  isError?: boolean;
  /** What the provider wants back with its own message. */
  opaque?: unknown;
}

/** What a model may propose to call. Calling it is up to the node. */
export interface ToolOffer {
  name: string;
  description?: string;
  parameters: Schema;
}

export interface ChatOptions {
  /** An operator's alias, or a provider's own name for a model. `default` unless given. */
  model?: string;
  system?: string;
  tools?: readonly ToolOffer[];
  toolChoice?: "auto" | "none" | "required" | { named: string };
  maxTokens?: number;
  temperature?: number;
  stop?: readonly string[];
}

/** `inputTokens` includes those of a cache, and `outputTokens` reasoning. */
export type Usage = Record<`${"input" | "output" | "cacheRead" | "cacheWrite" | "reasoning"}Tokens`, number>;

interface Answered {
  provider: string;
  model: string;
  /** Undefined if the provider did not say. */
  usage: Usage | undefined;
}

export interface Completion<Value = undefined> extends Answered {
  /** Ready to be added to the next request's messages. */
  message: ChatMessage & { text: string; toolCalls: ToolCall[] };
  /** The final answer, if an `output` was asked for. */
  value: Value | undefined;
  stop: "end" | "tool-calls" | "length";
}

export interface Embeddings extends Answered {
  /** One for each text, in order. */
  vectors: number[][];
}

const OPTIONS = ["model", "system", "output", "tools", "toolChoice", "maxTokens", "temperature", "stop"];

function lower(message: ChatMessage | string): object {
  if (typeof message === "string") return { role: "user", text: message };
  return inSnakeCase({ ...message, images: message.images?.map(inSnakeCase) });
}

function lift({ images = [], ...message }: ChatMessage): Completion["message"] {
  return inCamelCase({ text: "", tool_calls: [], ...message, images: images.map(inCamelCase) });
}

function withUsage<T extends Answered>(reply: T): T {
  return { ...reply, usage: reply.usage ? inCamelCase(reply.usage) : undefined };
}

function schemaOf(schema: Schema): object {
  return jsonSchema(schema, "input") ?? { type: "object" };
}

/** Sends a conversation, in which a string is a user's message. A final answer must fit the schema `output`. */
function chat<Out extends Schema>(
  messages: readonly (ChatMessage | string)[],
  options: ChatOptions & { output: Out },
): Promise<Completion<Parsed<Out>>>;
function chat(messages: readonly (ChatMessage | string)[], options?: ChatOptions): Promise<Completion>;
async function chat(
  messages: readonly (ChatMessage | string)[],
  options: ChatOptions & { output?: Schema } = {},
): Promise<Completion<unknown>> {
  checkOptions(options, OPTIONS);
  const { system, output, tools = [], ...plain } = options;
  const reply = await exchange<Completion<unknown>>(imported.chat, {
    ...inSnakeCase(plain),
    messages: [...(system === undefined ? [] : [{ role: "system", text: system }]), ...[messages].flat().map(lower)],
    tools: tools.map(({ name, description, parameters }) => ({ name, description, parameters: schemaOf(parameters) })),
    schema: output && schemaOf(output),
  });
  const value = output && reply.stop === "end" ? await check(output, reply.value, "the model's answer") : undefined;
  return withUsage({ ...reply, message: lift(reply.message), value });
}

/** The model's whole answer, as text or as a value that fits `output`. One that was cut off is a failure. */
function prompt<Out extends Schema>(text: string, options: ChatOptions & { output: Out }): Promise<Parsed<Out>>;
function prompt(text: string, options?: ChatOptions): Promise<string>;
async function prompt(text: string, options: ChatOptions & { output?: Schema } = {}): Promise<unknown> {
  const { message, value, stop } = await chat([text], options);
  if (stop !== "length") return options.output ? value : message.text;
  const hint = "raise `maxTokens`, or ask for less";
  throw new Failure("the model's answer was cut off", { kind: "limit", hint, data: { text: message.text } });
}

export const model = {
  chat,
  prompt,

  /** Whether the node may use this model, for code that has another way if not. */
  isGranted(name = "default"): boolean {
    return (JSON.parse(host(() => imported.granted())) as string[]).some((each) => each === name || each === "*");
  },

  /** A vector for each text. */
  async embed(texts: readonly string[], options: { model?: string } = {}): Promise<Embeddings> {
    checkOptions(options, ["model"]);
    return withUsage(await exchange<Embeddings>(imported.embed, { ...options, texts }));
  },

  /** For a message's `images`. `mediaType` is such as `image/png`. */
  image(mediaType: string, bytes: Uint8Array): Image {
    return { mediaType, base64: toBase64(bytes) };
  },
};
