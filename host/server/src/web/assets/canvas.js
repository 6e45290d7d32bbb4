// Pans and zooms each graph. It only moves a layer, so its cost does not depend on the run.

import { all, around, whenDrawn } from "./dom.js";

/**
 * Where the graph's origin is in its frame. Until a person moves it, it follows the graph.
 * @typedef {{ x: number, y: number, scale: number, follows: boolean }} Camera
 */

/** @type {WeakMap<HTMLElement, Camera>} */
const cameras = new WeakMap();
/** Any smaller, and a graph that opens could not be read. */
const LEAST_READABLE = 0.66;
const HALF_A_TILE = 108;

/** @param {HTMLElement} canvas */
function cameraOf(canvas) {
  const camera = cameras.get(canvas) ?? { x: 0, y: 0, scale: 1, follows: true };
  cameras.set(canvas, camera);
  return camera;
}

/** @param {HTMLElement} canvas */
function sheetOf(canvas) {
  return all(":scope > svg", SVGSVGElement, canvas)[0];
}

/**
 * @param {HTMLElement} canvas
 * @param {Partial<Camera>} change
 */
function aim(canvas, change) {
  const [{ x, y, scale }, sheet] = [Object.assign(cameraOf(canvas), change), sheetOf(canvas)];
  if (!sheet) return;
  const corner = sheet.viewBox.baseVal;
  // A layer of its own moves without being painted again, but would blur as it grew.
  sheet.style.willChange = "x" in change && !("scale" in change) ? "transform" : "";
  sheet.style.transform = `translate(${x + corner.x * scale}px, ${y + corner.y * scale}px) scale(${scale})`;
}

/**
 * Shows all of the graph or, if that would be smaller than `least`, the part that matters most.
 * @param {HTMLElement} canvas
 * @param {number} least
 */
function fit(canvas, least) {
  const box = sheetOf(canvas)?.viewBox.baseVal;
  if (!box?.width) return;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const scale = Math.max(least, Math.min(1.1, width / box.width, height / box.height));
  const sought = [".tile.chosen", ".tile.person", ".tile.running", ".tile.failed"];
  const tiles = sought.map((selector) => all(`${selector} > g`, SVGGElement, canvas)).find((found) => found.length);
  const spot = tiles?.[Math.floor(tiles.length / 2)]?.transform.baseVal[0]?.matrix;
  /** @type {(room: number, start: number, length: number, wanted: number) => number} */
  const offset = (room, start, length, wanted) => {
    const spare = room - length * scale;
    if (spare >= 0) return spare / 2 - start * scale;
    return Math.min(-start * scale, Math.max(spare - start * scale, room / 2 - wanted * scale));
  };
  const [x, y] = spot ? [spot.e + HALF_A_TILE, spot.f] : [0, 0];
  aim(canvas, { x: offset(width, box.x, box.width, x), y: offset(height, box.y, box.height, y), scale });
}

/**
 * @param {HTMLElement} canvas
 * @param {number} right
 * @param {number} down
 */
function pan(canvas, right, down) {
  const { x, y } = cameraOf(canvas);
  aim(canvas, { x: x + right, y: y + down, follows: false });
}

/**
 * @param {HTMLElement} canvas
 * @param {number} factor
 * @param {{ clientX: number, clientY: number }} [pivot]
 */
function zoom(canvas, factor, pivot) {
  const [camera, frame] = [cameraOf(canvas), canvas.getBoundingClientRect()];
  const [x, y] = pivot ? [pivot.clientX - frame.x, pivot.clientY - frame.y] : [frame.width / 2, frame.height / 2];
  const scale = Math.min(2.5, Math.max(0.08, camera.scale * factor));
  const grown = scale / camera.scale;
  aim(canvas, { x: x - (x - camera.x) * grown, y: y - (y - camera.y) * grown, scale, follows: false });
}

/** @type {Record<string, (canvas: HTMLElement) => void>} */
const MOVES = {
  "+": (canvas) => zoom(canvas, 1.25),
  "=": (canvas) => zoom(canvas, 1.25),
  "-": (canvas) => zoom(canvas, 0.8),
  0: (canvas) => {
    cameraOf(canvas).follows = false;
    fit(canvas, 0);
  },
  ArrowLeft: (canvas) => pan(canvas, 60, 0),
  ArrowRight: (canvas) => pan(canvas, -60, 0),
  ArrowUp: (canvas) => pan(canvas, 0, 60),
  ArrowDown: (canvas) => pan(canvas, 0, -60),
};

/** @param {Event} event */
function canvasOf(event) {
  return around(event, ".canvas", HTMLElement);
}

/** One pointer drags, and two pinch. */
function trackPointers() {
  /** @type {Map<number, PointerEvent>} */
  const pointers = new Map();
  /** @type {HTMLElement | undefined} */
  let held;
  let travelled = 0;
  addEventListener("pointerdown", (event) => {
    [held, travelled] = [canvasOf(event), 0];
    if (held && event.button === 0) pointers.set(event.pointerId, event);
  });
  addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!held || !before) return;
    const other = [...pointers.values()].find((pointer) => pointer !== before);
    /** @type {(a: PointerEvent, b: PointerEvent) => number} */
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (travelled === 0 && apart(event, before) < 4) return;
    travelled += apart(event, before);
    if (other) zoom(held, apart(event, other) / (apart(before, other) || 1), other);
    else pan(held, event.clientX - before.clientX, event.clientY - before.clientY);
    pointers.set(event.pointerId, event);
  });
  addEventListener("pointerup", (event) => pointers.delete(event.pointerId));
  addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  addEventListener("dragstart", (event) => canvasOf(event) && event.preventDefault());
  addEventListener("click", (event) => travelled > 0 && event.detail > 0 && event.preventDefault(), { capture: true });
}

export function startCanvases() {
  const settle = () => {
    for (const canvas of all(".canvas", HTMLElement)) {
      if (cameraOf(canvas).follows) fit(canvas, canvas.closest(".side") ? 0.45 : LEAST_READABLE);
      else aim(canvas, {});
    }
  };
  whenDrawn(settle);
  addEventListener("resize", settle);
  trackPointers();
  /** @param {WheelEvent} event */
  const roll = (event) => {
    const canvas = canvasOf(event);
    if (!canvas) return;
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) zoom(canvas, Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120), event);
    else pan(canvas, -event.deltaX, -event.deltaY);
  };
  addEventListener("wheel", roll, { passive: false });
  addEventListener("keydown", (event) => {
    const [canvas, move] = [canvasOf(event), MOVES[event.key]];
    if (!canvas || !move || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    move(canvas);
  });
  addEventListener("click", (event) => {
    const [canvas, key] = [canvasOf(event), around(event, "[data-move]", HTMLElement)?.dataset.move];
    if (canvas && key) MOVES[key]?.(canvas);
  });
  addEventListener("focusin", (event) => {
    const [canvas, tile] = [canvasOf(event), around(event, ".tile:focus-visible", SVGElement)];
    if (!canvas || !tile) return;
    const [frame, box] = [canvas.getBoundingClientRect(), tile.getBoundingClientRect()];
    const right = Math.max(0, frame.left + 24 - box.left) + Math.min(0, frame.right - 24 - box.right);
    const down = Math.max(0, frame.top + 24 - box.top) + Math.min(0, frame.bottom - 24 - box.bottom);
    if (right || down) pan(canvas, right, down);
  });
}
