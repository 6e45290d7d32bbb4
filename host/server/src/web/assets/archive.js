// Stands in for the server in an exported file, which holds each part of the page in a template.

import { all, toast } from "./dom.js";

/** @param {string} name */
function archived(name) {
  const template = document.getElementById(`part-${name}`);
  return template instanceof HTMLTemplateElement ? document.importNode(template.content, true) : undefined;
}

export function isArchive() {
  return document.getElementById("part-page") !== null;
}

/**
 * The page for these parameters.
 * @param {URLSearchParams} asked
 */
export function assemble(asked) {
  const [view, at, node, group] = ["view", "at", "node", "group"].map((name) => asked.get(name));
  const moments = all("template[data-at]", HTMLTemplateElement).map((template) => Number(template.dataset.at));
  const moment = at && !view ? (moments.findLast((seq) => seq <= Number(at)) ?? moments[0]) : undefined;
  const stage = moment === undefined ? view : `at-${moment}`;
  const panel = node ? `${asked.has("why") ? "why" : "node"}-${node}` : group && `group-${group}`;
  const page = archived("page");
  for (const name of [stage, panel]) {
    const parts = name ? archived(name) : undefined;
    if (name && !parts) toast("This file holds only the first nodes of so large a run.");
    for (const part of [...(parts?.children ?? [])]) page?.getElementById(part.id)?.replaceWith(part);
  }
  const shown = page?.getElementById("moment")?.dataset.at;
  if (shown) page?.getElementById("slider")?.setAttribute("value", shown);
  return page?.firstElementChild ?? null;
}
