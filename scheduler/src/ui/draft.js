// Keeps what has been typed into a form, for as long as its tab is open, so that Back and a reload lose nothing.

import { newKey } from "./actions.js";
import { setText, textOf } from "./fields.js";

/**
 * Fills the form with its draft, and keeps that up to date. The draft has a key for the submission, which stays the same
 * until something is changed or `renew` is called.
 * @param {HTMLFormElement} form @param {string} name
 */
export function keepDraft(form, name) {
  const place = `anagrammer-draft ${name}`;
  const selector = "textarea, select:not([name=kind]), input:not([type=file])";
  const controls = /** @type {import("./fields.js").Control[]} */ ([...form.querySelectorAll(selector)]);
  const more = form.querySelector("details");
  const kept = JSON.parse(sessionStorage.getItem(place) ?? "{}");
  let key = kept.key ?? newKey();
  if (kept.texts?.length === controls.length) {
    for (const [at, control] of controls.entries()) setText(control, kept.texts[at]);
    more?.toggleAttribute("open", kept.isOpen);
  }
  const save = () =>
    sessionStorage.setItem(place, JSON.stringify({ key, texts: controls.map(textOf), isOpen: more?.open }));
  const renew = () => {
    key = newKey();
    save();
  };
  form.addEventListener("input", renew);
  more?.addEventListener("toggle", save);
  return { key: () => key, renew };
}
