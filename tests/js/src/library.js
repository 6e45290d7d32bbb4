// Node's modules, and schemas.

import { createHash, createHmac } from "node:crypto";
import { EventEmitter } from "node:events";
import fs from "node:fs";
import { mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import path from "node:path";
import { Readable } from "node:stream";

import { ask, call, load, node, receive } from "plane";
import * as z from "zod";

export const files = node(async ({ root }) => {
  const deep = path.join(root, "a/b");
  await mkdir(deep, { recursive: true });
  fs.writeFileSync(`${deep}/draft`, "é".repeat(1_500_000));
  fs.appendFileSync(`${deep}/draft`, Buffer.from("21", "hex"));
  await rename(`${deep}/draft`, `${deep}/note`);
  const seen = [
    await readdir(root, { recursive: true }),
    (await stat(`${deep}/note`)).size,
    fs.readFileSync(`${deep}/note`, "utf8").slice(-2),
    await stat(`${deep}/draft`).catch((error) => error.code),
  ];
  await rm(`${root}/a`, { recursive: true });
  return [...seen, fs.existsSync(deep)];
});

export const modules = node(async () => {
  const heard = [];
  new EventEmitter().on("note", (note) => heard.push(note)).emit("note", "heard");
  return [
    createHash("sha256").update("abc").digest("hex").slice(0, 16),
    createHmac("sha256", "Jefe").update("what do ya want for nothing?").digest("hex").slice(0, 16),
    ...heard,
    ...(await Readable.from(["streamed"]).toArray()),
    "Zoë 42".match(/\p{L}+/u)[0],
  ];
});

export const many_objects = node(({ count }) => Array.from({ length: count }, (_, id) => ({ id, tags: [id] })).length);

export const load_and_call = node(({ file }) => call(`${load(fs.readFileSync(file))}/hello`, { name: "plugin" }));

const Even = z.object({ n: z.int().refine((n) => n % 2 === 0, "must be even") });
const commands = { set: Even };

export const refined = node(
  { input: z.object({ to: z.email(), code: z.string().regex(/^[a-z]+$/i) }), commands },
  async () => [(await ask("Even?", { form: Even })).n, (await receive(commands)).body.n],
);
