// One request and its response, over `wasi:http`.

import { handle } from "wasi:http/outgoing-handler@0.2.9";
import * as http from "wasi:http/types@0.2.9";
import type { InputStream, StreamError } from "wasi:io/streams@0.2.9";

import { Failure, type FailureOptions, invalid } from "../failure.js";
import { payloadOf } from "../host.js";
import { ready } from "./loop.js";
import { writeAll } from "./streams.js";

export interface Outgoing {
  method: string;
  url: URL;
  /** Names are in lower case. */
  headers: [string, string][];
  body: Uint8Array;
}

interface Incoming {
  status: number;
  headers: Headers;
  body: ReadableStream<Uint8Array>;
}

const CHUNK_BYTES = 1 << 20;

export async function exchange(outgoing: Outgoing, signal: AbortSignal | undefined): Promise<Incoming> {
  using future = send(outgoing);
  await ready(future, signal);
  const outcome = future.get().val;
  if (outcome.tag === "err") throw failureOf(outcome.val);
  using response = outcome.val;
  using fields = response.headers();
  const decoder = new TextDecoder();
  const headers = new Headers(fields.entries().map(([name, value]) => [name, latin1(value, decoder)]));
  return { status: response.status(), headers, body: download(response.consume(), signal) };
}

/** Header values are bytes, one to a character. */
function latin1(bytes: Uint8Array, decoder: InstanceType<typeof TextDecoder>): string {
  const text = decoder.decode(bytes);
  return text.length === bytes.length && !text.includes("\ufffd") ? text : String.fromCharCode(...bytes);
}

function send({ method, url, headers, body }: Outgoing): http.FutureResponse {
  if (url.protocol !== "http:" && url.protocol !== "https:") throw invalid(`cannot fetch a \`${url.protocol}\` URL`);
  const fields = new http.Fields();
  for (const [name, value] of headers) {
    try {
      fields.append(
        name,
        Uint8Array.from(value, (letter) => letter.charCodeAt(0)),
      );
    } catch {
      fields[Symbol.dispose]();
      throw invalid(`the header \`${name}\` is malformed, or is one that the host sets`);
    }
  }
  const request = new http.OutgoingRequest(fields);
  try {
    request.setMethod({ tag: "other", val: method });
    request.setScheme({ tag: "other", val: url.protocol.slice(0, -1) });
    request.setAuthority(url.host);
    request.setPathWithQuery(url.pathname + url.search);
  } catch {
    throw invalid(`the method or the URL of a request to ${url.host} is malformed or too long`);
  }
  try {
    const upload = request.body();
    writeAll(upload.write(), body);
    http.OutgoingBody.finish(upload, undefined);
    return handle(request, undefined);
  } catch (thrown) {
    throw failureOf(payloadOf(thrown) as http.ErrorCode);
  }
}

/** Reads only when the author does, so a body that nobody wants costs nothing more. */
function download(body: http.IncomingBody, signal: AbortSignal | undefined): ReadableStream<Uint8Array> {
  const resources = new DisposableStack();
  const stream = resources.use(resources.use(body).stream());
  const cancelled = new AbortController();
  const ended = signal ? AbortSignal.any([signal, cancelled.signal]) : cancelled.signal;
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    try {
      let chunk: Uint8Array | undefined;
      do {
        await ready(stream, ended);
        chunk = read(stream);
      } while (chunk?.length === 0);
      if (chunk) return controller.enqueue(chunk);
      controller.close();
    } catch (error) {
      controller.error(error);
    }
    resources.dispose();
  };
  const cancel = (): void => {
    cancelled.abort();
    resources.dispose();
  };
  return new ReadableStream({ pull, cancel }, { highWaterMark: 0 });
}

/** None at the end. */
function read(stream: InputStream): Uint8Array | undefined {
  try {
    return stream.read(CHUNK_BYTES);
  } catch (thrown) {
    const error = payloadOf(thrown) as StreamError;
    if (error.tag === "closed") return undefined;
    throw failureOf(error);
  }
}

/** The host sends its own failures, such as refusals, as JSON in an internal error. */
function failureOf({ tag, val }: http.ErrorCode): Failure {
  if (tag === "last-operation-failed") return failureOf(http.httpErrorCode(val as Disposable) ?? { tag: "broken" });
  if (tag !== "internal-error" || typeof val !== "string") return new Failure(`the request failed: ${tag}`);
  const withoutNulls = (_: string, value: unknown): unknown => value ?? undefined;
  const failure = JSON.parse(val, withoutNulls) as FailureOptions & { message: string };
  return new Failure(failure.message, failure);
}
