// The parts of the web's standards that clients of HTTP APIs use, and that the engine lacks or gets wrong.

async function* values<T>(this: ReadableStream<T>, options?: { preventCancel?: boolean }): AsyncGenerator<T, void> {
  const reader = this.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    if (!options?.preventCancel) await reader.cancel();
    reader.releaseLock();
  }
}

class TextDecoderStream {
  constructor(...settings: ConstructorParameters<typeof TextDecoder>) {
    const decoder = new TextDecoder(...settings);
    const pass = (text: string, controller: TransformStreamDefaultController<string>): void => {
      if (text !== "") controller.enqueue(text);
    };
    const { readable, writable } = new TransformStream<Uint8Array, string>({
      transform: (bytes, controller) => pass(decoder.decode(bytes, { stream: true }), controller),
      flush: (controller) => pass(decoder.decode(), controller),
    });
    Object.assign(this, { readable, writable });
  }
}

const BODY_MEMBERS = ["arrayBuffer", "blob", "body", "bodyUsed", "formData", "json", "text"] as const;

/** A response's body cannot be replaced, so the original reads through a twin from now on. */
function clone(this: Response): Response {
  const { status, statusText, headers, url, redirected } = this;
  const [twin, copy] = (this.body?.tee() ?? [null, null]).map((body) => {
    const response = new Response(body, { status, statusText, headers });
    return Object.defineProperties(response, { url: { value: url }, redirected: { value: redirected } });
  }) as [Response, Response];
  for (const name of BODY_MEMBERS) {
    const get = (): unknown => (typeof twin[name] === "function" ? twin[name].bind(twin) : twin[name]);
    Object.defineProperty(this, name, { get, configurable: true });
  }
  return copy;
}

async function bytes(this: Response): Promise<Uint8Array> {
  return new Uint8Array(await this.arrayBuffer());
}

function throwIfAborted(this: AbortSignal): void {
  if (this.aborted) throw this.reason;
}

function abort(reason?: unknown): AbortSignal {
  const controller = new AbortController();
  controller.abort(reason);
  return controller.signal;
}

function any(signals: Iterable<AbortSignal>): AbortSignal {
  const controller = new AbortController();
  for (const signal of signals) {
    if (signal.aborted) return abort(signal.reason);
    signal.addEventListener("abort", () => controller.abort(signal.reason));
  }
  return controller.signal;
}

Object.assign(AbortSignal, { abort, any });
Object.assign(AbortSignal.prototype, { throwIfAborted });
Object.assign(Response.prototype, { bytes, clone });
Object.assign(ReadableStream.prototype, { values, [Symbol.asyncIterator]: values });
Object.assign(globalThis, { TextDecoderStream });
