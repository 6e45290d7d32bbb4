// Tells which item of a `map` the running code works on, so that its nodes are caused by its own.
//
// Invariant: a turn of the loop takes one join's outcome, so the code that runs next is what awaited it.

interface Strand {
  /** Its children that have ended since it last started one. */
  received: number[];
  causes: number[];
  isOver: boolean;
}

const owners = new Map<number, Strand>();
let current: Strand | undefined;

export async function inOwnStrand<T>(work: () => T | PromiseLike<T>): Promise<T> {
  const [outer, strand] = [current, { received: [], causes: [], isOver: false }];
  current = strand;
  const result = Promise.try(work);
  current = outer;
  try {
    return await result;
  } finally {
    strand.isOver = true;
  }
}

/** The host's rule for causes, applied to one item. None outside `map`. */
export function causesOfNextStart(): number[] | undefined {
  if (current === undefined || current.isOver) return undefined;
  if (current.received.length > 0) [current.causes, current.received] = [current.received, []];
  return current.causes;
}

export function started(child: number): void {
  if (current !== undefined) owners.set(child, current);
}

export function ended(child: number): void {
  current = owners.get(child);
  current?.received.push(child);
  owners.delete(child);
}

export function leave(): void {
  current = undefined;
}
