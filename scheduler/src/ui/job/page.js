// A job's page: what it is, its place in a workflow, and one tab with its members, failures, results or usage.

import { changed, view } from "../address.js";
import { get } from "../api.js";
import { h, update } from "../dom.js";
import { count, isOver } from "../format.js";
import { keepFresh, refreshNow, slot } from "../live.js";
import { jobTable } from "../pages/jobs.js";
import { card, link } from "../parts.js";
import { failures } from "./failures.js";
import { members } from "./members.js";
import { results } from "./results.js";
import { summary } from "./summary.js";
import { usage } from "./usage.js";
import { workflow } from "./workflow.js";

/** What a tab is given: the element to fill, a signal for when it goes, and the job as it was last seen. */
/** That has `shownFirst` too: the index of its winner, or else of its first failure, or else 0. */
/** @typedef {{ parent: HTMLElement, signal: AbortSignal, current: () => any }} Tab */

const STEPS_SHOWN = 50;
/** @type {Map<string, [label: string, show: (tab: Tab) => Promise<unknown>]>} */
const TABS = new Map([
  ["", ["Members", members]],
  ["failures", ["Failures", failures]],
  ["results", ["Results", results]],
  ["usage", ["Time and memory", usage]],
]);

/** @param {import("../dom.js").Page} page */
export async function job({ main, signal, id: reference }) {
  const look = (/** @type {string} */ id, filter = {}) =>
    get(`/jobs/${id}/members`, { ...filter, limit: 1, values: false });
  let { job } = await look(reference);
  if (signal.aborted) return;
  const [top, graph, steps, tabs, content] = ["stack", "", "", "", "stack"].map((classes) => h("div", classes));
  const showTab = slot(content, signal);
  /** @type {unknown} */
  let tabLoaded;
  document.title = `${job.name} · Anagrammer`;
  main.append(top, graph, steps, tabs, content);

  const refresh = async () => {
    const [page, children] = await Promise.all([look(job.id), get("/jobs", { parent: job.id, limit: STEPS_SHOWN })]);
    const { id, winner: won, counts } = page.job;
    const winner = won !== null && (await look(id, { from: won })).members[0];
    const hasFailure = isOver(page.job) && counts.failed > 0 && counts.total > 1;
    const notable = winner || (hasFailure && (await look(id, { state: "failed" })).members[0]);
    // The page's parts must not disagree for long about whether it is over.
    if (page.job.state !== job.state) refreshNow();
    job = { ...page.job, shownFirst: notable?.index ?? 0 };
    const name = view().tab ?? "";
    const [label, show] = TABS.get(name) ?? ["Members", members];
    update(top, summary(job, winner));
    update(steps, children.jobs.length > 0 && stepCard(job.id, children));
    update(tabs, tabLinks(job, name));
    tabLoaded = showTab(label, (signal) => show({ parent: content, signal, current: () => job }));
  };
  await Promise.all([workflow(graph, job.id, signal), keepFresh(signal, refresh)]);
  await tabLoaded;
}

/** @param {any} job @param {string} chosen */
function tabLinks(job, chosen) {
  const { failed, total } = job.counts;
  const links = [...TABS].map(([name, [label]]) => {
    const href = name === chosen ? changed({}) : `#/jobs/${job.id}${name && `?tab=${name}`}`;
    const text = name === "failures" ? `${label} (${count(failed)})` : name === "" && total === 1 ? "Output" : label;
    const isOfUse = name !== "failures" || name === chosen || (failed > 0 && total > 1);
    return isOfUse && h("a", { href, ariaCurrent: name === chosen ? "page" : null, data: { key: label } }, text);
  });
  return h("nav", { className: "tabs", ariaLabel: "Views of the job" }, links);
}

/** Lists the newest steps, in the order in which they began. @param {number} parent @param {any} page */
function stepCard(parent, { jobs, next }) {
  const older = next !== null && h("p", "", link(`#/jobs?parent=${parent}&before=${next}`, "Older steps"));
  return card("Steps", older, jobTable(jobs.toReversed(), false));
}
