// The parts that pages are made of.

import { changed } from "./address.js";
import { h } from "./dom.js";
import { count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

/** A cell with more letters than this may break across lines. */
const LONG_TEXT = 24;

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) => h("section", "card", title && h("h2", "", title), children);

/** @param {Child[]} children */
export const empty = (...children) => h("p", "empty", children);

/** @param {Child[]} children */
export const notice = (...children) => h("p", "notice", children);

/** @param {string} href @param {Child} text */
export const link = (href, text) => h("a", { href }, text);

/** @param {number} id */
export const jobLink = (id) => link(`#/jobs/${id}`, `job ${id}`);

/** @param {number} job @param {number} index @param {Child} text */
export const memberLink = (job, index, text) => link(`#/jobs/${job}?member=${index}`, text);

/** @param {string | null | undefined} text */
export const code = (text) => text && h("code", "", text);

/** Marks code with backticks, as the server's texts do. @param {string} text */
export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? code(part) : part));

/** @param {string} name */
export const state = (name) => h("span", `state ${name.replaceAll(" ", "-")}`, name);

/** @param {any} job */
export const jobState = (job) => state(job.stopping ? "cancelling" : job.held ? "held" : job.state);

/** @param {string} label @param {Child} value @param {Child} [note] */
export const figure = (label, value, note) =>
  h("div", "card figure", h("small", "", label), h("b", "", value), h("small", "", note));

/**
 * On a narrow screen, each row becomes a block in which the cells have their headings.
 * @param {string[]} headings @param {Child[][]} rows @param {(string | number)[]} [keys] What tells the rows apart.
 */
export function table(headings, rows, keys = []) {
  const heading = (/** @type {string} */ text) => h(text ? "th" : "td", { scope: "col" }, text);
  const cell = (/** @type {Child} */ content, /** @type {number} */ at) => {
    const own = h("td", { data: { label: headings[at] } }, content);
    own.classList.toggle("long", (own.textContent ?? "").length > LONG_TEXT);
    return own;
  };
  const body = rows.map((cells, at) => h("tr", { data: { key: keys[at] ?? "" } }, cells.map(cell)));
  return h("table", "list", h("thead", "", h("tr", "", headings.map(heading))), h("tbody", "", body));
}

/** Those with no value are left out. @param {Record<string, Child>} named */
export function facts(named) {
  const entries = Object.entries(named).filter(([, value]) => value);
  return h(
    "dl",
    "",
    entries.map(([name, value]) => [h("dt", "", name), h("dd", "", value)]),
  );
}

/** @param {Record<string, number>} parts By their classes. @param {number} whole */
export function bar(parts, whole) {
  const pieces = Object.entries(parts).map(([className, part]) =>
    h("span", { className, style: { width: `${part && Math.max(3, (100 * part) / whole)}%` } }),
  );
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

/** Links to the pages before and after, by the view's `offset`. @param {number} offset @param {number} size @param {number} total */
export function paging(offset, size, total) {
  const range = `${count(Math.min(offset + 1, total))} to ${count(Math.min(offset + size, total))} of ${count(total)}`;
  return (
    (total > size || offset > 0) &&
    h(
      "p",
      "axis",
      h("span", "", offset > 0 && link(changed({ offset: Math.max(0, offset - size) || null }), "← Previous")),
      h("span", "faint", range),
      h("span", "", offset + size < total && link(changed({ offset: offset + size }), "Next →")),
    )
  );
}
