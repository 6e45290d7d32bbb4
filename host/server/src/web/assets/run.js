// A run's page: the chosen tile, the causes that "why" lights up, and the slider.

import { isArchive } from "./archive.js";
import { all, around, whenDrawn } from "./dom.js";
import { amended, go } from "./navigation.js";

function markChosen() {
  const { chosen, lights } = document.getElementById("panel")?.dataset ?? {};
  const edges = all("#stage .edge", SVGElement);
  const lit = new Set(lights?.split(" "));
  // A set is walked to its end even as it grows.
  for (const key of lit) {
    for (const { dataset } of edges) if (dataset.to === key && dataset.from) lit.add(dataset.from);
  }
  for (const edge of edges) edge.classList.toggle("lit", lit.has(edge.dataset.to ?? ""));
  for (const tile of all("#stage [data-tile]", Element)) {
    const key = tile.getAttribute("data-tile") ?? "";
    tile.classList.toggle("chosen", key === chosen);
    tile.classList.toggle("lit", lit.has(key));
  }
  document.getElementById("stage")?.classList.toggle("explaining", lit.size > 0);
}

/** @type {string | undefined} */
let lastChosen;

/** On a narrow screen the panel is below the graph, where a choice would seem to do nothing. */
function revealPanel() {
  const panel = document.getElementById("panel");
  const hidden = (panel?.getBoundingClientRect().top ?? 0) - innerHeight / 2;
  const chosen = panel?.dataset.chosen;
  if (chosen && lastChosen !== undefined && chosen !== lastChosen && hidden > 0) {
    scrollBy({ top: hidden, behavior: "smooth" });
  }
  lastChosen = chosen;
}

/** Whether the log stays at its end as it grows, which it does until a person scrolls up. */
let followsLog = true;
/** @type {string | null} */
let lastFrom = null;

function scrollLog() {
  const [log, from] = [document.querySelector(".log"), new URLSearchParams(location.search).get("from")];
  if (!log || from !== lastFrom) followsLog = true;
  if (from !== null && from !== lastFrom) log?.scrollTo(0, 0);
  else if (from === null && followsLog && !isArchive()) log?.scrollTo(0, log.scrollHeight);
  lastFrom = from;
}

export function startRuns() {
  whenDrawn(scrollLog);
  /** @param {Event} event */
  const noteScroll = (event) => {
    const log = around(event, ".log", Element);
    if (log) followsLog = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  };
  document.addEventListener("scroll", noteScroll, { capture: true });
  whenDrawn(markChosen);
  whenDrawn(revealPanel);
  let isSeeking = false;
  document.addEventListener("input", async (event) => {
    const slider = around(event, "#slider", HTMLInputElement);
    if (!slider || isSeeking) return;
    isSeeking = true;
    // One request at a time, and then one more for wherever the slider has got to.
    for (let shown; shown !== slider.value && slider.isConnected;) {
      shown = slider.value;
      await go(
        amended([
          ["at", shown === slider.max ? "" : shown],
          ["from", ""],
        ]),
        { replace: true },
      );
    }
    isSeeking = false;
  });
}
