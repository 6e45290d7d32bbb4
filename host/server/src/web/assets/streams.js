// Shows what nodes stream and how far they have got. None of it is recorded.

import { all, element, safe, whenDrawn } from "./dom.js";

/**
 * @typedef {{ done: number, total: number | null, text: string }} Progress
 * @typedef {{ node: number, text: string, progress: Progress | null, ends: boolean }} Streamed
 */

const MOST_STREAMS = 6;
const LONGEST_STREAM = 20_000;
/** @type {Map<number, Streamed>} */
const streams = new Map();
let streamsOf = "";

/** @param {Streamed} stream */
function streamBox({ node, text, progress }) {
  const link = element("a", { className: "id" }, `#${node}`);
  link.setAttribute("href", `?node=${node}&group=&why=`);
  const box = element("div", { className: "stream" }, link);
  if (progress) {
    const bar = element("progress", progress.total ? { max: progress.total, value: progress.done } : {});
    const count = progress.total === null ? `${progress.done}` : `${progress.done} of ${progress.total}`;
    box.append(element("span", {}, `${count} ${safe(progress.text)}`), bar);
  }
  if (text) box.append(element("p", { className: "tokens" }, safe(text)));
  return box;
}

function drawStreams() {
  for (const holder of all(".streams", HTMLElement)) {
    const { node } = holder.dataset;
    const isShown = document.querySelector("#page[data-live]") && streamsOf === location.pathname;
    const own = [...streams.values()].filter((it) => isShown && (!node || node === String(it.node)));
    holder.replaceChildren(...own.slice(0, MOST_STREAMS).map(streamBox));
  }
}

export function startStreams() {
  whenDrawn(drawStreams);
  // Each connection gets all the text so far anew.
  document.addEventListener("listening", () => {
    streams.clear();
    streamsOf = location.pathname;
  });
  document.addEventListener("streamed", (event) => {
    /** @type {Streamed[]} */
    const pieces = event instanceof CustomEvent ? event.detail : [];
    for (const piece of pieces) {
      const known = streams.get(piece.node);
      const text = ((known?.text ?? "") + piece.text).slice(-LONGEST_STREAM);
      if (piece.ends) streams.delete(piece.node);
      else streams.set(piece.node, { ...piece, text, progress: piece.progress ?? known?.progress ?? null });
    }
    drawStreams();
  });
}
