// Sends what a person does, and says how it went.

import { all, around, toast, whenDrawn } from "./dom.js";
import { amended, go, load } from "./navigation.js";

/** @typedef {{ go?: string, said?: string, error?: { message: string, hint?: string | null } }} Acted */

/**
 * Gives the error, if there was one.
 * @param {string} address
 * @param {object} body
 */
export async function act(address, body) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  /** @type {Acted} */
  const acted = await fetch(address, request)
    .then((response) => response.json())
    .catch((error) => ({ error: { message: "plane cannot be reached.", hint: String(error) } }));
  if (acted.error) return acted.error;
  document.getElementById("toasts")?.replaceChildren();
  if (acted.said) toast(acted.said);
  await (acted.go ? go(acted.go) : load());
  return undefined;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [button]
 * @returns {[string, string][]}
 */
function fieldsOf(form, button) {
  return [...new FormData(form, button)].map(([name, value]) => [name, String(value)]);
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = around(event, "form", HTMLFormElement);
  if (!form) return;
  event.preventDefault();
  if (form.method === "get") return go(amended([["until", ""], ...fieldsOf(form)]), { replace: true });
  const question = event.submitter?.dataset.confirm;
  if (form.ariaBusy === "true" || (question && !confirm(question))) return;
  const fields = fieldsOf(form, event.submitter);
  const items = fields.filter(([name]) => name === "item").map(([, id]) => id);
  form.ariaBusy = "true";
  const error = await act(form.action, { ...Object.fromEntries(fields), items });
  form.ariaBusy = null;
  if (error) toast(error.message, { hint: error.hint, isError: true });
}

function countChosen() {
  const boxes = all("input[name=item][type=checkbox]", HTMLInputElement);
  const count = boxes.filter((box) => box.checked).length;
  for (const every of all("#choose-all", HTMLInputElement)) {
    every.checked = count > 0 && count === boxes.length;
    every.indeterminate = count > 0 && count < boxes.length;
  }
  for (const button of all("#many button", HTMLButtonElement)) {
    button.disabled = count === 0;
    button.textContent = `${button.dataset.verb} ${count || ""}`;
  }
}

export function startActions() {
  document.addEventListener("submit", submit);
  // The first click of a double one may have moved another item under the pointer.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && around(event, "form button", HTMLElement)) event.preventDefault();
  });
  /** @type {number | undefined} */
  let typing;
  document.addEventListener("input", (event) => {
    const every = around(event, "#choose-all", HTMLInputElement);
    if (every) all("input[name=item][type=checkbox]", HTMLInputElement).forEach((box) => (box.checked = every.checked));
    countChosen();
    const search = around(event, "form[method=get]", HTMLFormElement);
    if (!search) return;
    clearTimeout(typing);
    typing = setTimeout(() => search.isConnected && search.requestSubmit(), 150);
  });
  whenDrawn(countChosen);
}
