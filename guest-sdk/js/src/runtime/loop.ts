// The node's event loop. The engine's own cannot wait for children or messages, so it only runs the
// promise jobs, and calls this one whenever they are all done.
//
// Invariant: which wait ends next is the host's recorded answer, so a replay runs the same callbacks in
// the same order. The host is asked in the narrowest way that covers everything awaited.

import { childEnded, messageArrived } from "plane:node/pollables@0.1.0";
import { abort } from "plane:node/report@0.1.0";
import * as wait from "plane:node/wait@0.1.0";
import { subscribeInstant } from "wasi:clocks/monotonic-clock@0.2.9";
import { type Pollable, poll } from "wasi:io/poll@0.2.9";

import { Failure, lower } from "../failure.js";
import { host } from "../host.js";
import * as children from "./children.js";
import { requireLive } from "./freezing.js";
import * as strands from "./strands.js";
import * as timers from "./timers.js";

interface Settle<T> {
  resolve: (value: T) => void;
  reject: (reason: unknown) => void;
}

/** The engine streams a `Blob` in turns of its own, which this loop cannot see. */
const MOST_EMPTY_TURNS = 20_000;

const afterPromiseJobs = globalThis.setTimeout;
const blockingCalls: (() => void)[] = [];
const receivers = new Set<Settle<wait.Message | undefined>>();
const exchanges = new Map<Pollable, () => void>();
let engineTasks = 0;
let emptyTurns = 0;
let isScheduled = false;
/** Present once the node's function has returned. */
let ending: { awaitsChildren: boolean; resolve: () => void } | undefined;

export function wake(): void {
  if (isScheduled) return;
  requireLive("waits");
  isScheduled = true;
  afterPromiseJobs(turn, 0);
}

function turn(): void {
  isScheduled = false;
  strands.leave();
  if (ending && !hasLeftovers(ending.awaitsChildren)) return ending.resolve();
  try {
    emptyTurns = advance() ? 0 : emptyTurns + 1;
  } catch (thrown) {
    if (!(thrown instanceof Failure && thrown.kind === "cancelled" && interrupt(thrown))) fail(thrown);
  }
  if (emptyTurns > MOST_EMPTY_TURNS) {
    fail(new Failure("the node awaits a promise that nothing can settle", { kind: "panic" }));
  }
  wake();
}

export function fail(thrown: unknown): never {
  return abort(lower(Failure.from(thrown)));
}

/** Ends one wait, and says whether there was any. */
function advance(): boolean {
  if (engineTasks > 0) return true;
  const timer = timers.earliest();
  const awaitsChildren = children.joins.size > 0;
  const awaitsMessage = wantsMessage();
  if (blockingCalls.length > 0) blockingCalls.shift()?.();
  else if (children.hasOverdue()) children.takeNext();
  else if (exchanges.size > 0 || (awaitsChildren && (timer || awaitsMessage))) pollAll(timer, awaitsMessage);
  else if (children.joins.size === 1) children.finishOnlyJoin();
  else if (awaitsChildren) children.takeNext();
  else if (awaitsMessage) {
    if (!deliver(timer && timers.millisecondsUntil(timer))) timers.fireEarliest();
  } else if (timer) {
    const remaining = timers.millisecondsUntil(timer);
    if (remaining > 0) host(() => wait.sleep(remaining));
    timers.fireEarliest();
  } else return false;
  return true;
}

function pollAll(timer: timers.Timer | undefined, awaitsMessage: boolean): void {
  const own = new Map<Pollable, () => void>();
  if (timer) own.set(subscribeInstant(timer.due), timers.fireEarliest);
  if (children.joins.size > 0) own.set(childEnded(), children.takeNext);
  // In a turn of its own, since whatever else is ready may decide the receiver's race.
  if (awaitsMessage) own.set(messageArrived(), () => void blockingCalls.push(() => wantsMessage() && deliver(0)));
  const pollables = [...exchanges.keys(), ...own.keys()];
  const ready = Array.from(poll(pollables), (index) => pollables[index] as Pollable);
  for (const pollable of own.keys()) pollable[Symbol.dispose]();
  for (const pollable of ready) (exchanges.get(pollable) ?? own.get(pollable))?.();
}

