// Changes an element until it is like another, so that focus, scrolling and what was typed survive.
//
// Invariant: an element with a key is never reused for another key, so nothing typed or ticked for
// one item can pass to the next.

/** The server sends no `style`, and a person decides what is `open`. */
const OWN_ATTRIBUTES = ["style", "open"];

/** @param {Node | null} node */
function keyOf(node) {
  return node instanceof Element ? (node.getAttribute("data-key") ?? node.getAttribute("id")) : null;
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
export function morph(old, fresh) {
  const changed = (/** @type {string} */ name) => old.getAttribute(name) !== fresh.getAttribute(name);
  const [hasNewValue, hasNewTick] = [changed("value"), changed("checked")];
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (OWN_ATTRIBUTES.includes(name) || !changed(name)) continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old instanceof HTMLInputElement) {
    if (hasNewValue && old !== document.activeElement) old.value = old.defaultValue;
    if (hasNewTick) old.checked = old.defaultChecked;
  }
  // A script fills it.
  if (!old.hasAttribute("data-keep")) morphChildren(old, fresh);
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map(keyOf));
  /** @type {Map<string, ChildNode>} */
  const keyed = new Map();
  for (const child of [...old.children]) {
    const key = keyOf(child);
    if (key !== null && wanted.has(key)) keyed.set(key, child);
    else if (key !== null) child.remove();
  }
  let cursor = old.firstChild;
  const dropCursor = () => {
    const dropped = cursor;
    cursor = cursor?.nextSibling ?? null;
    dropped?.remove();
  };
  for (const next of [...fresh.childNodes]) {
    const key = keyOf(next);
    const match = key === null ? (keyOf(cursor) === null ? cursor : null) : keyed.get(key);
    if (key !== null) keyed.delete(key);
    if (!match || match.nodeName !== next.nodeName) {
      old.insertBefore(next, cursor);
      continue;
    }
    while (cursor && cursor !== match && keyOf(cursor) === null) dropCursor();
    if (match === cursor) cursor = match.nextSibling;
    else old.insertBefore(match, cursor);
    if (match instanceof Element && next instanceof Element) morph(match, next);
    else if (match.nodeValue !== next.nodeValue) match.nodeValue = next.nodeValue;
  }
  while (cursor) dropCursor();
}
