// Finds the promises that were rejected with nothing to handle them.
//
// The engine keeps them in a set that no script can reach. But it walks that set once, when the top level
// has run, and a set's iterator goes on to whatever is added later. So this takes the iterator from it.

import { Failure } from "../failure.js";

let unhandled: Iterator<Promise<unknown>, undefined> | undefined;

/** Must be the last thing that the top level does. */
export function watchRejections(): void {
  const iterators = Object.getPrototypeOf(new Set().values()) as object;
  // The engine does not walk an empty set.
  const bait = Promise.reject(new Error("bait"));
  function take(this: NonNullable<typeof unhandled>): Iterator<never> {
    Reflect.deleteProperty(iterators, Symbol.iterator);
    // Those before the bait are from the build, and not from any node.
    for (let next = this.next(); next.value !== bait; next = this.next()) {
      if (next.done) throw new Error("this is not the engine's set of rejected promises");
    }
    bait.catch(() => {});
    // eslint-disable-next-line @typescript-eslint/no-this-alias -- Keeping it is the whole purpose.
    unhandled = this;
    return [].values();
  }
  Object.defineProperty(iterators, Symbol.iterator, { value: take, configurable: true });
}

/** Gives `outcome`, unless a rejection is still unhandled. Only one call in a node can find any. */
export function unlessRejected<T>(outcome: T): T | Promise<T> {
  if (unhandled === undefined) throw new Error("the engine has not shown its rejected promises");
  const promise = unhandled.next().value;
  if (promise === undefined) return outcome;
  return promise.then(undefined, (thrown: unknown) => {
    const failure = Failure.from(thrown).context("a promise was rejected, and nothing awaited it");
    // The node has cancelled a child or withdrawn a wait itself.
    if (failure.kind === "cancelled" || (thrown as Partial<Error> | undefined)?.name === "AbortError") {
      return unlessRejected(outcome);
    }
    failure.hint ??= "await every child and async function, or give it a `catch`";
    throw failure;
  }) as Promise<T>;
}
