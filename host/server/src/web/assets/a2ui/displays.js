// The components of A2UI's basic catalog that show and arrange things.
//
// Invariant: none fetches anything, since an address could carry what a node may not send.

import { element, safe } from "../dom.js";
import { markdown } from "./markdown.js";
import { asText } from "./values.js";

/** @import { Loose } from "./values.js" */
/** @import { Component, Painter } from "./surface.js" */

/** The other icons are written out. */
const GLYPHS = new Map(
  Object.entries({
    add: "+",
    arrowBack: "←",
    arrowForward: "→",
    check: "✓",
    close: "✕",
    favorite: "♥",
    favoriteOff: "♡",
    menu: "☰",
    moreHoriz: "⋯",
    moreVert: "⋮",
    refresh: "↻",
    star: "★",
    starOff: "☆",
    warning: "⚠",
  }),
);

/** @type {(direction: string, spec: Loose, painter: Painter) => HTMLElement} */
function arranged(direction, spec, painter) {
  const className = `${direction} justify-${spec.justify ?? "start"} align-${spec.align ?? "stretch"}`;
  return element("div", { className }, ...painter.children(spec.children));
}

/** @type {(kind: string, spec: Loose, painter: Painter) => HTMLElement} */
function media(kind, spec, painter) {
  const holder = element("figure", { className: spec.variant ?? "" });
  painter.watch([spec.url, spec.description], (found) => {
    const [src = "", alt = ""] = [found].flat().map(asText);
    const isEmbedded = kind === "Image" && /^data:image\/(png|jpeg|gif|webp);/.test(src);
    const note = `${kind} not loaded: ${safe(alt || src).slice(0, 200)}`;
    holder.replaceChildren(isEmbedded ? element("img", { src, alt }) : element("figcaption", {}, note));
  });
  return holder;
}

/** @type {Record<string, Component>} */
export const DISPLAYS = {
  Row: (spec, painter) => arranged("across", spec, painter),
  Column: (spec, painter) => arranged("down", spec, painter),
  List: (spec, painter) => arranged(spec.direction === "horizontal" ? "across" : "down", spec, painter),
  Card: (spec, painter) => element("div", { className: "inset" }, painter.child(spec.child)),
  Divider: (spec) => element("hr", { className: spec.axis ?? "" }),
  Image: (spec, painter) => media("Image", spec, painter),
  Video: (spec, painter) => media("Video", spec, painter),
  AudioPlayer: (spec, painter) => media("Audio", spec, painter),

  Text(spec, painter) {
    const holder = element("div", { className: spec.variant === "caption" ? "text hint" : "text" });
    painter.watch(spec.text, (text) => holder.replaceChildren(...markdown(asText(text))));
    return holder;
  },

  Icon(spec, painter) {
    const holder = element("span", { className: "glyph" });
    painter.watch(spec.name, (name) => {
      const words = safe(asText(name).replace(/(?<=[a-z])[A-Z]/g, " $&")).toLowerCase();
      if (!name?.svgPath) return holder.replaceChildren(GLYPHS.get(name) ?? element("small", {}, words));
      const [picture, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
      picture?.setAttribute("viewBox", "0 0 24 24");
      path?.setAttribute("d", asText(name.svgPath));
      picture?.append(path ?? "");
      holder.replaceChildren(picture ?? "");
    });
    return holder;
  },

  Tabs(spec, painter) {
    /** @type {{ button: HTMLElement, sheet: HTMLElement }[]} */
    const tabs = spec.tabs.map((/** @type {Loose} */ tab) => ({
      button: painter.words(element("button", { type: "button" }), tab.title),
      sheet: painter.child(tab.child),
    }));
    const choose = (/** @type {number} */ chosen) => {
      painter.memory.set(painter.name(spec), chosen);
      tabs.forEach(({ button, sheet }, index) => {
        [button.ariaCurrent, sheet.hidden] = [index === chosen ? "true" : null, index !== chosen];
      });
    };
    tabs.forEach(({ button }, index) => button.addEventListener("click", () => choose(index)));
    choose(painter.memory.get(painter.name(spec)) ?? 0);
    const bar = element("div", { className: "tabs" }, ...tabs.map((tab) => tab.button));
    return element("div", { className: "down" }, bar, ...tabs.map((tab) => tab.sheet));
  },

  Modal(spec, painter) {
    const close = element("button", { className: "button" }, "Close");
    close.addEventListener("click", () => dialog.close());
    const dialog = element("dialog", {}, element("div", { className: "down" }, painter.child(spec.content), close));
    const trigger = element("div", {}, painter.child(spec.trigger));
    /** @param {Event} event */
    const open = (event) => {
      event.stopPropagation();
      dialog.showModal();
    };
    trigger.addEventListener("click", open, { capture: true });
    return element("div", {}, trigger, dialog);
  },

  Button(spec, painter) {
    const className = `button ${spec.variant === "borderless" ? "quiet" : (spec.variant ?? "")}`;
    const button = element("button", { type: "button", className }, painter.child(spec.child));
    button.addEventListener("click", (event) => event.detail < 2 && painter.press(spec));
    return element("div", { className: "pressable" }, button, painter.checks(spec));
  },
};
