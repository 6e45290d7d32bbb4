// Questions, approvals, commands, reports and other runs.

import { type Node, approve, ask, call, next, node, receive, report, runs, spawn } from "plane";
import * as z from "zod";

import { kindOf } from "./children.ts";

const Booking = z.object({ seats: z.int().min(1) }).refine(({ seats }) => seats < 2 ** 32);

export const interview = node(async () => {
  const name = await ask("Your name?");
  const { seats } = await ask("How many?", { form: Booking });
  return { name, seats, approver: await approve("book", { name, seats }) };
});

export const commands = {
  "add-up": z.object({ amount: z.int() }).describe("Adds to the count."),
  stop: z.object({}).describe("Ends with the count."),
};

export const impatient = node({ commands }, async () => [
  await kindOf(ask("Anyone?", { timeout: 10 })),
  await kindOf(approve("go", {}, { timeout: 10 })),
  (await receive(commands, { timeout: 10 })) !== undefined,
]);

export const counter: Node<{ count?: number }, number> = node(
  { input: z.object({ count: z.int().default(0) }), commands },
  async ({ count }) => {
    const message = await receive(commands);
    if (message.name === "stop") return count;
    message.reply(count + message.body.amount);
    return next(counter, { count: count + message.body.amount });
  },
);

export const count_elsewhere = node(async () => {
  const child = spawn(counter, { count: 10 }, { ownRun: true });
  await runs.notify(child.runId(), "add-up", { amount: 5 });
  await runs.notify(child.runId(), "stop");
  return child;
});

export const family: Node<unknown, (string | null)[]> = node(async () => {
  const ids = [runs.current(), runs.parent() ?? null];
  return runs.parent() ? ids : [...ids, ...(await call(family, {}, { ownRun: true }))];
});

export const speak = node(() => {
  console.log("to stdout ✓");
  console.error("to stderr");
  report.info("a note");
  report.warn("a warning");
  report.progress(1, 2, "half way");
  report.ui({ version: "1.0", createSurface: { surfaceId: "card" } });
});
