// The queues with their rules, and how they and the owners have shared the hosts lately.

import { change, changeForm } from "../actions.js";
import { get, parameters, queuePath, send } from "../api.js";
import { h, update } from "../dom.js";
import { count, percent } from "../format.js";
import { keepFresh } from "../live.js";
import { bar, card, empty, link, state, table } from "../parts.js";

const OWNERS_SHOWN = 100;

/** @param {import("../dom.js").Page} page */
export function queues({ main, signal }) {
  return keepFresh(signal, async () => {
    const [all, shares] = await Promise.all([get("/queues"), get("/shares")]);
    update(main, h("h1", "", "Queues"), card("", queueTable(all, true)), card("Owners", owners(shares)));
  });
}

/** @param {number} share */
const shareBar = (share) => [bar({ running: share < 0.005 ? 0 : share }, 1), percent(share)];

/** @param {any[]} all @param {boolean} hasAllActions */
export function queueTable(all, hasAllActions) {
  const rows = all.map(({ name, paused, running, queued, cap, weight, share }) => {
    const set = (/** @type {object} */ rule) => send(queuePath(name), rule, "PATCH");
    const question = `Cancel every job in the queue ${name}?`;
    return [
      link(`#/jobs?${parameters({ queue: name })}`, name),
      state(paused ? "paused" : "open"),
      count(running),
      count(queued),
      cap ?? "none",
      weight,
      shareBar(share),
      h(
        "div",
        "row",
        change(paused ? "Resume" : "Pause", () => set({ paused: !paused }), { className: "quiet" }),
        hasAllActions && [
          change("Cancel all", () => send(`${queuePath(name)}/cancel`), { className: "quiet", question }),
          changeForm("Change", { cap: ["Cap, or 0 for none", "number"], weight: ["Weight", "number"] }, set),
        ],
      ),
    ];
  });
  const headings = ["Queue", "State", "Running", "Queued", "Cap", "Weight", "Recent share", ""];
  return table(
    headings,
    rows,
    all.map(({ name }) => name),
  );
}

/** @param {{ owner: string, queue: string, share: number }[]} shares */
function owners(shares) {
  if (shares.length === 0) return empty("Nobody has run anything lately.");
  const largest = shares.toSorted((a, b) => b.share - a.share).slice(0, OWNERS_SHOWN);
  const rows = largest.map(({ owner, queue, share }) => [
    link(`#/jobs?${parameters({ owner })}`, owner),
    queue,
    shareBar(share),
  ]);
  const more = shares.length > largest.length && empty(`And ${count(shares.length - largest.length)} more.`);
  return [table(["Owner", "Queue", "Recent share"], rows), more];
}
