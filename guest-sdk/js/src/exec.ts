import * as imported from "plane:node/exec@0.1.0";

import { Failure } from "./failure.js";
import { checkOptions, timeoutOf } from "./host.js";
import { type Bytes, bytesOf, exchange, toBase64 } from "./service.js";

/** Text, or a path that is checked against the file grants, for which the program gets the real one. */
export type Argument = string | { read: string } | { write: string };

export interface ExecOptions {
  /** A granted directory to start in. */
  cwd?: string;
  stdin?: string | Uint8Array;
  /** Milliseconds. */
  timeout?: number;
  /** Unless it is false, a status other than 0 is a `Failure`, with `{ exit }` as its data. */
  check?: boolean;
}

export interface Finished {
  /** As a shell gives it. */
  status: number;
  stdout: Uint8Array;
  stderr: Uint8Array;
  /** The standard output, which must be UTF-8. */
  text(): string;
}

const SHOWN_BYTES = 2000;

/** Runs a program that `--allow-exec` grants, and waits for it to end. No shell reads the arguments. */
export async function exec(
  program: string,
  args: readonly Argument[] = [],
  options: ExecOptions = {},
): Promise<Finished> {
  checkOptions(options, ["cwd", "stdin", "timeout", "check"]);
  const { cwd, stdin = "", timeout, check = true } = options;
  const reply = await exchange<{ status: number; stdout: Bytes; stderr: Bytes }>(imported.run, {
    program,
    args: args.map((argument) => (typeof argument === "string" ? { text: argument } : argument)),
    cwd,
    stdin: typeof stdin === "string" ? stdin : { base64: toBase64(stdin) },
    timeout_ms: timeoutOf(timeout),
  });
  const [status, stdout, stderr] = [reply.status, bytesOf(reply.stdout), bytesOf(reply.stderr)];
  if (check && status !== 0) {
    const said = new TextDecoder().decode(stderr.subarray(-SHOWN_BYTES)).trim();
    throw new Failure(`\`${program}\` exited with ${status}${said && `: ${said}`}`, { data: { exit: status } });
  }
  return { status, stdout, stderr, text: () => new TextDecoder("utf-8", { fatal: true }).decode(stdout) };
}
