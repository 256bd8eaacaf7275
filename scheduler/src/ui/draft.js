// Keeps what has been put into a form, with its step in the history, so that Back and a reload lose nothing.

import { newKey } from "./actions.js";
import { setText, textOf } from "./fields.js";

/** A file that the server has been sent. @typedef {{ path: string, blob: string }} Upload */

export class Draft {
  /** For the submission. It stays the same until something is changed. */
  key = newKey();
  /** @type {Upload[]} */
  uploads = [];
  /** @type {string[]} */
  texts = [];
  isOpen = false;
  #place = `anagrammer-draft ${history.state?.draft ?? this.key}`;

  constructor() {
    history.replaceState({ draft: this.key, ...history.state }, "");
    Object.assign(this, JSON.parse(sessionStorage.getItem(this.#place) ?? "{}"));
  }

  /** Fills the form, and follows it from now on. @param {HTMLFormElement} form */
  connect(form) {
    const selector = "textarea, select:not([name=kind]), input:not([type=file])";
    const controls = /** @type {import("./fields.js").Control[]} */ ([...form.querySelectorAll(selector)]);
    const more = /** @type {HTMLDetailsElement} */ (form.querySelector("details"));
    if (this.texts.length === controls.length) {
      for (const [at, control] of controls.entries()) setText(control, this.texts[at]);
    }
    more.open = this.isOpen;
    more.addEventListener("toggle", () => this.#save({ isOpen: more.open }));
    form.addEventListener("input", () => this.change({ texts: controls.map(textOf) }));
  }

  /** From now on it is for another job. @param {Partial<Draft>} [changes] */
  change(changes) {
    this.#save({ ...changes, key: newKey() });
  }

  /** @param {Partial<Draft>} changes */
  #save(changes) {
    sessionStorage.setItem(this.#place, JSON.stringify(Object.assign(this, changes)));
  }
}
