// Moves between views without reloading, and keeps the present one up to date.
//
// Invariant: the address alone says what is shown, and an answer for an earlier address is dropped.

import { assemble, isArchive } from "./archive.js";
import { announceDrawn, around, toast } from "./dom.js";
import { morph } from "./morph.js";

/** @type {EventSource | undefined} */
let liveSource;
/** @type {AbortController | undefined} */
let loading;

/** @param {string} html */
function pageIn(html) {
  return new DOMParser().parseFromString(html, "text/html").getElementById("page");
}

/** @param {Element | null} fresh */
function draw(fresh) {
  const page = document.getElementById("page");
  if (!page || !fresh) return;
  morph(page, fresh);
  if (!page.hasAttribute("data-live")) liveSource?.close();
  document.title = page.dataset.title ?? "plane";
  announceDrawn();
}

/** A browser allows few connections to one server, so a hidden tab holds none. */
function listen() {
  liveSource?.close();
  document.body.classList.remove("offline");
  if (document.hidden || loading || !document.querySelector("#page[data-live]")) return;
  const source = (liveSource = new EventSource(location.href));
  source.addEventListener("open", () => {
    document.body.classList.remove("offline");
    document.dispatchEvent(new Event("listening"));
  });
  source.addEventListener("waiting", (event) =>
    document.getElementById("waiting")?.replaceChildren(JSON.parse(event.data)),
  );
  source.addEventListener("page", (event) => draw(pageIn(JSON.parse(event.data))));
  source.addEventListener("stream", (event) => {
    document.dispatchEvent(new CustomEvent("streamed", { detail: JSON.parse(event.data) }));
  });
  source.addEventListener("error", () => {
    document.body.classList.add("offline");
    // It was refused, as when the session has ended, and the page itself says why.
    if (source.readyState === EventSource.CLOSED) setTimeout(() => source === liveSource && load(), 1000);
  });
}

/** Shows what the address names. */
export async function load() {
  if (isArchive()) return draw(assemble(new URLSearchParams(location.search)));
  liveSource?.close();
  loading?.abort();
  const own = (loading = new AbortController());
  try {
    const response = await fetch(location.href, { signal: own.signal });
    const page = pageIn(await response.text());
    if (!page) throw new Error(`it answered with the status ${response.status}`);
    if (response.redirected) history.replaceState(null, "", response.url);
    draw(page);
  } catch (error) {
    if (!own.signal.aborted) toast("plane cannot be reached.", { hint: String(error), isError: true });
  }
  if (own.signal.aborted) return;
  loading = undefined;
  listen();
}

/**
 * @param {string | URL} address
 * @param {{ replace?: boolean }} how
 */
export async function go(address, { replace } = {}) {
  const url = new URL(address, location.href);
  const isElsewhere = url.pathname !== location.pathname;
  history[replace || url.href === location.href ? "replaceState" : "pushState"](null, "", url);
  await load();
  if (isElsewhere) {
    scrollTo(0, 0);
    document.getElementById("main")?.focus({ preventScroll: true });
  }
}

/**
 * The present address with these parameters changed. An empty one is removed.
 * @param {Iterable<[string, string]>} changes
 */
export function amended(changes) {
  const url = new URL(location.href);
  for (const [name, value] of changes) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  url.hash = "";
  return url;
}

export function startNavigation() {
  addEventListener("popstate", load);
  document.addEventListener("visibilitychange", listen);
  document.addEventListener("click", (event) => {
    const href = around(event, "a[href]", Element)?.getAttribute("href");
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || !href?.match(/^[/?]/)) return;
    event.preventDefault();
    if (href.startsWith("?")) go(amended(new URLSearchParams(href)));
    else if (isArchive()) toast("That is not in this file, which holds one run.");
    else go(href);
  });
  document.body.classList.toggle("archive", isArchive());
  if (isArchive()) load();
  else announceDrawn();
  listen();
}
