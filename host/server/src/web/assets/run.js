// A run's page: the chosen tile, the causes that "why" lights up, and the slider.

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

export function startRuns() {
  whenDrawn(markChosen);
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
  // On a narrow screen the panel is below the graph.
  document.addEventListener("click", (event) => {
    if (!event.defaultPrevented || !around(event, "#stage a[data-tile]", Element) || event.detail === 0) return;
    const panel = document.getElementById("panel");
    if (panel && panel.getBoundingClientRect().top > innerHeight / 2) scrollBy({ top: 240, behavior: "smooth" });
  });
}
