// The timers that are running, by when they are due on the node's recorded clock.

import { now } from "wasi:clocks/monotonic-clock@0.2.9";

import type { Failure } from "../failure.js";

export interface Timer {
  /** In nanoseconds. */
  readonly due: bigint;
  readonly fire: () => void;
  /** Present if someone can be told that the node was cancelled. */
  readonly interrupt: ((failure: Failure) => void) | undefined;
}

const NANOS_PER_MILLI = 1_000_000n;
const END_OF_TIME = 2n ** 63n;

/** The earliest is last. */
let queue: Timer[] = [];

/** The place of the first timer that is due at `due` or before. */
function placeOf(due: bigint): number {
  let [low, high] = [0, queue.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((queue[middle] as Timer).due > due) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function add(milliseconds: number, fire: Timer["fire"], interrupt: Timer["interrupt"]): Timer {
  const due = now() + BigInt(milliseconds) * NANOS_PER_MILLI;
  const timer = { due: due < END_OF_TIME ? due : END_OF_TIME, fire, interrupt };
  queue.splice(placeOf(timer.due), 0, timer);
  return timer;
}

export function remove(timer: Timer): void {
  const place = queue.indexOf(timer, placeOf(timer.due));
  if (place >= 0) queue.splice(place, 1);
}

export function earliest(): Timer | undefined {
  return queue.at(-1);
}

export function millisecondsUntil({ due }: Timer): number {
  return Math.max(0, Number((due - now() + NANOS_PER_MILLI - 1n) / NANOS_PER_MILLI));
}

export function fireEarliest(): void {
  queue.pop()?.fire();
}

/** Ends every timer that can be told of `failure`, and says whether there was any. */
export function interrupt(failure: Failure): boolean {
  const told = queue.filter((timer) => timer.interrupt);
  queue = queue.filter((timer) => !timer.interrupt);
  for (const timer of told) timer.interrupt?.(failure);
  return told.length > 0;
}
