import { get } from "../api.js";
import { card, empty, form, h, keepFresh, link, progress, state, table, update } from "../dom.js";
import { moment, took } from "../format.js";

const PAGE_SIZE = 50;
const STATES = ["queued", "running", "succeeded", "failed", "cancelled", "skipped"];
const TYPING_PAUSE = 150;

export const noJobsYet = () =>
  empty(
    "No jobs yet. ",
    link("#/new", "Create one"),
    ", or run ",
    h("code", "", "anagrammer submit -- echo hello"),
    ".",
  );

/** @param {number} id */
export const jobLink = (id) => link(`#/jobs/${id}`, `job ${id}`);

/** @param {any[]} jobs */
export function jobTable(jobs, showsParents = true) {
  const rows = jobs.map((job) => [
    h("span", "faint", job.id),
    [
      link(`#/jobs/${job.id}`, job.name),
      showsParents && job.parent && h("span", "faint", " step of ", jobLink(job.parent)),
    ],
    state(job.state),
    progress(job.counts),
    job.queue,
    moment(job.submitted),
    took(job),
  ]);
  return table(["Id", "Name", "State", "Members", "Queue", "Submitted", "Time"], rows);
}

/** The filters live in the address, so a view can be shared. @param {import("../dom.js").Page} page */
export function jobs({ main, signal, query }) {
  const results = card("");
  const controls = [
    h("input", {
      type: "search",
      name: "name",
      className: "grow",
      placeholder: "Search by name or id",
      ariaLabel: "Search",
    }),
    h(
      "select",
      { name: "state", ariaLabel: "State" },
      h("option", { value: "" }, "Any state"),
      STATES.map((name) => h("option", "", name)),
    ),
    h("input", { name: "queue", size: 12, placeholder: "Any queue", ariaLabel: "Queue" }),
  ];
  let timer = 0;
  const apply = () => {
    query = new URLSearchParams(controls.map(({ name, value }) => [name, value.trim()]).filter(([, value]) => value));
    if (!signal.aborted) history.replaceState(null, "", `#/jobs?${query}`);
    refresh();
  };
  for (const control of controls) {
    control.value = query.get(control.name) ?? "";
    control.addEventListener(control instanceof HTMLSelectElement ? "change" : "input", () => {
      clearTimeout(timer);
      timer = setTimeout(apply, TYPING_PAUSE);
    });
  }
  main.append(h("h1", "", "Jobs"), form("row", apply, controls), results);
  const refresh = keepFresh(signal, async () => {
    const asked = query;
    const page = await get(`/jobs?limit=${PAGE_SIZE}&${asked}`);
    const name = asked.get("name") ?? "";
    const byId = /^\d+$/.test(name) && !asked.has("before") && (await get(`/jobs/${name}`).catch(() => null));
    const found = byId ? [byId, ...page.jobs.filter((/** @type {any} */ job) => job.id !== byId.id)] : page.jobs;
    if (asked !== query) return;
    update(
      results,
      found.length > 0 ? jobTable(found) : asked.size > 0 ? empty("No job matches.") : noJobsYet(),
      paging(asked, page.next),
    );
  });
}

/** @param {URLSearchParams} query @param {number | null} next */
function paging(query, next) {
  const to = (/** @type {string} */ label, /** @type {number | null} */ before) => {
    const other = new URLSearchParams([...query].filter(([name]) => name !== "before"));
    if (before) other.set("before", String(before));
    return link(`#/jobs?${other}`, label);
  };
  return (
    (query.has("before") || !!next) &&
    h("p", "axis", h("span", "", query.has("before") && to("← Newest", null)), !!next && to("Older →", next))
  );
}
