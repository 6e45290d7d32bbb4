// Keeps chance, time and the world out of a snapshot.
//
// Invariant: while a snapshot is made, whatever would differ between nodes throws and is noted, even
// if the author's code catches that. The snapshot then leaves the modules to be evaluated in each node.

export interface Touch {
  /** Completes "this line …". */
  what: string;
  stack: string | undefined;
}

let isSnapshotting = false;
let firstTouch: Touch | undefined;

export function requireLive(what: string): void {
  if (!isSnapshotting) return;
  const error = new Error(`a snapshot cannot hold code that ${what}`);
  firstTouch ??= { what, stack: error.stack };
  throw error;
}

const CLOCK = "reads the clock";
const CHANCE = "draws random numbers";
/** Enough for the promises that a module leaves running. */
const SETTLING_TURNS = 1000;

/** Modules may keep the guard, as in `const { now } = Date`, so it goes on working afterwards. */
function guarded<T extends object>(original: T, what: string): T {
  return new Proxy(original, {
    apply(target, self, given) {
      requireLive(what);
      return Reflect.apply(target as () => unknown, self, given);
    },
    construct(target, given, subclass) {
      if (given.length === 0) requireLive(what);
      return Reflect.construct(target as new () => object, given, subclass);
    },
  });
}

/** Gives the function that takes the guard away again. */
function guard(owner: object, name: string, what: string): () => void {
  const original = Object.getOwnPropertyDescriptor(owner, name) as PropertyDescriptor;
  const replacement = original.get ? { get: guarded(original.get, what) } : { value: guarded(original.value, what) };
  Object.defineProperty(owner, name, replacement);
  return () => void Object.defineProperty(owner, name, original);
}

/** Runs `work` for a snapshot, and gives the first thing that it did which cannot be frozen. */
export async function firstTouchOf(work: () => Promise<void>): Promise<Touch | undefined> {
  const [timing, chance] = [Object.getPrototypeOf(performance), Object.getPrototypeOf(crypto)];
  const restorers = [
    guard(Date, "now", CLOCK),
    guard(globalThis, "Date", CLOCK),
    guard(timing, "now", CLOCK),
    guard(timing, "timeOrigin", CLOCK),
    guard(Math, "random", CHANCE),
    guard(chance, "randomUUID", CHANCE),
    guard(chance, "getRandomValues", CHANCE),
  ];
  [isSnapshotting, firstTouch] = [true, undefined];
  try {
    await work();
    for (let turn = 0; turn < SETTLING_TURNS; turn++) await undefined;
  } catch (error) {
    if (firstTouch === undefined) throw error;
  } finally {
    isSnapshotting = false;
    for (const restore of restorers) restore();
  }
  return firstTouch;
}
