import { call, node } from "plane";
import * as z from "zod";

export const greet = node(
  {
    description: "Greets someone.",
    input: z.object({ name: z.string().default("World").describe("Who to greet.") }),
    output: z.string(),
  },
  async ({ name }) => await call(compose, { name }),
);

export const compose = node(
  { description: "Writes the greeting, in a sandbox of its own.", input: z.object({ name: z.string() }) },
  ({ name }) => `Hello, ${name}!`,
);

export default greet;
