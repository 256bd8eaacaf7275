// The jobs that come before and after a job, as a graph with each one's progress. The server lays it out.

import { get, SLOW } from "../api.js";
import { h, svg, update } from "../dom.js";
import { keepFresh } from "../live.js";
import { card, empty, jobState, progress } from "../parts.js";

/** A step's box, in pixels. */
const WIDTH = 184;
const HEIGHT = 72;

/** @param {HTMLElement} parent @param {number} id @param {AbortSignal} signal */
export function workflow(parent, id, signal) {
  /** Where each job is drawn. It stays while the jobs are the same. @type {Map<number, { x: number, y: number }>} */
  let places = new Map();
  return keepFresh(signal, async () => {
    /** @type {{ steps: { job: any, place: number[] }[], cut: boolean }} */
    const { steps, cut } = await get(`/jobs/${id}/graph`, {}, SLOW);
    if (steps.length < 2) return update(parent);
    const isNew = steps.length !== places.size || steps.some(({ job }) => !places.has(job.id));
    if (isNew) {
      const top = Math.min(...steps.map(({ place }) => place[1]));
      places = new Map(steps.map(({ job, place: [x, y] }) => [job.id, { x: x * WIDTH, y: (y - top) * HEIGHT }]));
    }
    const jobs = steps.map(({ job }) => job);
    const more = cut && empty("More jobs are joined to these. Open one at the edge to see them.");
    update(parent, card("Workflow", h("div", "scroll flow", drawing(jobs, places, id)), more));
    const own = places.get(id);
    if (isNew && own) parent.querySelector(".flow")?.scrollTo(own.x - WIDTH / 2, own.y - HEIGHT);
  });
}

/** @param {any[]} jobs @param {Map<number, { x: number, y: number }>} places @param {number} chosen */
function drawing(jobs, places, chosen) {
  const width = Math.max(...[...places.values()].map(({ x }) => x)) + WIDTH;
  const height = Math.max(...[...places.values()].map(({ y }) => y)) + HEIGHT;
  const edges = jobs.flatMap((job) =>
    [...job.after, ...(job.after_any ?? [])].map((earlier) => edge(places.get(earlier), places.get(job.id))),
  );
  const boxes = jobs.map((job) => {
    const { x = 0, y = 0 } = places.get(job.id) ?? {};
    const style = { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
    const ariaCurrent = job.id === chosen ? "true" : null;
    const title = h("span", "title", h("b", "", job.name), jobState(job));
    const href = `#/jobs/${job.id}`;
    return h(
      "a",
      { className: "step", href, title: job.name, style, ariaCurrent },
      title,
      h("small", "", progress(job.counts)),
    );
  });
  const style = { width: `${width}px`, height: `${height}px` };
  return h("div", { style }, svg("svg", { width, height, "aria-hidden": "true" }, edges), boxes);
}

/** @param {{ x: number, y: number } | undefined} from @param {{ x: number, y: number } | undefined} to */
function edge(from, to) {
  if (!from || !to) return null;
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  const bend = Math.max(x1, x2 - 0.4 * WIDTH);
  const middle = (bend + x2) / 2;
  return svg("path", { d: `M${x1},${y1} H${bend} C${middle},${y1} ${middle},${y2} ${x2},${y2} m-7,-4 l7,4 l-7,4` });
}
