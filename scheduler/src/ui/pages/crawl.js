// Starts a crawl, which is a job that prints a line for each word, and draws those lines as they come.

import { button, change, form, newKey, submitButton } from "../actions.js";
import { download, fetchBlob, get, send } from "../api.js";
import { h, update } from "../dom.js";
import { count, counted, isOver } from "../format.js";
import { Graph } from "../graph.js";
import { keepFresh, slot } from "../live.js";
import { card, empty, jobState, link } from "../parts.js";

const RELATIONS = { step: "a letter more or fewer", within: "some of its letters", exact: "the same letters" };

/** @param {import("../dom.js").Page} page */
export async function crawl({ main, signal, id }) {
  const job = id && (await get(`/jobs/${id}`));
  main.append(h("h1", "", "Crawl"), starter(job?.spec ?? { word: "listen", find: "step", limit: 200 }));
  if (job?.kind !== "crawl")
    return main.append(card("", empty("Start a crawl to see a word's anagrams, and theirs, grow into a graph.")));

  const [status, stage] = [h("div", "row"), h("div", "card stage")];
  const showAttempt = slot(stage, signal);
  main.append(status, stage);
  /** @type {Graph | undefined} */
  let graph;
  let offset = 0;
  await keepFresh(signal, async () => {
    const now = await get(`/jobs/${job.id}`);
    const [member] = now.members;
    const attempt = member.attempts.length + Number(member.state === "running");
    // Each attempt starts afresh, and so does its graph.
    showAttempt(`attempt ${attempt}`, (signal) => {
      graph = newGraph(stage, signal);
      offset = 0;
    });
    if (attempt > 0) {
      const more = await fetchBlob(`/jobs/${job.id}/members/0/stdout?attempt=${attempt}&offset=${offset}`);
      const lines = (await more.text()).split("\n").slice(0, -1);
      offset += new Blob(lines).size + lines.length;
      for (const line of lines) graph?.add(JSON.parse(line));
    }
    update(status, describe(now, graph?.words.length ?? 0));
  });
}

/** @param {HTMLElement} stage @param {AbortSignal} signal */
function newGraph(stage, signal) {
  const meaning = h("div", { className: "card meaning", hidden: true, ariaLive: "polite" });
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
    if (word) meaning.scrollIntoView({ block: "nearest" });
  });
  const control = (/** @type {string} */ text, /** @type {string} */ ariaLabel, /** @type {() => void} */ onclick) =>
    h("button", { type: "button", ariaLabel, onclick }, text);
  const controls = [
    control("+", "Zoom in", () => graph.zoom(1.4)),
    control("−", "Zoom out", () => graph.zoom(1 / 1.4)),
    control("Fit", "Fit", () => graph.fit()),
  ];
  stage.append(canvas, h("div", "row zoom", controls), meaning);
  return graph;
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
  const key = newKey();
  const start = async () => {
    const spec = { word: word.value.trim(), find: find.value, limit: Number(limit.value) };
    const { id } = await send("/jobs", { kind: "crawl", spec, key: [key, ...Object.values(spec)].join(" ") });
    location.hash = `#/crawl/${id}`;
  };
  return form("row changes", start, word, find, h("label", "row", "up to", limit, "words"), submitButton("Start"));
}

/** @param {any} job @param {number} shown */
function describe(job, shown) {
  const attempt = job.members[0].attempts.at(-1);
  const result = attempt?.files.find((/** @type {any} */ file) => file.path === "result.dot");
  const found = job.value?.words ?? shown;
  const totals = `${counted(found, "word")}${job.value ? `, ${counted(job.value.links, "link")}` : ""}${shown && shown < found ? `; the first ${count(shown)} are drawn` : ""}`;
  const isAlone = found === 1 && job.state === "succeeded" && job.spec.limit !== 1;
  const hint = isAlone ? ". It has no such relatives; try another relation" : "";
  return [
    jobState(job),
    h("span", "faint grow", job.waiting ?? (job.state === "failed" ? attempt?.ending : totals + hint)),
    link(`#/jobs/${job.id}`, `Job ${job.id}`),
    change("Cancel", () => send(`/jobs/${job.id}/cancel`), { isPossible: !isOver(job) }),
    result && button("Download result.dot", () => download(`/jobs/${job.id}/files/${result.blob}`, result.path)),
  ];
}
