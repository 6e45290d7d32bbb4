// What the calls to models, tools, agents, programs and mail share: JSON in, and JSON out.

import { host } from "./host.js";
import { encode } from "./json.js";
import { inTurn } from "./runtime/loop.js";

/** Bytes as the host has them in JSON. */
export type Bytes = string | { base64: string };

/** The most arguments that a call is given at once. */
const BLOCK = 8192;

/** The reply to a call, which holds up the rest of the node. */
export async function replyOf<T>(call: () => string): Promise<T> {
  return JSON.parse(await inTurn(() => host(call))) as T;
}

/** As `replyOf`, for a call that takes `request` as JSON. */
export function exchange<T>(call: (json: string) => string, request: unknown): Promise<T> {
  const json = encode(request, "the request");
  return replyOf(() => call(json));
}

export function toBase64(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += BLOCK) text += String.fromCharCode(...bytes.subarray(at, at + BLOCK));
  return btoa(text);
}

export function bytesOf(given: Bytes): Uint8Array {
  if (typeof given === "string") return new TextEncoder().encode(given);
  return Uint8Array.from(atob(given.base64), (character) => character.charCodeAt(0));
}

/** Renames an object's own keys, and leaves its values alone. */
function renamed<T>(object: object, rename: (key: string) => string): T {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [rename(key), value])) as T;
}

export function inCamelCase<T>(object: object): T {
  return renamed(object, (key) => key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()));
}

export function inSnakeCase(object: object): object {
  return renamed(object, (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`));
}
