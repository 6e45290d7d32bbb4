// Draws A2UI surfaces: plane's own forms, and what nodes send with `report.ui`.
//
// Invariant: a surface is of bounded size however its components refer to each other, and can send
// nothing but its actions, to the one address that the server gave it.

import { act } from "../actions.js";
import { all, around, element, messageOf, safe, toast, whenDrawn } from "../dom.js";
import { DISPLAYS } from "./displays.js";
import { INPUTS } from "./inputs.js";
import { asText, readData, resolve, writeData } from "./values.js";

/** @import { Loose, Scope } from "./values.js" */
/** @typedef {(spec: Loose, painter: Painter) => HTMLElement} Component */

const MOST_COMPONENTS = 5000;
const DEEPEST_COMPONENT = 40;

class Surface {
  /** @type {Map<string, Loose>} */
  components = new Map();
  /** @type {Scope} */
  scope = { model: { root: {} }, base: "", index: 0 };
  /** What is kept from one painting to the next, such as the open tab. @type {Map<string, number>} */
  memory = new Map();
  /** @type {(() => void)[]} */
  watchers = [];
  /** Each shows its message, and tells whether it holds. @type {{ spec: Loose, holds: () => boolean }[]} */
  checks = [];
  painted = 0;
  isSending = false;
  hasBeenChecked = false;
  key = Math.random().toString(36);
  view = element("div", { className: "surface" });
  problem = element("div", { className: "callout failed", role: "alert", hidden: true });

  /** @param {HTMLElement} holder */
  constructor(holder) {
    this.holder = holder;
  }

  paint() {
    const focused = this.view.contains(document.activeElement) && document.activeElement?.getAttribute("name");
    [this.watchers, this.checks, this.painted] = [[], [], 0];
    this.view.replaceChildren(new Painter(this, this.scope, 0).child("root"), this.problem);
    all("input, textarea", HTMLElement, this.view)
      .find((it) => it.getAttribute("name") === focused)
      ?.focus();
  }

  /**
   * @param {Loose} event
   * @param {Scope} scope
   */
  async send({ name, context }, scope) {
    const address = this.holder.dataset.post;
    if (!address) return toast("This can be looked at, but not used.");
    if (this.isSending) return;
    this.isSending = true;
    const given = Object.entries(context ?? {}).map(([key, value]) => [key, resolve(value, scope) ?? null]);
    const error = await act(address, { name, context: Object.fromEntries(given) });
    [this.isSending, this.problem.hidden] = [false, !error];
    const said = [error?.message, error?.hint].filter((text) => typeof text === "string");
    this.problem.replaceChildren(...said.map((text) => messageOf(text)));
  }
}

/** What a component can do, where it stands in its surface. */
export class Painter {
  /**
   * @param {Surface} surface
   * @param {Scope} scope
   * @param {number} depth
   */
  constructor(surface, scope, depth) {
    this.surface = surface;
    this.scope = scope;
    this.depth = depth;
    this.memory = surface.memory;
  }

  /**
   * Empty for a component that has not been sent yet.
   * @param {string} id
   * @returns {HTMLElement}
   */
  child(id, scope = this.scope) {
    const spec = this.surface.components.get(id);
    const kinds = spec && [DISPLAYS, INPUTS].find((known) => Object.hasOwn(known, spec.component));
    if (!kinds || this.depth > DEEPEST_COMPONENT || ++this.surface.painted > MOST_COMPONENTS) return element("span");
    const painter = new Painter(this.surface, scope, this.depth + 1);
    const made = kinds[spec.component](spec, painter);
    if (spec.weight) made.style.flex = `${Number(spec.weight)} 1 0`;
    const label = spec["@accessibility"]?.label;
    if (label) painter.watch(label, (text) => (made.ariaLabel = asText(text)));
    return made;
  }

  /** @param {Loose} children */
  children(children) {
    const room = Math.max(0, MOST_COMPONENTS - this.surface.painted);
    if (Array.isArray(children)) return children.slice(0, room).map((id) => this.child(id));
    const [items, path] = [readData(this.scope, children.path), String(children.path)];
    const base = path.startsWith("/") ? path : `${this.scope.base}/${path}`;
    return (Array.isArray(items) ? items.slice(0, room) : []).map((_, index) =>
      this.child(children.componentId, { ...this.scope, base: `${base}/${index}`, index }),
    );
  }

  /** @param {Loose} spec */
  name(spec) {
    return `${this.surface.key}${this.scope.base} ${spec.id}`;
  }

