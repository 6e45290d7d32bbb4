// The joins that are being awaited.
//
// Invariant: the host reports each child's end once, so an end that nobody awaits yet is kept.

import * as graph from "plane:node/graph@0.1.0";
import type * as wit from "plane:node/types@0.1.0";

import { type Failure, lift } from "../failure.js";
import { host } from "../host.js";
import * as strands from "./strands.js";

export interface Join {
  readonly pending: Set<number>;
  readonly need: number;
  /** JSON by child, in the order of their ending. */
  readonly results: Map<number, string>;
  firstFailure: wit.Failure | undefined;
  readonly resolve: (results: Map<number, string>) => void;
  readonly reject: (failure: Failure) => void;
}

/** The children that the host cancels when the node returns. */
export const background = new Set<number>();

export const joins = new Set<Join>();
const joinsOf = new Map<number, Join[]>();
const reported = new Set<number>();
/** Awaited children whose end was reported earlier. */
const overdue = new Set<number>();

export function add(join: Join): void {
  joins.add(join);
  for (const id of join.pending) {
    const others = joinsOf.get(id);
    if (others) others.push(join);
    else joinsOf.set(id, [join]);
    if (reported.has(id)) overdue.add(id);
  }
  concludeIfOver(join);
}

export function hasOverdue(): boolean {
  return overdue.size > 0;
}

export function awaitsForeground(): boolean {
  for (const id of joinsOf.keys()) if (!background.has(id)) return true;
  return false;
}

/** Leaves the only join to the host, in one call that blocks the node. */
export function finishOnlyJoin(): void {
  const { pending, need, results } = joins.values().next().value as Join;
  take(pending, need - results.size);
}

/** Takes one child's outcome, so that what its awaiter starts next has that child as its cause. */
export function takeNext(): void {
  // If the host has none left, the rest were reported before a `next` brought them here.
  const id = overdue.values().next().value ?? host(graph.nextEnded) ?? (joinsOf.keys().next().value as number);
  if (joinsOf.has(id)) take([id], 1);
  else reported.add(id);
}

function take(ids: Iterable<number>, need: number): void {
  const told = new Set<Join>();
  for (const { node, outcome } of host(() => graph.join(new Uint32Array(ids), need))) {
    for (const join of joinsOf.get(node) ?? []) {
      told.add(join);
      join.pending.delete(node);
      if (outcome.tag === "err") join.firstFailure ??= outcome.val;
      else if (join.results.size < join.need) join.results.set(node, outcome.val);
    }
    strands.ended(node);
    reported.add(node);
    overdue.delete(node);
    joinsOf.delete(node);
  }
  for (const join of told) concludeIfOver(join);
}

function concludeIfOver(join: Join): void {
  const { pending, need, results } = join;
  if (!joins.has(join) || (results.size < need && results.size + pending.size >= need)) return;
  // A join, unlike a bare cancellation, also takes the failures of those that have ended.
  if (pending.size > 0) return take(pending, 0);
  joins.delete(join);
  if (results.size === need) join.resolve(results);
  else join.reject(lift(join.firstFailure as wit.Failure));
}

/** Ends every join with the node's own `failure`, and says whether there was any. */
export function interrupt(failure: Failure): boolean {
  const told = [...joins];
  for (const each of [joins, joinsOf, overdue]) each.clear();
  for (const join of told) join.reject(failure);
  return told.length > 0;
}
