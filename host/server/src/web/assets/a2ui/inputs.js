// The components of A2UI's basic catalog that a person fills in.

import { element, safe } from "../dom.js";
import { asText } from "./values.js";

/** @import { Loose } from "./values.js" */
/** @import { Component, Painter } from "./surface.js" */

/**
 * Puts a label and the messages of failed checks around a control.
 * @param {Loose} spec
 * @param {Painter} painter
 * @param {HTMLElement} control
 */
function labelled(spec, painter, control) {
  const isGroup = control instanceof HTMLDivElement;
  const caption = painter.words(element(isGroup ? "legend" : "span", { className: "caption" }), spec.label);
  const field = element(isGroup ? "fieldset" : "label", { className: "field" }, caption, control);
  return element("div", {}, field, painter.checks(spec));
}

/**
 * Ties a control's text to the data model, both ways.
 * @param {Loose} spec
 * @param {Painter} painter
 * @param {HTMLInputElement | HTMLTextAreaElement} control
 * @param {(text: string) => Loose} parse
 */
function tied(spec, painter, control, parse = String) {
  control.name = painter.name(spec);
  painter.watch(spec.value, (value) => {
    if (control !== document.activeElement) control.value = asText(value);
  });
  control.addEventListener("input", () => painter.write(spec.value, parse(control.value)));
  return labelled(spec, painter, control);
}

/** @type {Record<string, Component>} */
export const INPUTS = {
  TextField(spec, painter) {
    const type = spec.variant === "obscured" ? "password" : "text";
    const inputMode = spec.variant === "number" ? "decimal" : "text";
    const control = spec.variant === "longText" ? element("textarea") : element("input");
    if (control instanceof HTMLInputElement) control.type = type;
    else control.rows = 4;
    control.inputMode = inputMode;
    control.setAttribute("autocomplete", "off");
    painter.watch(spec.placeholder, (text) => (control.placeholder = safe(asText(text))));
    return tied(spec, painter, control);
  },

  DateTimeInput(spec, painter) {
    const type = !spec.enableTime ? "date" : spec.enableDate ? "datetime-local" : "time";
    const control = element("input", { type });
    painter.watch(spec.min, (least) => (control.min = asText(least)));
    painter.watch(spec.max, (most) => (control.max = asText(most)));
    return tied(spec, painter, control);
  },

  Slider(spec, painter) {
    const min = spec.min ?? 0;
    const step = spec.steps ? String((spec.max - min) / spec.steps) : "any";
    return tied(spec, painter, element("input", { type: "range", min, max: spec.max, step }), Number);
  },

  CheckBox(spec, painter) {
    const box = element("input", { type: "checkbox", name: painter.name(spec) });
    painter.watch(spec.value, (value) => (box.checked = value === true));
    box.addEventListener("input", () => painter.write(spec.value, box.checked));
    const label = element("label", { className: "tick" }, box, painter.words(element("span"), spec.label));
    return element("div", {}, label, painter.checks(spec));
  },

  ChoicePicker(spec, painter) {
    const type = spec.variant === "multipleSelection" ? "checkbox" : "radio";
    /** @type {HTMLInputElement[]} */
    const boxes = spec.options.map((/** @type {Loose} */ { value }) =>
      element("input", { type, name: painter.name(spec), value }),
    );
    const labels = boxes.map((box, index) =>
      element("label", { className: "tick" }, box, painter.words(element("span"), spec.options[index].label)),
    );
    const group = element("div", { className: spec.displayStyle === "chips" ? "chips" : "choices" }, ...labels);
    painter.watch(spec.value, (chosen) => boxes.forEach((box) => (box.checked = [chosen].flat().includes(box.value))));
    const write = () =>
      painter.write(
        spec.value,
        boxes.flatMap((box) => (box.checked ? [box.value] : [])),
      );
    boxes.forEach((box) => box.addEventListener("input", write));
    if (spec.filterable) {
      const filter = element("input", { type: "search", placeholder: "Filter" });
      const isShown = (/** @type {Node} */ label) =>
        label.textContent?.toLowerCase().includes(filter.value.toLowerCase());
      filter.addEventListener("input", () => labels.forEach((label) => (label.hidden = !isShown(label))));
      group.prepend(filter);
    }
    return labelled(spec, painter, group);
  },
};
