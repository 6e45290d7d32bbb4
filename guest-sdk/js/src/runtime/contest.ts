// Waits that step back when they lose a `Promise.race`, so that they take nothing that nobody would see.
//
// Invariant: a wait is wanted until it has lost a race, and again once it is awaited or raced anew.

/** A promise that knows whether anything still waits for it, directly or through a `then`. */
export class Contender<T> implements Promise<T> {
  readonly #promise: Promise<T>;
  readonly #tell: (isWanted: boolean) => void;
  /** Its undecided races, and the wanted contenders that `then` has made of it. */
  #claims = 0;
  #isWanted = false;

  /** `tell` hears of each change, starting with now. */
  constructor(promise: Promise<T>, tell: (isWanted: boolean) => void) {
    [this.#promise, this.#tell] = [promise, tell];
    this.#want(true);
  }

  get [Symbol.toStringTag](): string {
    return "Promise";
  }

  #want(isWanted: boolean): void {
    if (isWanted === this.#isWanted) return;
    this.#isWanted = isWanted;
    this.#tell(isWanted);
  }

  #claim(change: 1 | -1): void {
    this.#claims += change;
    this.#want(this.#claims > 0);
  }

  #derive<U>(promise: Promise<U>): Promise<U> {
    return new Contender(promise, (isWanted) => this.#claim(isWanted ? 1 : -1));
  }

  then<A = T, B = never>(
    fulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    rejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return this.#derive(this.#promise.then(fulfilled, rejected));
  }

  catch<B = never>(rejected?: ((reason: unknown) => B | PromiseLike<B>) | null): Promise<T | B> {
    return this.then(undefined, rejected);
  }

  finally(settled?: (() => void) | null): Promise<T> {
    return this.#derive(this.#promise.finally(settled));
  }

  /** `Promise.race` or `Promise.any`, with a claim on each contender for as long as it is undecided. */
  static claiming(decide: (members: unknown[]) => Promise<unknown>): (members: Iterable<unknown>) => Promise<unknown> {
    return function (this: PromiseConstructor, given) {
      const members = [...given];
      const contenders = members.filter((member) => member instanceof Contender);
      const decided = decide.call(
        this,
        members.map((member) => (member instanceof Contender ? member.#promise : member)),
      );
      if (contenders.length === 0) return decided;
      for (const contender of contenders) contender.#claim(1);
      return decided.finally(() => contenders.forEach((contender) => contender.#claim(-1)));
    };
  }
}
