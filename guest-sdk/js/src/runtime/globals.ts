// Replaces the engine's globals that wait with ones on the node's own loop, has races withdraw
// the waits that lose them, and adds `process`.

import { getEnvironment } from "wasi:cli/environment@0.2.9";

import { Contender } from "./contest.js";
import { fetch } from "./fetch.js";
import { requireLive } from "./freezing.js";
import { fail, startTimer } from "./loop.js";
import * as timers from "./timers.js";

type Callback = (...given: unknown[]) => void;

/** Has the methods of Node's handles, and the number of a browser's. No timer keeps a node alive. */
class Timeout {
  readonly id = ++lastId;

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }

  valueOf(): number {
    return this.id;
  }
}

let lastId = 0;
const running = new Map<number, timers.Timer>();

function schedule(repeats: boolean, callback: Callback, delay: unknown, given: unknown[]): Timeout {
  if (typeof callback !== "function") throw new TypeError("a timer needs a function to call");
  const milliseconds = Math.min(Math.max(Math.ceil(Number(delay)) || 0, Number(repeats)), Number.MAX_SAFE_INTEGER);
  const handle = new Timeout();
  const start = (): void => void running.set(handle.id, startTimer(milliseconds, fire, undefined));
  const fire = (): void => {
    if (repeats) start();
    else running.delete(handle.id);
    // As in Node, the error of a timer's async function is not lost.
    Promise.resolve(callback(...given)).catch(fail);
  };
  start();
  return handle;
}

function clear(handle: Timeout | number | undefined): void {
  const timer = running.get(Number(handle));
  running.delete(Number(handle));
  if (timer) timers.remove(timer);
}

function printer(print: (text: string) => void): { isTTY: false; write(text: unknown): true } {
  return { isTTY: false, write: (text) => (print(String(text).replace(/\n$/, "")), true) };
}

let variables: Record<string, string> | undefined;

const process = {
  get env(): Record<string, string> {
    requireLive("reads the environment");
    return (variables ??= Object.fromEntries(getEnvironment()));
  },
  argv: [],
  platform: "wasi",
  version: "",
  versions: {},
  stdout: printer(console.log),
  stderr: printer(console.error),
  cwd: (): string => "/",
  nextTick: (callback: Callback, ...given: unknown[]): void => queueMicrotask(() => callback(...given)),
  exit: (status = 0): never => fail(new Error(`\`process.exit(${status})\` was called; a node returns or throws`)),
};

Object.assign(globalThis, {
  fetch,
  process,
  global: globalThis,
  // Zod would otherwise compile each schema anew in every node, which costs more than it saves.
  __zod_globalConfig: { jitless: true },
  setTimeout: (callback: Callback, delay: unknown, ...given: unknown[]) => schedule(false, callback, delay, given),
  setInterval: (callback: Callback, delay: unknown, ...given: unknown[]) => schedule(true, callback, delay, given),
  setImmediate: (callback: Callback, ...given: unknown[]) => schedule(false, callback, 0, given),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
});

for (const name of ["race", "any"] as const) {
  Object.defineProperty(Promise, name, { value: Contender.claiming(Promise[name]) });
}

AbortSignal.timeout = (milliseconds: number): AbortSignal => {
  const controller = new AbortController();
  const expire = (): void => controller.abort(new DOMException(`timed out after ${milliseconds} ms`, "TimeoutError"));
  schedule(false, expire, milliseconds, []);
  return controller.signal;
};
