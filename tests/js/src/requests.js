// `fetch`.

import { node } from "plane";

export const request = node(async ({ url, timeout = 3_600_000, ...init }) => {
  const response = await fetch(url, { ...init, signal: AbortSignal.any([AbortSignal.timeout(timeout)]) });
  const copy = response.clone();
  return { status: copy.status, url: copy.url, text: await response.text(), size: (await copy.bytes()).length };
});

export const upload = node(async ({ url }) => {
  const form = new FormData();
  form.append("report", new Blob(["x".repeat(100_000)]), "report.txt");
  return (await fetch(url, { method: "POST", body: form, signal: AbortSignal.timeout(3_600_000) })).status;
});

export const first_chunk = node(async ({ url }) => {
  for await (const text of (await fetch(url)).body.pipeThrough(new TextDecoderStream())) return text;
});

export const send_and_forget = node(({ url }) => void fetch(url, { method: "POST", body: "noted" }));
