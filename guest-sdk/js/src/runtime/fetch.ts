// `fetch`. The engine's own would wait apart from children, and lose the host's reason for a refusal.
//
// Invariant: a redirect to another origin carries none of the author's credentials or body.

import { Failure } from "../failure.js";
import { type Outgoing, exchange } from "./exchange.js";
import { requireLive } from "./freezing.js";
import { byEngine, wake } from "./loop.js";

const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
const WITHOUT_BODY = [101, 103, 204, 205, 304];
/** Any other header may be a credential, whatever its name. */
const SAFE_FOR_ANY_ORIGIN = ["accept", "accept-language", "range", "user-agent"];
const OF_THE_WRITE = /^(content-.*|idempotency-key|plane-effect)$/;

export async function fetch(input: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  requireLive("sends a request");
  wake();
  const request = new Request(input, init);
  const signal = init.signal ?? (input instanceof Request ? input.signal : undefined);
  signal?.throwIfAborted();
  const reading = request.body ? request.arrayBuffer() : Promise.resolve(new ArrayBuffer(0));
  const body = await (init.body instanceof Blob || init.body instanceof FormData ? byEngine(reading) : reading);
  let outgoing: Outgoing = {
    method: request.method.toUpperCase(),
    url: new URL(request.url),
    headers: [...request.headers],
    body: new Uint8Array(body),
  };
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const { status, headers, body } = await exchange(outgoing, signal);
    const location = REDIRECTS.includes(status) && init.redirect !== "manual" ? headers.get("location") : null;
    const isEmpty = location !== null || WITHOUT_BODY.includes(status) || outgoing.method === "HEAD";
    if (isEmpty && body instanceof ReadableStream) await body.cancel();
    if (location === null) {
      return Object.defineProperties(new Response(isEmpty ? null : body, { status, headers }), {
        headers: { value: headers },
        url: { value: outgoing.url.href },
        redirected: { value: redirects > 0 },
      });
    }
    if (init.redirect === "error") throw new Failure(`${shown(outgoing)} was redirected`);
    outgoing = redirect(outgoing, status, new URL(location, outgoing.url));
  }
  throw new Failure(`${shown(outgoing)}: more than ${MOST_REDIRECTS} redirects`);
}

/** Without the query, which may hold a credential. */
function shown({ method, url }: Outgoing): string {
  return `${method} ${url.origin}${url.pathname}`;
}

function redirect(sent: Outgoing, status: number, url: URL): Outgoing {
  let { method, headers, body } = sent;
  if (status === 303 ? method !== "HEAD" : status < 303 && method === "POST") {
    [method, body] = ["GET", new Uint8Array()];
    headers = headers.filter(([name]) => !OF_THE_WRITE.test(name));
  }
  if (url.origin === sent.url.origin) return { method, url, headers, body };
  if (method !== "GET" && method !== "HEAD") {
    throw new Failure(`${shown(sent)} was redirected to ${url.origin}${url.pathname}, where it was not sent again`, {
      hint: "if that address is right, send the request there",
    });
  }
  return { method, url, headers: headers.filter(([name]) => SAFE_FOR_ANY_ORIGIN.includes(name)), body };
}
