// Workloads for measuring plane. Invariant: every step is a child node in its own fresh sandbox.

import { all, call, node } from "plane";
import * as z from "zod";

const steps = z.int().min(0).default(1000);

export const chain = node(
  {
    description: "Runs `n` steps one after another, and gives `start + n`.",
    input: z.object({ n: steps, start: z.int().min(0).default(0) }),
    output: z.int(),
  },
  async ({ n, start }) => {
    let value = start;
    for (let step = 0; step < n; step++) value = await call(increment, { value });
    return value;
  },
);

export const fanout = node(
  {
    description: "Runs `n` steps in parallel, and gives the sum of 1 to `n`.",
    input: z.object({ n: steps }),
    output: z.int(),
  },
  async ({ n }) => {
    const results = await all(Array.from({ length: n }, (_, value) => call(increment, { value })));
    return results.reduce((sum, result) => sum + result, 0);
  },
);

const count = { type: "integer", minimum: 0 };

// Its schemas are plain, so the host checks each value and the node does not check it again.
export const increment = node(
  {
    description: "A step of `chain` and `fanout`.",
    input: { type: "object", properties: { value: count }, required: ["value"], additionalProperties: false },
    output: count,
  },
  ({ value }) => value + 1,
);