function wantsMessage(): boolean {
  return receivers.size > 0 && !ending;
}

function deliver(timeout: number | undefined): boolean {
  const message = host(() => wait.receive(timeout));
  if (message) receivers.values().next().value?.resolve(message);
  return message !== undefined;
}

/** Passes the node's cancellation to all that can catch it, and says whether there was any. */
function interrupt(cancellation: Failure): boolean {
  const hadReceivers = receivers.size > 0;
  for (const receiver of receivers) receiver.reject(cancellation);
  return [children.interrupt(cancellation), timers.interrupt(cancellation), hadReceivers].includes(true);
}

function hasLeftovers(awaitsChildren: boolean): boolean {
  return blockingCalls.length + exchanges.size + engineTasks > 0 || (awaitsChildren && children.awaitsForeground());
}

/** Lets the requests and children that the node's code still awaits run their course. Timers do not count. */
export function leftovers(awaitsChildren: boolean): Promise<void> | undefined {
  return isScheduled ? new Promise((resolve) => (ending = { awaitsChildren, resolve })) : undefined;
}

/** The results of the first `need` of `ids` to succeed. The others are cancelled. */
export function successes<T>(ids: number[], need: number, shape: (results: Map<number, string>) => T): Promise<T> {
  wake();
  return new Promise((resolve, reject) => {
    children.add({
      pending: new Set(ids),
      need,
      results: new Map(),
      firstFailure: undefined,
      resolve: (results) => resolve(shape(results)),
      reject,
    });
  });
}

/** Makes a call that blocks the whole node, once the rest of its code has got as far as it can. */
export function inTurn<T>(call: () => T): Promise<T> {
  wake();
  return new Promise<void>((resolve) => blockingCalls.push(resolve)).then(call);
}

export function startTimer(...timer: Parameters<typeof timers.add>): timers.Timer {
  wake();
  return timers.add(...timer);
}

/** A wait that `signal` can end. `begin` gives the function that tidies up, which runs before anyone hears. */
function abortable<T>(signal: AbortSignal | undefined, begin: (settle: Settle<T>) => () => void): Promise<T> {
  wake();
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const aborted = (): void => settle.reject(signal?.reason);
    const after =
      <V>(tell: (value: V) => void) =>
      (value: V): void => {
        signal?.removeEventListener("abort", aborted);
        end();
        tell(value);
      };
    const settle = { resolve: after(resolve), reject: after(reject) };
    const end = begin(settle);
    signal?.addEventListener("abort", aborted);
  });
}

/** Whether anything would see a message. `changed` is called when that changes. */
export interface Interest {
  isWanted: boolean;
  changed?: (() => void) | undefined;
}

export function nextMessage(
  timeout: number | undefined,
  signal: AbortSignal | undefined,
  interest: Interest,
): Promise<wait.Message | undefined> {
  return abortable(signal, (receiver) => {
    const timer = timeout === undefined ? undefined : timers.add(timeout, () => receiver.resolve(undefined), undefined);
    interest.changed = () => void (interest.isWanted ? receivers.add(receiver) : receivers.delete(receiver));
    interest.changed();
    return () => {
      interest.changed = undefined;
      receivers.delete(receiver);
      if (timer) timers.remove(timer);
    };
  });
}

/** Waits for a step of an HTTP exchange. */
export function ready(source: { subscribe(): Pollable }, signal: AbortSignal | undefined): Promise<void> {
  return abortable(signal, ({ resolve }) => {
    const pollable = source.subscribe();
    exchanges.set(pollable, resolve);
    return () => {
      exchanges.delete(pollable);
      pollable[Symbol.dispose]();
    };
  });
}

/** Keeps the node from blocking until the engine has finished `task` by itself. */
export function byEngine<T>(task: Promise<T>): Promise<T> {
  wake();
  engineTasks++;
  return task.finally(() => engineTasks--);
}
