// Buttons and forms. Each does its action once, however often it is pressed, and shows that it is under way.

import { hasCode } from "./api.js";
import { h } from "./dom.js";
import { noteTrouble, refreshNow, sentence, showBanner } from "./live.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * It stays busy until the page shows what it has done.
 * @param {HTMLElement} control @param {() => unknown} action @param {(message: string) => void} tell
 */
async function perform(control, action, tell) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    tell("");
    await action();
  } catch (error) {
    if (hasCode(error, "unauthorized")) noteTrouble(control, error);
    tell(sentence(error instanceof Error ? error.message : String(error)));
  }
  await refreshNow();
  control.ariaBusy = null;
}

/** By the second click of a double click, the button may have come to mean the opposite. @param {MouseEvent} event */
const isRepeat = (event) => event.detail > 1;

/** @param {Child} label @param {() => unknown} action */
export function button(label, action, className = "") {
  const onclick = (/** @type {MouseEvent} */ event) => {
    const own = /** @type {HTMLElement} */ (event.currentTarget);
    if (!isRepeat(event) && !own.ariaDisabled) perform(own, action, (message) => showBanner("problem", message));
  };
  return h("button", { type: "button", className, onclick }, label);
}

/**
 * A button that changes something, and so is not shown for a read-only token. It keeps its place while it is not possible.
 * @param {Child} label @param {() => unknown} action
 */
export function change(label, action, { className = "", isPossible = true, question = "" } = {}) {
  const own = button(label, () => (!question || confirm(question)) && action(), `changes ${className}`);
  own.ariaDisabled = isPossible ? null : "true";
  return own;
}

/** @param {string} label */
export function submitButton(label) {
  // A handler that gives false keeps the form from being submitted.
  return h("button", { className: "primary", onclick: (/** @type {MouseEvent} */ event) => !isRepeat(event) }, label);
}

/**
 * What goes wrong is shown inside the form.
 * @param {string} className @param {(form: HTMLFormElement) => unknown} action @param {Child[]} children
 */
export function form(className, action, ...children) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const own = /** @type {HTMLFormElement} */ (event.currentTarget);
    const problem = /** @type {HTMLElement} */ (own.lastElementChild);
    const tell = (/** @type {string} */ message) => {
      problem.textContent = message;
      if (message) problem.scrollIntoView({ block: "nearest" });
    };
    perform(own, () => action(own), tell);
  };
  const own = h("form", { className, onsubmit }, children, h("p", { className: "error", role: "alert" }));
  // The browser can point at a wrong field only if that is in sight.
  const reveal = (/** @type {Event} */ { target }) =>
    target instanceof Element && target.closest("details")?.setAttribute("open", "");
  own.addEventListener("invalid", reveal, true);
  return own;
}

/**
 * A small form that opens below its label. The action gets only the fields that have been filled in.
 * @param {string} label @param {Record<string, [label: string, type: "text" | "number"]>} fields
 * @param {(values: Record<string, unknown>) => unknown} action
 */
export function changeForm(label, fields, action) {
  const inputs = Object.entries(fields).map(([name, [text, type]]) =>
    h("label", "field", h("small", "", text), h("input", { name, type, step: "any", size: 12 })),
  );
  const apply = async (/** @type {HTMLFormElement} */ own) => {
    const given = [...own.querySelectorAll("input")].filter((input) => input.value.trim());
    const read = (/** @type {HTMLInputElement} */ input) =>
      input.type === "number" ? input.valueAsNumber : input.value.trim();
    await action(Object.fromEntries(given.map((input) => [input.name, read(input)])));
    own.reset();
    own.closest("details")?.removeAttribute("open");
  };
  const opened = form("row ends", apply, inputs, submitButton("Apply"));
  return h("details", { className: "changes", data: { key: label } }, h("summary", "", label), opened);
}

/** For a submission: the server makes one job of all that come with the same key. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
