// The schedules, and the latest ticks of the one that is chosen.

import { change } from "../actions.js";
import { changed, view } from "../address.js";
import { get, send } from "../api.js";
import { h, update } from "../dom.js";
import { moment } from "../format.js";
import { keepFresh } from "../live.js";
import { card, code, empty, jobLink, link, state, table } from "../parts.js";

/** @param {import("../dom.js").Page} page */
export function schedules({ main, signal }) {
  return keepFresh(signal, async () => {
    /** @type {any[]} */
    const all = await get("/schedules");
    const chosen = all.find(({ id }) => id === view().ticks);
    const ticks = chosen && (await get(`/schedules/${chosen.id}`)).ticks;
    const none = empty(
      "There are none. Give a ",
      link("#/new", "new job"),
      " an ",
      code("at"),
      " or a ",
      code("cron"),
      ".",
    );
    update(
      main,
      h("h1", "", "Schedules"),
      card("", all.length > 0 ? scheduleTable(all) : none),
      chosen && card(`Latest ticks of ${chosen.name}`, ticks.length > 0 ? tickTable(ticks) : empty("It has had none.")),
    );
  });
}

/** @param {any} tick */
const outcome = (tick) => [
  state(tick.state ?? tick.outcome),
  tick.jobs.slice(0, 3).map((/** @type {number} */ id) => [" ", jobLink(id)]),
];

/** @param {any[]} all */
function scheduleTable(all) {
  const rows = all.map(({ id, name, owner, at, cron, timezone, paused, next, ticks }) => {
    const path = `/schedules/${id}`;
    const question = `Remove the schedule ${name}? The jobs that it has submitted stay.`;
    return [
      h("span", "faint", id),
      link(changed({ ticks: id }), name),
      owner,
      cron ? [code(cron), ` ${timezone ?? ""}`] : moment(at),
      paused ? state("paused") : moment(next) || "done",
      ticks[0] && outcome(ticks[0]),
      [
        change(paused ? "Resume" : "Pause", () => send(path, { paused: !paused }, "PATCH"), { className: "quiet" }),
        change("Remove", () => send(path, null, "DELETE"), { className: "quiet", question }),
      ],
    ];
  });
  return table(
    ["Id", "Name", "Owner", "When", "Next", "Last", ""],
    rows,
    all.map(({ id }) => id),
  );
}

/** @param {any[]} ticks */
function tickTable(ticks) {
  return table(
    ["Due", "Outcome", "Reason"],
    ticks.map((tick) => [moment(tick.due), outcome(tick), tick.reason]),
  );
}