  /**
   * Shows a value now, and again whenever a person changes it.
   * @param {Loose} value
   * @param {(resolved: Loose) => unknown} show
   */
  watch(value, show) {
    /** @type {string | undefined} */
    let shown;
    const update = () => {
      const resolved = resolve(value, this.scope);
      if (shown !== (shown = JSON.stringify([resolved]))) show(resolved);
    };
    update();
    if (value instanceof Object) this.surface.watchers.push(update);
  }

  /**
   * @template {HTMLElement} Holder
   * @param {Holder} holder
   * @param {Loose} value
   */
  words(holder, value) {
    this.watch(value, (text) => (holder.textContent = safe(asText(text))));
    return holder;
  }

  /**
   * @param {Loose} binding
   * @param {Loose} value
   */
  write(binding, value) {
    if (binding?.["@path"] !== undefined) writeData(this.scope, binding["@path"], value);
    this.surface.watchers.forEach((update) => update());
    if (this.surface.hasBeenChecked) this.surface.checks.forEach((check) => check.holds());
  }

  /** @param {Loose} spec */
  checks(spec) {
    const message = element("p", { className: "problem", role: "alert" });
    const holds = () => {
      const failed = spec["@checks"]?.find((/** @type {Loose} */ rule) => {
        const result = resolve(rule.condition, this.scope);
        return !(result?.valid ?? result);
      });
      message.textContent = failed ? safe(failed.message ?? "This is not right.") : "";
      return !failed;
    };
    this.surface.checks.push({ spec, holds });
    return message;
  }

  /**
   * A primary button needs every check of its surface to hold, and any other only its own.
   * @param {Loose} spec
   */
  press(spec) {
    const needed = this.surface.checks.filter((check) => spec.variant === "primary" || check.spec === spec);
    this.surface.hasBeenChecked ||= spec.variant === "primary";
    if (needed.filter((check) => !check.holds()).length > 0) return;
    const { event, functionCall } = spec.action;
    if (event) return void this.surface.send(event, this.scope);
    const address = asText(functionCall["@call"] === "openUrl" ? resolve(functionCall.args.url, this.scope) : "");
    const isWanted = /^https?:\/\//.test(address) && confirm(`A node asks to open this address:\n\n${safe(address)}`);
    if (isWanted) open(address, "_blank", "noopener,noreferrer");
  }
}

/**
 * The messages that each holder has been given, and the surfaces that they made.
 * @type {WeakMap<HTMLElement, { applied: string, count: number, surfaces: Map<string, Surface> }>}
 */
const holders = new WeakMap();

/**
 * Gives the surface that it changed.
 * @param {HTMLElement} holder
 * @param {Map<string, Surface>} surfaces
 * @param {Loose} message
 */
function applyMessage(holder, surfaces, message) {
  const { createSurface, updateComponents, updateDataModel, deleteSurface } = message ?? {};
  const body = createSurface ?? updateComponents ?? updateDataModel ?? deleteSurface;
  if (deleteSurface) surfaces.delete(body.surfaceId);
  if (createSurface) surfaces.set(body.surfaceId, new Surface(holder));
  const surface = surfaces.get(body?.surfaceId);
  if (!surface) return undefined;
  for (const component of body.components ?? []) surface.components.set(component.id, component);
  if (createSurface?.dataModel) writeData(surface.scope, "/", body.dataModel);
  if (updateDataModel) writeData(surface.scope, body.path ?? "/", body.value);
  return surface;
}

/** Only new messages are applied, so that what a person has entered stays. */
function paintSurfaces() {
  for (const holder of all("[data-messages]", HTMLElement)) {
    const text = holder.dataset.messages ?? "";
    const known = holders.get(holder);
    if (known?.applied === text) continue;
    const { count, surfaces } = known && text.startsWith(known.applied) ? known : { count: 0, surfaces: new Map() };
    // One surface that cannot be drawn must not keep the rest of the page from working.
    try {
      /** @type {Loose[]} */
      const messages = JSON.parse(`[${text}]`);
      holders.set(holder, { applied: text, count: messages.length, surfaces });
      const changed = new Set(messages.slice(count).map((message) => applyMessage(holder, surfaces, message)));
      const views = [...surfaces.values()].slice(-20).map((surface) => surface.view);
      if (views.length !== holder.children.length || views.some((view) => !view.isConnected))
        holder.replaceChildren(...views);
      changed.forEach((surface) => surface?.view.isConnected && surface.paint());
    } catch (error) {
      holder.replaceChildren(element("p", { className: "problem" }, `This cannot be drawn: ${safe(String(error))}`));
    }
  }
}

export function startSurfaces() {
  whenDrawn(paintSurfaces);
  addEventListener("keydown", (event) => {
    const submits = event.key === "Enter" && !event.isComposing && around(event, ".surface input", Element);
    if (submits) all(".button.primary", HTMLElement, submits.closest(".surface") ?? submits)[0]?.click();
  });
}
