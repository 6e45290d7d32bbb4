// What every other module needs of the document.
//
// Invariant: text reaches the document only as text nodes. The one source of markup is the server.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @template {Element} Kind
 * @param {string} selector
 * @param {new () => Kind} kind
 * @param {ParentNode} within
 * @returns {Kind[]}
 */
export function all(selector, kind, within = document) {
  return [...within.querySelectorAll(selector)].flatMap((found) => (found instanceof kind ? [found] : []));
}

/**
 * The target of an event or the nearest element around it that fits.
 * @template {Element} Kind
 * @param {Event} event
 * @param {string} selector
 * @param {new () => Kind} kind
 */
export function around(event, selector, kind) {
  const found = event.target instanceof Element ? event.target.closest(selector) : null;
  return found instanceof kind ? found : undefined;
}

/**
 * Writes out the characters that reorder or hide text, as the server does.
 * @param {string} text
 */
export function safe(text) {
  const unsafe = /(?![\n\t]|\u200c|\u200d)[\p{Cc}\p{Cf}\u2028\u2029]/gu;
  return text.replace(unsafe, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

/**
 * One of plane's own messages, which put commands and names between backquotes.
 * @param {string} text
 */
export function messageOf(text, className = "") {
  const parts = safe(text).split("`");
  const marked = parts.map((part, index) => (index % 2 ? element("code", {}, part) : part));
  return element("p", { className }, ...(parts.length % 2 ? marked : [safe(text)]));
}

/**
 * Calls `enhance` whenever the page has been drawn or changed.
 * @param {() => void} enhance
 */
export function whenDrawn(enhance) {
  document.addEventListener("drawn", enhance);
}

export function announceDrawn() {
  document.dispatchEvent(new Event("drawn"));
}

/**
 * @param {string} text
 * @param {{ hint?: string | null, isError?: boolean }} more
 */
export function toast(text, { hint, isError } = {}) {
  const made = element("div", { className: isError ? "toast failed" : "toast" }, messageOf(text));
  if (hint) made.append(messageOf(hint, "hint"));
  made.append(element("button", { ariaLabel: "Dismiss", onclick: () => made.remove() }, "×"));
  document.getElementById("toasts")?.replaceChildren(made);
  if (!isError) setTimeout(() => made.remove(), 4000);
}
