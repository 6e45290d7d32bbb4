// `node:fs`, for whole files. It is bundled into the plugins that import it.

import { Buffer } from "node:buffer";

import * as files from "../runtime/files.js";

type Path = string | URL;
type Options = BufferEncoding | { encoding?: BufferEncoding | null; flag?: string } | null;

function pathOf(path: Path): string {
  if (path instanceof URL) return decodeURIComponent(path.pathname);
  if (typeof path !== "string") throw new TypeError("a path must be a string or a URL");
  return path;
}

function settingsOf(options: Options | undefined): Exclude<Options, string | null> {
  return typeof options === "string" ? { encoding: options } : (options ?? {});
}

function isUtf8(encoding: string): boolean {
  return /^utf-?8$/i.test(encoding);
}

function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as { code: string }).code);
}

class Typed {
  readonly #type: string;

  constructor(type: string) {
    this.#type = type;
  }

  isFile(): boolean {
    return this.#type === "regular-file";
  }

  isDirectory(): boolean {
    return this.#type === "directory";
  }

  isSymbolicLink(): boolean {
    return this.#type === "symbolic-link";
  }
}

type Stats = Typed & { size: number; mtimeMs: number; mtime: Date };
type Dirent = Typed & { name: string; parentPath: string };

export function readFileSync(path: Path, options?: Options): string | Buffer {
  const { encoding } = settingsOf(options);
  const bytes = Buffer.concat(files.read(pathOf(path)));
  if (!encoding) return bytes;
  // The engine's decoder is far quicker than `Buffer`'s. It also drops a byte-order mark.
  return isUtf8(encoding) ? new TextDecoder().decode(bytes) : bytes.toString(encoding);
}

export function writeFileSync(path: Path, data: string | ArrayBufferView, options?: Options): void {
  const { encoding, flag = "w" } = settingsOf(options);
  if (!/^[wa]x?\+?$/.test(flag)) throw new TypeError(`the flag "${flag}" is not supported; use w, wx, a or ax`);
  files.write(pathOf(path), bytesOf(data, encoding ?? "utf8"), { append: flag[0] === "a", exclusive: flag[1] === "x" });
}

function bytesOf(data: string | ArrayBufferView, encoding: BufferEncoding): Uint8Array {
  if (typeof data === "string") return isUtf8(encoding) ? new TextEncoder().encode(data) : Buffer.from(data, encoding);
  if (!ArrayBuffer.isView(data)) throw new TypeError("a file's data must be a string, a Buffer or a typed array");
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

export function appendFileSync(path: Path, data: string | ArrayBufferView, options?: Options): void {
  writeFileSync(path, data, { flag: "a", ...settingsOf(options) });
}

export function copyFileSync(from: Path, to: Path, mode = 0): void {
  writeFileSync(to, readFileSync(from), { flag: mode & constants.COPYFILE_EXCL ? "wx" : "w" });
}

function inspect(path: Path, follow: boolean, throwIfNoEntry = true): Stats | undefined {
  try {
    const { type, size, dataModificationTimestamp: changed } = files.stat(pathOf(path), follow);
    const mtimeMs = changed ? Number(changed.seconds) * 1000 + changed.nanoseconds / 1e6 : 0;
    return Object.assign(new Typed(type), { size: Number(size), mtimeMs, mtime: new Date(mtimeMs) });
  } catch (error) {
    if (throwIfNoEntry || !hasCode(error, "ENOENT", "ENOTDIR")) throw error;
    return undefined;
  }
}

export function statSync(path: Path, options?: { throwIfNoEntry?: boolean }): Stats | undefined {
  return inspect(path, true, options?.throwIfNoEntry);
}

export function lstatSync(path: Path, options?: { throwIfNoEntry?: boolean }): Stats | undefined {
  return inspect(path, false, options?.throwIfNoEntry);
}

export function accessSync(path: Path): void {
  inspect(path, true);
}

export function existsSync(path: Path): boolean {
  try {
    return inspect(path, true) !== undefined;
  } catch {
    return false;
  }
}

export function readdirSync(
  path: Path,
  options?: { withFileTypes?: boolean; recursive?: boolean },
): (string | Dirent)[] {
  const walk = (parentPath: string, prefix: string): (string | Dirent)[] =>
    files.list(parentPath).flatMap(({ name, type }) => {
      const entry = Object.assign(new Typed(type), { name, parentPath });
      const below = options?.recursive && entry.isDirectory() ? walk(`${parentPath}/${name}`, `${prefix}${name}/`) : [];
      return [options?.withFileTypes ? entry : prefix + name, ...below];
    });
  return walk(pathOf(path), "");
}

export function mkdirSync(path: Path, options?: { recursive?: boolean }): void {
  const directory = pathOf(path);
  if (options?.recursive) {
    if (inspect(directory, true, false)?.isDirectory()) return;
    const parent = /^(.*[^/])\/+[^/]+\/*$/.exec(directory)?.[1];
    if (parent !== undefined) mkdirSync(parent, options);
  }
  try {
    files.makeDirectory(directory);
  } catch (error) {
    // A sibling node may have made it meanwhile.
    if (!(options?.recursive && hasCode(error, "EEXIST") && inspect(directory, true)?.isDirectory())) throw error;
  }
}

export function rmSync(path: Path, options?: { recursive?: boolean; force?: boolean }): void {
  const found = inspect(path, false, !options?.force);
  if (found === undefined) return;
  if (!(options?.recursive && found.isDirectory())) return unlinkSync(path);
  for (const { name } of files.list(pathOf(path))) rmSync(`${pathOf(path)}/${name}`, options);
  rmdirSync(path);
}

export function rmdirSync(path: Path): void {
  files.removeDirectory(pathOf(path));
}

export function unlinkSync(path: Path): void {
  files.unlink(pathOf(path));
}

export function renameSync(from: Path, to: Path): void {
  files.rename(pathOf(from), pathOf(to));
}

export const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1 };

export * as promises from "./fs-promises.js";
export * as default from "./fs.js";
