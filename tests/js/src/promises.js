// Children, timers and messages on one event loop.

import { Failure, all, ask, call, child, map, next, node, race, receive, report, sleep } from "plane";

export const work = node(async ({ value, waits, fails }) => {
  if (waits) await ask(`job ${value}?`);
  if (fails) throw new Failure(`job ${value} failed`);
  return value;
});

export const promise_all = node(({ jobs }) => Promise.all(jobs.map((job) => call(work, job))));

/** A timer beats a child that never ends, and an interval ticks meanwhile. */
export const timer_beside_child = node(async () => {
  let ticks = 0;
  const interval = setInterval(() => ticks++, 5);
  const endless = call(work, { value: 0, waits: true });
  const winner = await Promise.race([endless, new Promise((resolve) => setTimeout(resolve, 30, "timer"))]);
  clearInterval(interval);
  endless.cancel();
  return [winner, ticks > 0];
});

export const timer_order = node(async () => {
  const order = [];
  setTimeout(() => order.push("late"), 2000);
  clearTimeout(setTimeout(() => order.push("cleared"), 1));
  setTimeout(() => order.push("first"));
  setTimeout(() => order.push("second"));
  queueMicrotask(() => order.push("job"));
  await sleep(10);
  return order;
});

export const two_races = node(() =>
  Promise.all([1, 2].map((value) => race([call(work, { value: 0, waits: true }), call(work, { value })]))),
);

const commands = { ping: {} };

export const message_beside_child = node({ commands }, async () => {
  const job = call(work, { value: 7, waits: true });
  const message = await Promise.race([job, receive(commands)]);
  message.reply("pong");
  return job;
});

/** Returns before its children have done their second steps. */
export const forget_to_await = node(({ jobs }) => {
  jobs.forEach(async (job) => call(work, { value: 10 * (await call(work, job)) }));
});

export const never_await = node(() => void call(work, { value: 1, fails: true }));

export const two_at_a_time = node(async () => {
  let [running, most] = [0, 0];
  const counted = async (value) => {
    most = Math.max(most, ++running);
    return call(work, { value }).finally(() => running--);
  };
  return [await map([1, 2, 3, 4, 5], counted, { atMost: 2 }), most];
});

export const hand_over = node(({ id }) =>
  id === undefined ? next(hand_over, { id: call(work, { value: 9 }).id }) : child(id),
);

export const pass_raw = node(async () => call(work, await call(work, { value: { value: 4 } }).raw()));

export const clean_up = node(async () => {
  try {
    await all([call(work, { value: 0, waits: true })]);
  } catch (failure) {
    report.info(`cleaning up after ${failure.kind}`);
  }
});

export const stuck = node(() => new Promise(() => {}));

export const throw_in_timer = node(() => new Promise(() => setTimeout(() => JSON.parse("{"))));

const MISTAKES = {
  map: () => ({ totals: new Map([["EUR", 1]]) }),
  nan: () => ({ cents: 0 / 0 }),
  child: () => ({ result: call(work, { value: 1 }) }),
  option: () => call(work, { value: 1 }, { grant: [] }),
  timeout: () => call(work, { value: 1 }, { timeout: "5s" }),
};

export const mistake = node(({ name }) => MISTAKES[name]());

const contestants = {
  plain: (received) => received,
  tagged: (received) => received.then((message) => message).finally(() => {}),
};

/** Each round's `receive` loses to a timer, and a child then holds the node up while the message comes. */
export const lose_races = node({ commands }, async ({ how }) => {
  const kept = receive(commands);
  for (const received of [kept, receive(commands), kept]) await Promise.race([contestants[how](received), sleep(1)]);
  await call(work, { value: 0, waits: true });
  (await receive(commands)).reply("fresh");
  (await kept).reply("kept");
});

/** The timer and the message are both ready when the node next looks. */
export const tie = node({ commands }, async () => {
  const job = call(work, { value: 1, waits: true }).then();
  const race = Promise.race([sleep(1), receive(commands)]);
  await ask("job 0?");
  const winner = await race;
  (winner ?? (await receive(commands))).reply("once");
  await job;
});

const LOOSE_ENDS = {
  bug: async () => (await call(work, { value: null })).total,
  child: () => call(work, { value: 1, fails: true }).then(),
  caught: () => call(work, { value: 1, fails: true }).catch(() => {}),
  raced: () => Promise.race([Promise.resolve(), call(work, { value: 1, fails: true })]),
};

/** Starts something that it does not await, and then does more or returns at once. */
export const loose_end = node(async ({ name, lingers }) => {
  LOOSE_ENDS[name]();
  if (lingers) await call(work, { value: 0 }).then(() => call(work, { value: 0 }));
  return "fine";
});
