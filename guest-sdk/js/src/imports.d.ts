// The parts of the plugin's imports that the SDK calls, as ComponentizeJS presents them. A function
// whose WIT result is an error throws, with the error in `payload`.

declare module "plane:node/types@0.1.0" {
  export interface Failure {
    kind: import("./failure.js").FailureKind;
    message: string;
    hint: string | undefined;
    trace: string | undefined;
    data: string | undefined;
  }
  export interface Step {
    nodeType: string;
    input: string;
    label: string | undefined;
    causes: readonly number[];
    retry: { attempts: number; delayMs: number; factor: number; maxDelayMs: number } | undefined;
    timeoutMs: number | undefined;
    grants: readonly string[] | undefined;
    limits: readonly string[];
    background: boolean;
    ownRun: boolean;
  }
  export type Outcome = { tag: "done"; val: string } | { tag: "next"; val: Step } | { tag: "failed"; val: Failure };
}

declare module "plane:node/graph@0.1.0" {
  import type { Failure, Step } from "plane:node/types@0.1.0";
  export interface Ended {
    node: number;
    outcome: { tag: "ok"; val: string } | { tag: "err"; val: Failure };
  }
  export function spawn(step: Step): number;
  export function join(nodes: Uint32Array, need: number): Ended[];
  export function nextEnded(): number | undefined;
  export function cancel(node: number): void;
  export function load(plugin: { tag: "installed"; val: string } | { tag: "bytes"; val: Uint8Array }): string;
}

declare module "plane:node/wait@0.1.0" {
  export interface Message {
    id: bigint;
    name: string;
    body: string;
  }
  export function sleep(ms: number): void;
  export function receive(timeoutMs: number | undefined): Message | undefined;
  export function reply(message: bigint, body: string): void;
  export function ask(prompt: string, form: string | undefined, timeoutMs: number | undefined): string;
  export function approve(action: string, params: string, timeoutMs: number | undefined): string;
}

declare module "plane:node/runs@0.1.0" {
  export function current(): string;
  export function parent(): string | undefined;
  export function ofChild(node: number): string;
  export function notify(run: string, name: string, body: string): void;
}

declare module "plane:node/report@0.1.0" {
  import type { Failure } from "plane:node/types@0.1.0";
  export function log(level: "debug" | "info" | "warn" | "error", text: string): void;
  export function progress(done: number, total: number | undefined, text: string): void;
  export function ui(message: string): void;
  export function abort(failure: Failure): never;
}

declare module "plane:node/model@0.1.0" {
  export function granted(): string;
  export function chat(request: string): string;
  export function embed(request: string): string;
}

declare module "plane:node/tools@0.1.0" {
  export function granted(server: string | undefined): string;
  export function call(tool: string, input: string): string;
}

declare module "plane:node/agents@0.1.0" {
  export function card(url: string): string;
  export function send(message: string): string;
}

declare module "plane:node/exec@0.1.0" {
  export function run(request: string): string;
}

declare module "plane:node/mail@0.1.0" {
  export function send(mail: string): string;
}

declare module "plane:node/source@0.1.0" {
  export function read(path: string): Uint8Array | undefined;
}

declare module "plane:node/pollables@0.1.0" {
  import type { Pollable } from "wasi:io/poll@0.2.9";
  export function childEnded(): Pollable;
  export function messageArrived(): Pollable;
}

declare module "wasi:config/store@0.2.0-rc.1" {
  export function getAll(): [string, string][];
}

declare module "wasi:cli/environment@0.2.9" {
  export function getEnvironment(): [string, string][];
}

declare module "wasi:clocks/monotonic-clock@0.2.9" {
  import type { Pollable } from "wasi:io/poll@0.2.9";
  export function now(): bigint;
  export function subscribeInstant(nanoseconds: bigint): Pollable;
}

declare module "wasi:io/poll@0.2.9" {
  export interface Pollable extends Disposable {
    block(): void;
  }
  export function poll(pollables: Pollable[]): Uint32Array;
}

declare module "wasi:io/streams@0.2.9" {
  import type { Pollable } from "wasi:io/poll@0.2.9";
  export type StreamError = { tag: "closed" } | { tag: "last-operation-failed"; val: Disposable };
  export interface InputStream extends Disposable {
    read(most: number): Uint8Array;
    subscribe(): Pollable;
  }
  export interface OutputStream extends Disposable {
    checkWrite(): bigint;
    write(bytes: Uint8Array): void;
    blockingFlush(): void;
  }
}

declare module "wasi:http/types@0.2.9" {
  import type { Pollable } from "wasi:io/poll@0.2.9";
  import type { InputStream, OutputStream } from "wasi:io/streams@0.2.9";
  export interface ErrorCode {
    tag: string;
    val?: unknown;
  }
  export class Fields {
    append(name: string, value: Uint8Array): void;
    entries(): [string, Uint8Array][];
    [Symbol.dispose](): void;
  }
  export class OutgoingRequest {
    constructor(headers: Fields);
    setMethod(method: { tag: "other"; val: string }): void;
    setScheme(scheme: { tag: "other"; val: string }): void;
    setAuthority(authority: string): void;
    setPathWithQuery(path: string): void;
    body(): OutgoingBody;
  }
  export class OutgoingBody {
    static finish(body: OutgoingBody, trailers: undefined): void;
    write(): OutputStream;
  }
  export interface IncomingBody extends Disposable {
    stream(): InputStream;
  }
  export interface IncomingResponse extends Disposable {
    status(): number;
    headers(): Fields;
    consume(): IncomingBody;
  }
  export interface FutureResponse extends Disposable {
    subscribe(): Pollable;
    /** Asked once, when it is ready. */
    get(): { tag: "ok"; val: { tag: "ok"; val: IncomingResponse } | { tag: "err"; val: ErrorCode } };
  }
  export function httpErrorCode(error: Disposable): ErrorCode | undefined;
}

declare module "wasi:http/outgoing-handler@0.2.9" {
  import type { FutureResponse, OutgoingRequest } from "wasi:http/types@0.2.9";
  export function handle(request: OutgoingRequest, options: undefined): FutureResponse;
}

declare module "wasi:filesystem/types@0.2.9" {
  import type { OutputStream } from "wasi:io/streams@0.2.9";
  export interface Stat {
    type: string;
    size: bigint;
    dataModificationTimestamp: { seconds: bigint; nanoseconds: number } | undefined;
  }
  export interface Entry {
    type: string;
    name: string;
  }
  export interface OpenFlags {
    create?: boolean;
    directory?: boolean;
    exclusive?: boolean;
    truncate?: boolean;
  }
  interface Lookup {
    symlinkFollow: boolean;
  }
  export interface Descriptor extends Disposable {
    openAt(lookup: Lookup, path: string, how: OpenFlags, flags: { read?: boolean; write?: boolean }): Descriptor;
    statAt(lookup: Lookup, path: string): Stat;
    read(most: number, offset: number): [bytes: Uint8Array, ended: boolean];
    writeViaStream(offset: number): OutputStream;
    appendViaStream(): OutputStream;
    readDirectory(): Disposable & { readDirectoryEntry(): Entry | undefined };
    createDirectoryAt(path: string): void;
    removeDirectoryAt(path: string): void;
    unlinkFileAt(path: string): void;
    renameAt(from: string, base: Descriptor, to: string): void;
  }
  export function filesystemErrorCode(error: Disposable): string | undefined;
}

declare module "wasi:filesystem/preopens@0.2.9" {
  import type { Descriptor } from "wasi:filesystem/types@0.2.9";
  export function getDirectories(): [Descriptor, string][];
}
