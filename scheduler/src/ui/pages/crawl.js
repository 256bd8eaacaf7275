// Starts a crawl, which is a job that prints a line for each word, and draws those lines as they come.

import { download, get, send, stream } from "../api.js";
import { button, card, empty, form, h, keepFresh, link, state, update } from "../dom.js";
import { count, counted, isOver } from "../format.js";
import { Graph } from "../graph.js";

const WORDS_DRAWN = 3000;
const RELATIONS = { step: "a letter more or fewer", within: "some of its letters", exact: "the same letters" };

/** @param {import("../dom.js").Page} page */
export async function crawl({ main, signal, id }) {
  const job = id && (await get(`/jobs/${id}`));
  main.append(h("h1", "", "Crawl"), starter(job?.spec ?? { word: "listen", find: "step", limit: 200 }));
  if (job?.kind !== "crawl")
    return main.append(card("", empty("Start a crawl to see a word's anagrams, and theirs, grow into a graph.")));

  const [status, meaning] = [
    h("div", "row"),
    h("div", { className: "card meaning", hidden: true, ariaLive: "polite" }),
  ];
  const canvas = h("canvas", {
    tabIndex: 0,
    ariaLabel: "The graph. Arrow keys pan, + and - zoom, 0 fits, and n and p go to the next or previous word.",
  });
  const graph = new Graph(canvas, signal, (word) => {
    meaning.hidden = !word;
    update(
      meaning,
      word && [
        h("h2", "", word.word),
        h("p", "", word.definition),
        h("small", "", `${counted(word.depth, "step")} from the seed`),
      ],
    );
  });
  const zoom = h(
    "div",
    "row zoom",
    button("+", () => graph.zoom(1.4)),
    button("−", () => graph.zoom(1 / 1.4)),
    button("Fit", () => graph.fit()),
  );
  main.append(status, h("div", "card stage", canvas, zoom, meaning));

  let unfinished = "";
  const take = (/** @type {string} */ text) => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) graph.add(JSON.parse(line));
  };
  const refresh = keepFresh(signal, async () => {
    update(status, describe(await get(`/jobs/${id}`), graph.words.length));
  });
  const follow = async () => {
    await stream(`/jobs/${id}/members/0/stdout?follow=true`, signal, take);
    const now = await get(`/jobs/${id}?wait=2`);
    await refresh();
    return isOver(now) && graph.words.length >= Math.min(now.value?.words ?? 0, WORDS_DRAWN);
  };
  // After a lost attempt or a restart of the server, the crawl starts afresh, and so does this page.
  const isWhole = await follow().catch(() => false);
  if (!isWhole) setTimeout(() => signal.aborted || dispatchEvent(new Event("hashchange")), 2000);
}

/** @param {{ word: string, find: string, limit: number }} spec */
function starter(spec) {
  const word = h("input", {
    name: "word",
    className: "grow",
    required: true,
    value: spec.word,
    ariaLabel: "Word",
    spellcheck: false,
  });
  const choices = Object.entries(RELATIONS).map(([value, label]) =>
    h("option", { value, selected: value === spec.find }, label),
  );
  const find = h("select", { name: "find", ariaLabel: "Related words have" }, choices);
  const limit = h("input", { name: "limit", type: "number", min: 0, value: spec.limit });
  const start = async () => {
    const { id } = await send("/jobs", {
      kind: "crawl",
      spec: { word: word.value, find: find.value, limit: Number(limit.value) },
    });
    location.hash = `#/crawl/${id}`;
  };
  return form("row", start, word, find, h("label", "row", "up to", limit, "words"), h("button", "primary", "Start"));
}

/** @param {any} job @param {number} shown */
function describe(job, shown) {
  const attempt = job.members[0].attempts.at(-1);
  const result = attempt?.files.find((/** @type {any} */ file) => file.path === "result.dot");
  const found = job.value?.words ?? shown;
  const totals = `${counted(found, "word")}${job.value ? `, ${count(job.value.links)} links` : ""}${shown && shown < found ? `; the first ${count(shown)} are drawn` : ""}`;
  const hint = found === 1 && isOver(job) ? ". It has no such relatives; try another relation" : "";
  return [
    state(job.state),
    h("span", "faint grow", job.waiting ?? (job.state === "failed" ? attempt.ending : totals + hint)),
    link(`#/jobs/${job.id}`, `Job ${job.id}`),
    !isOver(job) && button("Cancel", () => send(`/jobs/${job.id}/cancel`)),
    result && button("Download result.dot", () => download(`/jobs/${job.id}/files/${result.blob}`, result.path)),
  ];
}
