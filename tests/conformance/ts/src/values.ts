// Schemas and failures.

import { Failure, call, node } from "plane";
import * as z from "zod";

export const greet = node(
  {
    description: "Greets someone.",
    input: z.object({
      name: z.string().min(1).default("World").describe("Who to greet."),
      times: z.int().min(1).max(3).default(1),
      tone: z.enum(["plain", "loud"]).default("plain"),
    }),
    output: z.string(),
  },
  ({ name, times, tone }) => {
    const greeting = Array(times).fill(`Hello, ${name}!`).join(" ");
    return tone === "loud" ? greeting.toUpperCase() : greeting;
  },
);

export const total = node(
  {
    input: z.object({ items: z.array(z.object({ name: z.string(), cents: z.int() })), note: z.string().nullish() }),
    output: z.object({ names: z.array(z.string()), cents: z.int(), note: z.string().nullable() }),
  },
  ({ items, note = null }) => ({
    names: items.map((item) => item.name),
    cents: items.reduce((sum, item) => sum + item.cents, 0),
    note,
  }),
);

export const nothing = node(() => {});

export const relay = node({ input: z.object({ node: z.string(), input: z.unknown() }) }, ({ node, input }) =>
  call(node, input),
);

export const decline = node((): number => {
  throw new Failure("the card was declined", { hint: "try another", data: { code: 51 } });
});

export const crash = node((): number => {
  throw new Error("out of cheese"); // The crash is on this line.
});

export const repair = node(async () => {
  try {
    return await call(decline);
  } catch (failure) {
    return call(explain, { failure: Failure.from(failure) });
  }
});

export const explain = node(({ failure: { kind, message, hint, data } }: { failure: Failure }) => ({
  kind,
  message,
  hint,
  data,
}));
