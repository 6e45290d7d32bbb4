// Whole-file operations over `wasi:filesystem`, on which `node:fs` is built.

import { getDirectories } from "wasi:filesystem/preopens@0.2.9";
import { type Descriptor, type Entry, type Stat, filesystemErrorCode } from "wasi:filesystem/types@0.2.9";
import type { StreamError } from "wasi:io/streams@0.2.9";

import { Failure } from "../failure.js";
import { payloadOf } from "../host.js";
import { requireLive } from "./freezing.js";
import { writeAll } from "./streams.js";

const CHUNK_BYTES = 1 << 20;
const FOLLOW = { symlinkFollow: true };

const ERRORS: Record<string, [code: string, text: string]> = {
  access: ["EACCES", "permission denied"],
  exist: ["EEXIST", "file already exists"],
  "cross-device": ["EXDEV", "cross-device link not permitted"],
  "insufficient-space": ["ENOSPC", "no space left on device"],
  invalid: ["EINVAL", "invalid argument"],
  "is-directory": ["EISDIR", "illegal operation on a directory"],
  loop: ["ELOOP", "too many symbolic links"],
  "name-too-long": ["ENAMETOOLONG", "name too long"],
  "no-entry": ["ENOENT", "no such file or directory"],
  "not-directory": ["ENOTDIR", "not a directory"],
  "not-empty": ["ENOTEMPTY", "directory not empty"],
  "not-permitted": ["EPERM", "operation not permitted"],
  "read-only": ["EROFS", "read-only file system"],
};
const REFUSALS = ["EACCES", "EPERM", "EROFS"];

let root: Descriptor | undefined;

/** Every grant is reached from the root, which is also the working directory. */
function inRoot(path: string): string {
  return path.replace(/^\/+$/, ".").replace(/^\/+/, "");
}

/** Throws failures that also have the `code`, `syscall` and `path` of Node's errors. */
function attempt<T>(syscall: string, path: string, operate: (root: Descriptor, path: string) => T): T {
  requireLive("uses a file");
  root ??= getDirectories().find(([, name]) => name === "/")?.[0];
  try {
    return operate(root as Descriptor, inRoot(path));
  } catch (thrown) {
    const error = payloadOf(thrown) as string | StreamError;
    const name = typeof error === "string" ? error : (error.tag !== "closed" && filesystemErrorCode(error.val)) || "io";
    const [code, text] = ERRORS[name] ?? ["EIO", name.replaceAll("-", " ")];
    const kind = REFUSALS.includes(code) ? "refused" : "error";
    throw Object.assign(new Failure(`${code}: ${text}, ${syscall} '${path}'`, { kind }), { code, syscall, path });
  }
}

export function read(path: string): Uint8Array[] {
  return attempt("open", path, (root, path) => {
    using file = root.openAt(FOLLOW, path, {}, { read: true });
    const chunks: Uint8Array[] = [];
    for (let offset = 0, ended = false; !ended; offset += chunks.at(-1)?.length ?? 0) {
      [chunks[chunks.length], ended] = file.read(CHUNK_BYTES, offset);
    }
    return chunks;
  });
}

export function write(path: string, bytes: Uint8Array, how: { append: boolean; exclusive: boolean }): void {
  attempt("open", path, (root, path) => {
    const flags = { create: true, exclusive: how.exclusive, truncate: !how.append };
    using file = root.openAt(FOLLOW, path, flags, { write: true });
    writeAll(how.append ? file.appendViaStream() : file.writeViaStream(0), bytes);
  });
}

export function list(path: string): Entry[] {
  return attempt("scandir", path, (root, path) => {
    using directory = root.openAt(FOLLOW, path, { directory: true }, { read: true });
    using listing = directory.readDirectory();
    const entries: Entry[] = [];
    for (let entry; (entry = listing.readDirectoryEntry());) entries.push(entry);
    return entries;
  });
}

export function stat(path: string, symlinkFollow: boolean): Stat {
  return attempt("stat", path, (root, path) => root.statAt({ symlinkFollow }, path));
}

export function makeDirectory(path: string): void {
  attempt("mkdir", path, (root, path) => root.createDirectoryAt(path));
}

export function removeDirectory(path: string): void {
  attempt("rmdir", path, (root, path) => root.removeDirectoryAt(path));
}

export function unlink(path: string): void {
  attempt("unlink", path, (root, path) => root.unlinkFileAt(path));
}

export function rename(from: string, to: string): void {
  attempt("rename", from, (root, from) => root.renameAt(from, root, inRoot(to)));
}
