// The address holds the view: `#/PAGE/ID?NAME=VALUE`. So a link, Back and a reload all lead to the same place.

import { parameters } from "./api.js";
import { h } from "./dom.js";
import { refreshNow } from "./live.js";

const TYPING_PAUSE = 200;

/** The part before the `?`, without its `#/`. */
export const path = () => location.hash.slice(2).split("?")[0];

/** The part after it. @returns {Record<string, string | undefined>} */
export const view = () => Object.fromEntries(new URLSearchParams(location.hash.split("?").slice(1).join("?")));

/** The address of this view with some changes. `null` takes a value out. @param {Record<string, unknown>} changes */
export function changed(changes) {
  const query = parameters({ ...view(), ...changes });
  return `#/${path()}${query && "?"}${query}`;
}

/**
 * Ties a control to one value of the view. Typing adds no step to the history.
 * @template {HTMLInputElement | HTMLSelectElement} Control
 * @param {Control} control @param {AbortSignal} signal @param {string[]} [outdated] Values that a change takes out.
 */
export function bound(control, signal, outdated = []) {
  let timer = 0;
  const store = () => {
    clearTimeout(timer);
    if (signal.aborted || control.value.trim() === (view()[control.name] ?? "")) return;
    const cleared = Object.fromEntries(outdated.map((name) => [name, null]));
    history.replaceState(history.state, "", changed({ ...cleared, [control.name]: control.value.trim() }));
    dispatchEvent(new Event("viewchange"));
    refreshNow();
  };
  const load = () => {
    const value = view()[control.name] ?? "";
    if (control.value.trim() !== value) control.value = value;
  };
  const storeSoon = () => {
    clearTimeout(timer);
    timer = setTimeout(store, TYPING_PAUSE);
  };
  control.addEventListener("change", store);
  if (control instanceof HTMLInputElement) control.addEventListener("input", storeSoon);
  addEventListener("hashchange", load, { signal });
  addEventListener("viewchange", () => document.activeElement === control || load(), { signal });
  load();
  return control;
}

/** @param {string} name @param {string} label @param {AbortSignal} signal @param {string[]} [outdated] */
export function searchBox(name, label, signal, outdated) {
  const properties = { type: "search", name, className: "grow", placeholder: label, ariaLabel: label };
  return bound(h("input", { ...properties, spellcheck: false }), signal, outdated);
}

/** @param {AbortSignal} signal @param {string[]} outdated */
export function stateChooser(signal, outdated) {
  const states = ["queued", "running", "succeeded", "failed", "cancelled", "skipped"];
  const options = [h("option", { value: "" }, "Any state"), states.map((name) => h("option", "", name))];
  return bound(h("select", { name: "state", ariaLabel: "State" }, options), signal, outdated);
}
