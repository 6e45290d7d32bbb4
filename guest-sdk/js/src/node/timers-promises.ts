// `node:timers/promises`.

import { sleep } from "../index.js";

export async function setTimeout<T>(milliseconds = 0, value?: T, options?: { signal?: AbortSignal }): Promise<T> {
  const signal = options?.signal;
  signal?.throwIfAborted();
  const aborted = new Promise((_, reject) => signal?.addEventListener("abort", () => reject(signal.reason)));
  await Promise.race([sleep(milliseconds), aborted]);
  return value as T;
}

export function setImmediate<T>(value?: T): Promise<T> {
  return setTimeout(0, value);
}

export * as default from "./timers-promises.js";
