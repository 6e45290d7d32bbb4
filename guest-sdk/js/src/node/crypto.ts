// `node:crypto`: random values, hashes and HMACs. It is bundled into the plugins that import it.

import { Buffer } from "node:buffer";

import { hmac } from "@noble/hashes/hmac.js";
import { md5, sha1 } from "@noble/hashes/legacy.js";
import { sha256, sha384, sha512 } from "@noble/hashes/sha2.js";
import type { CHash } from "@noble/hashes/utils.js";

type Data = string | Uint8Array;

interface Hash {
  update(data: Data, encoding?: BufferEncoding): Hash;
  digest(encoding?: BufferEncoding): string | Buffer;
}

const ALGORITHMS = new Map<string, CHash>(Object.entries({ md5, sha1, sha256, sha384, sha512 }));
/** The most that `getRandomValues` gives at once. */
const RANDOM_CHUNK_BYTES = 65_536;

function algorithm(name: string): CHash {
  const found = ALGORITHMS.get(name.toLowerCase().replace("-", ""));
  if (found === undefined) throw new TypeError(`there is no hash "${name}"; use ${[...ALGORITHMS.keys()].join(", ")}`);
  return found;
}

function bytesOf(data: Data, encoding?: BufferEncoding): Uint8Array {
  return typeof data === "string" ? Buffer.from(data, encoding) : data;
}

function asNodeHash(state: { update(bytes: Uint8Array): unknown; digest(): Uint8Array }): Hash {
  return {
    update(data, encoding) {
      state.update(bytesOf(data, encoding));
      return this;
    },
    digest(encoding) {
      const digest = Buffer.from(state.digest());
      return encoding ? digest.toString(encoding) : digest;
    },
  };
}

export function createHash(name: string): Hash {
  return asNodeHash(algorithm(name).create());
}

export function createHmac(name: string, key: Data): Hash {
  return asNodeHash(hmac.create(algorithm(name), bytesOf(key)));
}

export function timingSafeEqual(one: Uint8Array, other: Uint8Array): boolean {
  if (one.length !== other.length) throw new RangeError("both inputs must have the same length");
  return one.reduce((difference, byte, index) => difference | (byte ^ (other[index] as number)), 0) === 0;
}

export function randomFillSync<T extends ArrayBufferView>(target: T): T {
  const bytes = new Uint8Array(target.buffer as ArrayBuffer, target.byteOffset, target.byteLength);
  for (let start = 0; start < bytes.length; start += RANDOM_CHUNK_BYTES) {
    crypto.getRandomValues(bytes.subarray(start, start + RANDOM_CHUNK_BYTES));
  }
  return target;
}

export function randomBytes(count: number): Buffer {
  return randomFillSync(Buffer.alloc(count));
}

export function randomUUID(): string {
  return crypto.randomUUID();
}

export const getRandomValues = randomFillSync;
export const webcrypto = crypto;
export const { subtle } = crypto;

export * as default from "./crypto.js";
