// `node:fs/promises`. Within a node, calls take effect one at a time, so each is over when it returns.

import * as fs from "./fs.js";

function promised<Given extends unknown[], T>(operation: (...given: Given) => T): (...given: Given) => Promise<T> {
  return async (...given) => operation(...given);
}

export const access = promised(fs.accessSync);
export const appendFile = promised(fs.appendFileSync);
export const copyFile = promised(fs.copyFileSync);
export const lstat = promised(fs.lstatSync);
export const mkdir = promised(fs.mkdirSync);
export const readdir = promised(fs.readdirSync);
export const readFile = promised(fs.readFileSync);
export const rename = promised(fs.renameSync);
export const rm = promised(fs.rmSync);
export const rmdir = promised(fs.rmdirSync);
export const stat = promised(fs.statSync);
export const unlink = promised(fs.unlinkSync);
export const writeFile = promised(fs.writeFileSync);

export { constants } from "./fs.js";
export * as default from "./fs-promises.js";
