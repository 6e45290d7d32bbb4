// Calls, joins and the options of a step.

import {
  type Child,
  Failure,
  type FailureKind,
  type Node,
  all,
  asFinished,
  ask,
  call,
  map,
  next,
  node,
  quorum,
  race,
  spawn,
} from "plane";
import * as z from "zod";

export const add = node({ input: z.object({ a: z.int(), b: z.int() }), output: z.int() }, ({ a, b }) => a + b);

export const chain = node({ input: z.object({ n: z.int() }) }, async ({ n }) => {
  let sum = 0;
  for (let term = 1; term <= n; term++) sum = await call(add, { a: sum, b: term });
  return sum;
});

/** `waits` has it ask "job VALUE?" first, so that a test decides when it ends. */
const Job = z.object({ value: z.int(), waits: z.boolean().default(false), fails: z.boolean().default(false) });
export const Jobs = z.object({ jobs: z.array(Job) });
export const ENDLESS = { value: 0, waits: true };

export const work = node({ input: Job }, async ({ value, waits, fails }) => {
  if (waits) await ask(`job ${value}?`);
  if (fails) throw new Failure(`job ${value} failed`);
  return value;
});

function start(jobs: z.input<typeof Job>[]): Child<number>[] {
  return jobs.map((job) => spawn(work, job));
}

function valueOrMessage(outcome: PromiseSettledResult<number>): number | string {
  return outcome.status === "fulfilled" ? outcome.value : outcome.reason.message;
}

/** The kind of the failure, or else null. */
export function kindOf(outcome: Promise<unknown>): Promise<FailureKind | null> {
  return outcome.then(
    () => null,
    (failure: Failure) => failure.kind,
  );
}

export const join_all = node({ input: Jobs }, ({ jobs }) => all(start(jobs)));

export const join_settled = node({ input: Jobs }, async ({ jobs }) =>
  (await Promise.allSettled(start(jobs))).map(valueOrMessage),
);

export const join_race = node({ input: Jobs }, ({ jobs }) => race(start(jobs)));

export const join_quorum = node({ input: Jobs.extend({ need: z.int() }) }, ({ need, jobs }) =>
  quorum(need, start(jobs)),
);

export const join_as_finished = node({ input: Jobs }, ({ jobs }) =>
  Array.fromAsync(asFinished(start(jobs)), valueOrMessage),
);

export const pipeline = node({ input: Jobs }, ({ jobs }) =>
  map(jobs, async (job) => {
    const value = await call(work, job, { label: `${job.value}` });
    return call(add, { a: value, b: value }, { label: `${value}` });
  }),
);

export const name_a_cause = node(async () => {
  const first = spawn(add, { a: 1, b: 1 });
  const a = await first;
  const b = await call(add, { a: 2, b: 2 });
  return call(add, { a, b }, { causes: [first] });
});

export const countdown: Node<{ n: number }, string> = node({ input: z.object({ n: z.int().min(0) }) }, ({ n }) =>
  n === 0 ? "lift-off" : next(countdown, { n: n - 1 }),
);

export const leave_in_background = node(() => {
  spawn(work, ENDLESS, { background: true });
  return "left";
});

export const time_out = node(() => kindOf(call(work, ENDLESS, { timeout: 50 })));

export const cancel_child = node(() => {
  const child = spawn(work, ENDLESS);
  child.cancel();
  return kindOf(child);
});

export const over_limit = node(() => kindOf(call(chain, { n: 5 }, { limits: { nodes: 2 } })));
