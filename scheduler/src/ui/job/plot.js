// A plot of one of a sweep's values against one of its parameters. A second parameter gives the colours.

import { bound, view } from "../address.js";
import { h, svg, update } from "../dom.js";
import { count } from "../format.js";
import { keepFresh, whenChanged } from "../live.js";
import { empty } from "../parts.js";
import { getRows } from "./rows.js";
import { scale } from "./scale.js";

const MOST_POINTS = 2000;
/** As many as the style sheet has. */
const COLORS = 6;
const HEIGHT = 300;
const MARGIN = { left: 64, right: 24, top: 12, bottom: 28 };
/** The table's own columns that are worth plotting. The value's fields come after the last of them. */
const MEASURES = ["seconds", "cpu_seconds", "peak_mib"];

/** @param {string} text */
const isNumber = (text) => text.trim() !== "" && Number.isFinite(Number(text));

/** The view's `x`, `y` and `by` name the columns. @param {import("./page.js").Tab} tab */
export function plot({ parent, signal, current }) {
  const choosers = ["y", "x", "by"].map((name) => bound(h("select", { name }), signal));
  const labels = ["Plot", "against", "by"].map((text, at) => h("label", "row", text, choosers[at]));
  const figure = h("div", "plot", empty("Reading…"));
  parent.append(h("div", "row", labels), figure);
  /** @type {import("./rows.js").Rows} */
  let sample = { columns: [], rows: [], count: 0 };

  const load = whenChanged(
    () => [view().filter, current().counts],
    async () => {
      const query = { filter: view().filter, shuffle: true, limit: MOST_POINTS };
      const found = await getRows(current().id, query);
      sample = typeof found === "string" ? { columns: [], rows: [], count: 0 } : found;
    },
  );
  const draw = async () => {
    const { columns, rows } = sample;
    if (rows.length === 0) return update(figure, empty("There are no rows to plot."));
    const params = columns.slice(1, 1 + current().params.length);
    const fields = columns.slice(columns.indexOf("peak_mib") + 1);
    const hasNumbers = (/** @type {string} */ name) => rows.some(({ cells }) => isNumber(cells[columns.indexOf(name)]));
    const y = offer(choosers[0], [...fields.filter(hasNumbers), ...MEASURES]);
    const x = offer(choosers[1], params);
    const by = offer(choosers[2], [...params.filter((name) => name !== x), "nothing"]);
    const points = rows.map(({ index, cells }) => {
      const [xText, yText, group = ""] = [x, y, by].map((name) => cells[columns.indexOf(name)]);
      return { index, x: xText, y: yText, group };
    });
    const plotted = points.filter((point) => isNumber(point.y)).sort((a, b) => a.index - b.index);
    const part = rows.length < sample.count && `A random ${count(rows.length)} of ${count(sample.count)} rows.`;
    const drawn = plotted.length > 0 && chart(plotted, { x, y, by }, current().id, figure.clientWidth);
    update(figure, drawn || empty(`No member has a number for ${y} yet.`), part && h("small", "", part));
  };
  const drawIfChanged = whenChanged(() => [view(), current().counts, figure.clientWidth], draw);
  addEventListener("resize", () => sample.columns.length > 0 && draw(), { signal });
  return keepFresh(signal, () => load().then(drawIfChanged), { isCostly: true });
}

/** Gives the view's choice among the names, or else the first. @param {HTMLSelectElement} chooser @param {string[]} names */
function offer(chooser, names) {
  update(
    chooser,
    names.map((name) => h("option", { value: name }, name)),
  );
  chooser.value = names.find((name) => name === view()[chooser.name]) ?? names[0];
  return chooser.value;
}

/**
 * @param {{ index: number, x: string, y: string, group: string }[]} points
 * @param {{ x: string, y: string, by: string }} names @param {number} job @param {number} width
 */
function chart(points, names, job, width) {
  const across = scale(
    points.map(({ x }) => x),
    MARGIN.left + 12,
    width - MARGIN.right,
    60,
  );
  const up = scale(
    points.map(({ y }) => y),
    HEIGHT - MARGIN.bottom - 8,
    MARGIN.top,
    45,
  );
  const groups = [...new Set(points.map(({ group }) => group))];
  const areColored = groups.length > 1 && groups.length <= COLORS;
  const color = (/** @type {string} */ group) => `series-${areColored ? groups.indexOf(group) : 0}`;
  const dots = points.map(({ index, x, y, group }) => {
    const words = `${names.x}=${x} ${group && `${names.by}=${group} `}${names.y}=${y}`;
    const dot = svg("circle", { cx: across.place(x), cy: up.place(y), r: 4, class: color(group) });
    return svg("a", { href: `#/jobs/${job}?member=${index}`, tabindex: -1 }, svg("title", {}, words), dot);
  });
  const lines = up.ticks.map(({ at, text }) => [
    svg("line", { x1: MARGIN.left, x2: width, y1: at, y2: at }),
    svg("text", { x: MARGIN.left - 8, y: at + 4, "text-anchor": "end" }, text),
  ]);
  const marks = across.ticks.map(({ at, text }) =>
    svg("text", { x: at, y: HEIGHT - 8, "text-anchor": "middle" }, text),
  );
  const label = `${names.y} against ${names.x}. The table below has the numbers.`;
  const legend = groups.map((group) => h("span", "", h("span", `key ${color(group)}`), `${names.by}=${group}`));
  const logarithmic = [across.isLogarithmic && names.x, up.isLogarithmic && names.y].filter(Boolean);
  return [
    svg("svg", { width, height: HEIGHT, role: "img", "aria-label": label }, lines, marks, dots),
    h(
      "small",
      "row",
      areColored && legend,
      groups.length > COLORS && h("span", "", `${names.by} has too many values for colours.`),
      logarithmic.length > 0 && h("span", "", `The scale of ${logarithmic.join(" and ")} is logarithmic.`),
    ),
  ];
}
