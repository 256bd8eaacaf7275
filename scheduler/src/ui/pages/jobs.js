import { changed, searchBox, stateChooser, view } from "../address.js";
import { get } from "../api.js";
import { h, update } from "../dom.js";
import { moment, took } from "../format.js";
import { keepFresh } from "../live.js";
import { card, code, empty, jobLink, jobState, link, progress, table } from "../parts.js";

const PAGE_SIZE = 50;

export const noJobsYet = () =>
  empty("No jobs yet. ", link("#/new", "Create one"), ", or run ", code("anagrammer submit -- echo hello"), ".");

/** @param {any[]} jobs */
export function jobTable(jobs, showsParents = true) {
  const rows = jobs.map((job) => [
    h("span", "faint", job.id),
    [
      link(`#/jobs/${job.id}`, job.name),
      showsParents && job.parent && h("span", "faint", " step of ", jobLink(job.parent)),
    ],
    jobState(job),
    progress(job.counts),
    job.owner,
    job.queue,
    moment(job.submitted),
    took(job),
  ]);
  const keys = jobs.map(({ id }) => id);
  return table(["Id", "Name", "State", "Members", "Owner", "Queue", "Submitted", "Time"], rows, keys);
}

/** @param {import("../dom.js").Page} page */
export function jobs({ main, signal }) {
  const results = card("");
  const filters = [
    searchBox("name", "Search by name or id", signal, ["before"]),
    stateChooser(signal, ["before"]),
    searchBox("owner", "Owner", signal, ["before"]),
    searchBox("queue", "Queue", signal, ["before"]),
  ];
  main.append(h("h1", "", "Jobs"), h("div", { className: "row filters", role: "search" }, filters), results);
  return keepFresh(signal, async () => {
    const { name: search, state, owner, queue, parent, before } = view();
    const { jobs, next } = await get("/jobs", { search, state, owner, queue, parent, before, limit: PAGE_SIZE });
    const none = Object.keys(view()).length > 0 ? empty("No job matches.") : noJobsYet();
    const newest = h("span", "", before && link(changed({ before: null }), "← Newest"));
    const older = next !== null && link(changed({ before: next }), "Older →");
    update(results, jobs.length > 0 ? jobTable(jobs) : none, (!!before || older) && h("p", "axis", newest, older));
  });
}
