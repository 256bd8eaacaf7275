// A job's table of results, to sort, filter and download. A sweep has a plot too.

import { button } from "../actions.js";
import { changed, searchBox, view } from "../address.js";
import { download } from "../api.js";
import { h, update } from "../dom.js";
import { keepFresh, sentence, whenChanged } from "../live.js";
import { card, empty, memberLink, paging, state } from "../parts.js";
import { plot } from "./plot.js";
import { getRows } from "./rows.js";

const ROWS_PER_PAGE = 50;

/** @typedef {import("./rows.js").Rows} Rows */

/** The view has `filter`, `sort`, `descending` and `offset`. @param {import("./page.js").Tab} tab */
export async function results(tab) {
  const { parent, signal, current } = tab;
  const { id, params = [] } = current();
  const list = h("div", "", empty("Reading…"));
  const save = (/** @type {string} */ format, /** @type {string} */ ending) =>
    button(
      `All as ${format.toUpperCase()}`,
      () => download(`/jobs/${id}/table?format=${format}`, `job-${id}.${ending}`),
      "quiet",
    );
  const filter = searchBox("filter", "Filter, as in: failed  seconds>2  host=node1", signal, ["offset"]);
  const plotCard = card("");
  parent.append(plotCard, card("", h("div", "row", filter, save("csv", "csv"), save("json", "jsonl")), list));

  const query = () => {
    const { filter, sort, descending, offset } = view();
    return { filter, sort, descending, offset, limit: ROWS_PER_PAGE };
  };
  const load = async () => {
    const asked = query();
    list.ariaBusy = "true";
    const page = await getRows(id, asked).finally(() => list.removeAttribute("aria-busy"));
    if (typeof page === "string") return update(list, h("p", "error", sentence(page)));
    const rows = page.rows.length > 0 ? grid(id, page, params.length > 0) : empty("No row matches.");
    update(list, rows, paging(Number(asked.offset ?? 0), ROWS_PER_PAGE, page.count));
  };
  await keepFresh(
    signal,
    whenChanged(() => [query(), current().counts], load),
    { isCostly: true },
  );
  if (params.length > 0) await plot({ ...tab, parent: plotCard });
}

/** @param {number} job @param {Rows} page @param {boolean} isSweep */
function grid(job, { columns, rows }, isSweep) {
  const { sort, descending } = view();
  const heading = (/** @type {string} */ name) => {
    const ariaSort = name === sort ? (descending ? "descending" : "ascending") : null;
    const href = changed({ sort: name, descending: ariaSort === "ascending" || null, offset: null });
    return h("th", { scope: "col", ariaSort }, h("a", { href }, name));
  };
  const row = (/** @type {Rows["rows"][0]} */ { index, cells }) => {
    // A sweep's item may only repeat its parameters.
    const item = isSweep && cells[0].includes("=") ? "" : cells[0];
    const rest = cells.slice(1).map((text, at) => (columns[at + 1] === "state" ? state(text) : text));
    return h(
      "tr",
      "",
      [memberLink(job, index, item || `#${index}`), ...rest].map((cell) => h("td", "", cell)),
    );
  };
  const table = h("table", "grid", h("thead", "", h("tr", "", columns.map(heading))), h("tbody", "", rows.map(row)));
  return h("div", "scroll", table);
}
