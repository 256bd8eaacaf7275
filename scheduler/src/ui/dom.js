// Builds pages. All text goes in as text nodes; nothing here or elsewhere parses markup.

import { hasCode } from "./api.js";
import { count } from "./format.js";

/** @typedef {Node | string | number | false | null | undefined | unknown[]} Child */
/**
 * What a page is given: the element to fill, a signal that the user has left, and the rest of the address.
 * @typedef {{ main: HTMLElement, signal: AbortSignal, query: URLSearchParams, id: string }} Page
 */

/** @param {unknown} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return child === false || child === null || child === undefined
    ? []
    : [child instanceof Node ? child : String(child)];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, unknown> | string} [properties] A string is its classes. @param {Child[]} children
 */
export function h(tag, properties = "", ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? properties && { className: properties } : properties);
  element.append(...nodes(children));
  return element;
}

/**
 * Changes only what differs, so that the focus, a selection and a click under way survive a refresh.
 * @param {Node} parent @param {Child[]} children
 */
export function update(parent, ...children) {
  const fresh = [...h("div", "", children).childNodes];
  fresh.forEach((next, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.appendChild(next);
    else if (
      old instanceof HTMLElement &&
      next instanceof HTMLElement &&
      old.cloneNode().isEqualNode(next.cloneNode())
    ) {
      Object.assign(old, { onclick: next.onclick, onsubmit: next.onsubmit });
      update(old, [...next.childNodes]);
    } else if (!old.isEqualNode(next)) old.replaceWith(next);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild?.remove();
}

/** @param {unknown} error */
export function showError(error) {
  if (hasCode(error, "unauthorized")) dispatchEvent(new Event("unauthorized"));
  const banner = /** @type {HTMLElement} */ (document.getElementById("trouble"));
  banner.textContent = error instanceof Error ? error.message : "";
  banner.hidden = !error || hasCode(error, "unauthorized");
}

/**
 * Refreshes now, and each second for as long as the page is open. Gives a way to do so at once.
 * @param {AbortSignal} signal @param {() => Promise<void>} refresh
 */
export function keepFresh(signal, refresh) {
  let timer = 0;
  let hasFailed = false;
  const run = async () => {
    try {
      if (!document.hidden || !timer) await refresh();
      if (hasFailed && !signal.aborted) showError(null);
      hasFailed = false;
    } catch (error) {
      hasFailed = true;
      if (!signal.aborted) showError(error);
    }
    clearTimeout(timer);
    if (!signal.aborted) timer = setTimeout(() => signal.aborted || run(), 1000);
  };
  run();
  return run;
}

/** @param {Child} label @param {() => unknown} action */
export function button(label, action, className = "") {
  const onclick = () => Promise.resolve(showError(null)).then(action).catch(showError);
  return h("button", { type: "button", className, onclick }, label);
}

/**
 * What goes wrong is shown inside the form.
 * @param {string} className @param {(form: HTMLFormElement) => unknown} action @param {Child[]} children
 */
export function form(className, action, ...children) {
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const own = /** @type {HTMLFormElement} */ (event.currentTarget);
    const problem = /** @type {HTMLElement} */ (own.lastElementChild);
    try {
      problem.textContent = "";
      await action(own);
    } catch (error) {
      problem.textContent = error instanceof Error ? error.message : String(error);
      problem.scrollIntoView({ block: "nearest" });
    }
  };
  return h("form", { className, onsubmit }, children, h("p", { className: "error", role: "alert" }));
}

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) => h("section", "card", title && h("h2", "", title), children);

/** @param {Child[]} children */
export const empty = (...children) => h("p", "empty", children);

/** @param {string} href @param {Child} text */
export const link = (href, text) => h("a", { href }, text);

/** @param {string} name */
export const state = (name) => h("span", `state ${name}`, name);

/** @param {string} label @param {Child} value @param {Child} [note] */
export const figure = (label, value, note) =>
  h("div", "card figure", h("small", "", label), h("b", "", value), h("small", "", note));

/** @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const heading = (/** @type {string} */ text) => h("th", { scope: "col" }, text);
  const cell = (/** @type {Child} */ content) => h("td", "", content);
  const row = (/** @type {Child[]} */ cells) => h("tr", "", cells.map(cell));
  const head = h("thead", "", h("tr", "", headings.map(heading)));
  return h("div", "scroll", h("table", "", head, h("tbody", "", rows.map(row))));
}

/** Those with no value are left out. @param {Record<string, Child>} named */
export function facts(named) {
  return h(
    "dl",
    "",
    Object.entries(named).map(([name, value]) => !!value && [h("dt", "", name), h("dd", "", value)]),
  );
}

/** @param {Record<string, number>} parts By their classes. @param {number} whole */
export function bar(parts, whole) {
  const pieces = Object.entries(parts).map(([name, part]) => {
    const piece = h("span", name);
    piece.style.width = `${part && Math.max(3, (100 * part) / whole)}%`;
    return piece;
  });
  return h("span", "bar", pieces);
}

/** @param {Record<string, number>} counts */
export function progress({ succeeded, failed, running, skipped, total }) {
  return [
    bar({ succeeded, failed, running }, total),
    `${count(succeeded)} / ${count(total)}`,
    failed > 0 && `, ${count(failed)} failed`,
    skipped > 0 && `, ${count(skipped)} skipped`,
  ];
}
