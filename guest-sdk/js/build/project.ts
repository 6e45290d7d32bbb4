// Turns the project in the working directory into one bundle: installs its dependencies, checks its
// types, and writes the bundle with its line table and a list of the files that went into it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

import { bundle } from "./bundle.js";
import { BuildError } from "./errors.js";
import { toolFile } from "./places.js";

interface Package {
  version?: string;
  description?: string;
  main?: string;
  dependencies?: object;
  devDependencies?: object;
}

const MANIFESTS = ["package.json", "package-lock.json"];
const OTHER_LOCKS = ["pnpm-lock.yaml", "yarn.lock", "bun.lock"];
const MAIN_FILES = ["src/index.ts", "src/index.js", "index.ts", "index.js"];
const INSTALLED = "node_modules/.plane-installed";

export async function bundleProject(output: string, name: string): Promise<void> {
  const { version, description, main, dependencies, devDependencies } = readPackage();
  const entry = (main === undefined ? MAIN_FILES : [main]).find((file) => existsSync(file));
  if (entry === undefined) {
    const missing = main === undefined ? `there is no ${MAIN_FILES.join(", ")}` : `there is no ${main}`;
    throw new BuildError(`error: ${missing}\nhint: name the file that exports the nodes as "main" in package.json`);
  }
  if (Object.keys({ ...dependencies, ...devDependencies }).length > 0) await install();
  // Whatever changes after this file is written makes the bundle stale.
  writeFileSync(join(output, "begun"), "");
  const typeCheck = checkTypes();
  const { code, lines, inputs } = await bundle(resolve(entry), { name, version, description }).catch((error) => {
    typeCheck.abandon();
    throw error;
  });
  await typeCheck.passed();
  writeFileSync(join(output, "plugin.js"), code);
  writeFileSync(join(output, "lines"), lines);
  writeFileSync(join(output, "inputs"), [...inputs, ...MANIFESTS].filter((file) => existsSync(file)).join("\n"));
}

function readPackage(): Package {
  try {
    return { ...(JSON.parse(readFileSync("package.json", "utf8").replace(/^\ufeff/, "")) as Package) };
  } catch (error) {
    throw new BuildError(`error: cannot read package.json: ${(error as Error).message}`);
  }
}

function changedAt(file: string): number {
  return statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

function hasOtherInstaller(directory: string): boolean {
  if (OTHER_LOCKS.some((lock) => existsSync(join(directory, lock)))) return true;
  const isTop = existsSync(join(directory, "package-lock.json")) || dirname(directory) === directory;
  return !isTop && hasOtherInstaller(dirname(directory));
}

async function install(): Promise<void> {
  if (MANIFESTS.every((file) => changedAt(file) <= changedAt(INSTALLED)) || hasOtherInstaller(process.cwd())) return;
  console.error("Installing the project's dependencies with npm");
  // Install scripts mostly build native code, which no node can run.
  const options = ["--ignore-scripts", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"];
  const [status] = await once(spawn("npm", ["install", ...options], { stdio: "inherit" }), "close");
  if (status !== 0) throw new BuildError();
  mkdirSync(dirname(INSTALLED), { recursive: true });
  writeFileSync(INSTALLED, "");
}

/** Runs beside the bundler, whose errors come first since they say more about Node's modules. */
function checkTypes(): { passed(): Promise<void>; abandon(): void } {
  if (!existsSync("tsconfig.json")) return { passed: async () => {}, abandon: () => {} };
  const compiler = ["node_modules/typescript/bin/tsc", toolFile("typescript-native/bin/tsc")].find(existsSync);
  const options = ["--noEmit", "--pretty", String(process.stderr.isTTY === true)];
  const tsc = spawn(process.execPath, [compiler as string, ...options], { stdio: ["ignore", "pipe", "inherit"] });
  const [complaints, closed] = [tsc.stdout.setEncoding("utf8").toArray(), once(tsc, "close")];
  return {
    async passed() {
      if ((await closed)[0] !== 0) throw new BuildError((await complaints).join("").trimEnd());
    },
    abandon: () => void tsc.kill(),
  };
}
