// Files, HTTP, configuration, the environment, time and chance.

import { readFile, writeFile } from "node:fs/promises";

import { Failure, call, config, node, sleep } from "plane";
import * as z from "zod";

import { kindOf } from "./children.ts";

const Path = z.object({ path: z.string() });
const Url = z.object({ url: z.url() });

export const read = node({ input: Path }, ({ path }) => readFile(path, "utf8"));

export const shout = node({ input: z.object({ source: z.string(), target: z.string() }) }, async ({ source, target }) =>
  writeFile(target, (await readFile(source, "utf8")).toUpperCase()),
);

export const read_twice = node({ input: Path }, async (file) => [
  await call(read, file),
  await kindOf(call(read, file, { grants: [] })),
]);

export const get = node({ input: Url }, async ({ url }) => {
  const response = await fetch(url);
  const [status, body] = [response.status, await response.text()];
  if (!response.ok) throw new Failure(`the server answered ${status}`, { data: { status, body } });
  return body;
});

export const post = node(
  {
    input: Url.extend({
      body: z.unknown(),
      headers: z.record(z.string(), z.string()).default({}),
      idempotent: z.boolean().default(false),
    }),
  },
  async ({ url, body, headers, idempotent }) => {
    const response = await fetch(url, {
      method: "POST",
      headers: { ...headers, "content-type": "application/json", ...(idempotent && { "plane-effect": "idempotent" }) },
      body: JSON.stringify(body),
    });
    return { status: response.status, reply: response.headers.get("x-reply"), body: await response.json() };
  },
);

export const persist = node({ input: Url }, (input) => call(get, input, { retry: { attempts: 3, delay: 1 } }));

const readSettings = config(z.object({ currency: z.string().default("EUR"), digits: z.int().default(3) }));

export const settings = node(() => readSettings());

export const variable = node({ input: z.object({ name: z.string() }) }, ({ name }) => process.env[name]);

export const chance = node(async () => {
  const now = Date.now();
  await sleep(20);
  return { random: `${Math.random()}`, now, slept: Date.now() - now };
});
