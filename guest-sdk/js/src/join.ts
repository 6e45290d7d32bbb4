// Waits for several children. Unlike the functions of `Promise`, the joins cancel those left over.

import { type Child, idOf } from "./child.js";
import { invalid } from "./failure.js";
import { checkOptions, whole } from "./host.js";
import { successes } from "./runtime/loop.js";
import { inOwnStrand } from "./runtime/strands.js";

type Results<Children> = { -readonly [At in keyof Children]: Awaited<Children[At]> };

/** Every result, in the order of `children`. The first failure cancels the rest and is thrown. */
export async function all<const Children extends readonly Child<unknown>[]>(
  children: Children,
): Promise<Results<Children>> {
  const ids = Array.from(children, idOf);
  const inOrder = (results: Map<number, string>): unknown => JSON.parse(`[${ids.map((id) => results.get(id))}]`);
  return (await successes(ids, new Set(ids).size, inOrder)) as Results<Children>;
}

/** The first result. It cancels the rest, and fails only if every child does. */
export async function race<T extends Child<unknown>>(children: Iterable<T>): Promise<Awaited<T>> {
  return (await quorum(1, children))[0] as Awaited<T>;
}

/**
 * The first `need` results, in the order of their ending. It cancels the rest, and throws the first
 * failure as soon as too few children are left.
 */
export async function quorum<T extends Child<unknown>>(need: number, children: Iterable<T>): Promise<Awaited<T>[]> {
  const ids = [...new Set(Array.from(children, idOf))];
  if (whole(need, "`need`") > ids.length) throw invalid(`${need} of ${ids.length} children cannot succeed`);
  return successes(ids, Math.ceil(need), (results) => Array.from(results.values(), (json) => JSON.parse(json)));
}

/** Gives each one's position and outcome as soon as it ends. */
export async function* asFinished<T>(
  children: Iterable<PromiseLike<T>>,
): AsyncGenerator<PromiseSettledResult<T> & { index: number }, void> {
  type Finished = PromiseSettledResult<T> & { index: number };
  let ended = 0;
  const turns = Array.from(children, (member, index) => {
    member.then(
      (value) => turns[ended++]?.resolve({ index, status: "fulfilled", value }),
      (reason: unknown) => turns[ended++]?.resolve({ index, status: "rejected", reason }),
    );
    return Promise.withResolvers<Finished>();
  });
  for (const turn of turns) yield turn.promise;
}

/**
 * Runs `work` on every item in parallel, or on `atMost` at a time, and gives the results in order.
 * Each node is caused by its own item's last. After the first failure, which is thrown, no item is begun.
 */
export async function map<Item, Result>(
  items: Iterable<Item>,
  work: (item: Item, index: number) => Result | PromiseLike<Result>,
  options: { atMost?: number } = {},
): Promise<Result[]> {
  checkOptions(options, ["atMost"]);
  const list = Array.from(items);
  const results = new Array<Result>(list.length);
  let begun = 0;
  const worker = async (): Promise<void> => {
    try {
      for (let index = begun++; index < list.length; index = begun++) {
        results[index] = await inOwnStrand(() => work(list[index] as Item, index));
      }
    } finally {
      begun = list.length;
    }
  };
  const width = Math.max(1, whole(options.atMost ?? list.length, "`atMost`", list.length));
  await Promise.all(Array.from({ length: width }, worker));
  return results;
}
