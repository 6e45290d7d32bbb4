// Local times, the theme and keys.

import { all, around, whenDrawn } from "./dom.js";
import { amended, go } from "./navigation.js";

const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "short" });
const ABSOLUTE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const EXACT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

/** @param {Date} date */
function friendly(date) {
  const minutes = (date.getTime() - Date.now()) / 60_000;
  if (Math.abs(minutes) < 1) return minutes > 0.1 ? "in under a minute" : "just now";
  if (Math.abs(minutes) < 60) return RELATIVE.format(Math.trunc(minutes), "minute");
  return Math.abs(minutes) < 1440 ? RELATIVE.format(Math.trunc(minutes / 60), "hour") : ABSOLUTE.format(date);
}

function localiseTimes() {
  for (const time of all("time[datetime]", HTMLTimeElement)) {
    const date = new Date(time.dateTime);
    [time.textContent, time.title] = [friendly(date), EXACT.format(date)];
  }
}

/** Choosing the system's own theme goes back to following it. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = next === system ? "" : next;
  localStorage.setItem("theme", document.documentElement.dataset.theme);
}

/** @param {number} step */
function moveFocus(step) {
  const stops = all("[data-stop]", Element);
  const here = stops.findIndex((stop) => stop.contains(document.activeElement));
  const next = stops[Math.max(0, Math.min(stops.length - 1, here + step))];
  if (next instanceof HTMLElement || next instanceof SVGElement) next.focus();
}

/** @param {KeyboardEvent} event */
function press(event) {
  const field = around(event, "textarea, input:not([type=checkbox], [type=radio], [type=range])", HTMLElement);
  if (event.ctrlKey || event.metaKey || event.altKey || around(event, "dialog", Element)) return;
  if (field) return event.key === "Escape" ? field.blur() : undefined;
  const target = all("[aria-keyshortcuts]", HTMLElement).find((it) => it.ariaKeyShortcuts === event.key);
  if (target instanceof HTMLInputElement) target.focus();
  else if (target) target.click();
  else if (event.key === "j" || event.key === "k") moveFocus(event.key === "j" ? 1 : -1);
  else if (event.key === "Escape" && document.getElementById("panel"))
    go(amended(new URLSearchParams("node&group&why")));
  else return;
  event.preventDefault();
}

export function startComforts() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
  whenDrawn(localiseTimes);
  setInterval(localiseTimes, 20_000);
  addEventListener("keydown", press);
  addEventListener("click", (event) => around(event, "#theme", Element) && switchTheme());
}
