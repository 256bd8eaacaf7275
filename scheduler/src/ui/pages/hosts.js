// The hosts with their use, the workers that the server has asked for, and the hosts that have gone.

import { change } from "../actions.js";
import { searchBox, view } from "../address.js";
import { get, send } from "../api.js";
import { h, update } from "../dom.js";
import { count, duration, memory, moment } from "../format.js";
import { keepFresh, sentence } from "../live.js";
import { bar, card, empty, notice, paging, state, table } from "../parts.js";

const PAGE_SIZE = 100;

export const noHosts = () =>
  empty("No host has offered to run jobs. Start a worker, or give the server a cluster or a --capacity.");

/** @param {import("../dom.js").Page} page */
export function hosts({ main, signal }) {
  const content = h("div", "stack");
  main.append(
    h("div", "row", h("h1", "grow", "Hosts"), searchBox("search", "Search by name", signal, ["offset"])),
    content,
  );
  return keepFresh(signal, async () => {
    const { search, offset } = view();
    const page = await get("/hosts", { search, offset });
    const none = search ? empty("No host matches.") : noHosts();
    update(
      content,
      card(
        "",
        page.count > 0 ? hostTable(page.hosts, page.drained) : none,
        paging(Number(offset ?? 0), PAGE_SIZE, page.count),
      ),
      page.providers.length > 0 && card("Slurm and ssh", providers(page.providers)),
      page.drained.length > 0 && card("Drained", drained(page.drained)),
      page.gone.length > 0 && card("Lately gone", gone(page.gone)),
    );
  });
}

/** @param {any} host */
function sortOf({ attributes, ends }) {
  if (attributes["anagrammer.local"]) return "this machine";
  if (attributes["anagrammer.mesos"]) return "Mesos agent";
  const left = ends ? `, ${duration((Date.parse(ends) - Date.now()) / 1000)} left` : "";
  return (attributes["anagrammer.pilot"] ?? "worker") + left;
}

/** @param {string} name @param {boolean} isToDrain */
const setDrained = (name, isToDrain) => send(`/drains/${encodeURIComponent(name)}`, null, isToDrain ? "PUT" : "DELETE");

/** @param {any[]} all @param {string[]} [drainedNames] With these, the hosts get buttons. */
export function hostTable(all, drainedNames) {
  const hasGpus = all.some(({ gpus }) => gpus > 0);
  const rows = all.map((host) => {
    const drainedAs = drainedNames?.find((name) => name === host.host || name === host.id);
    const toggle = () => setDrained(drainedAs ?? host.id, !drainedAs);
    return [
      host.host,
      state(host.away ? "away" : !host.drained ? "open" : host.leases > 0 ? "draining" : "drained"),
      sortOf(host),
      [bar({ running: host.cpus_in_use }, host.cpus), `${count(host.cpus_in_use)} / ${count(host.cpus)}`],
      [bar({ running: host.mem_measured }, host.mem), `${memory(host.mem_measured)} / ${memory(host.mem)}`],
      memory(host.mem_in_use),
      host.gpus > 0 && `${host.gpus_in_use} / ${host.gpus}`,
      drainedNames && change(drainedAs ? "Undo drain" : "Drain", toggle, { className: "quiet" }),
    ];
  });
  const headings = ["Host", "State", "Is", "Cpus", "Memory used", "Asked for", hasGpus ? "GPUs" : "", ""];
  return table(
    headings,
    rows,
    all.map(({ id }) => id),
  );
}

/** @param {any[]} all */
function providers(all) {
  const pilots = all.flatMap((provider) => provider.pilots);
  const rows = pilots.map((pilot) => [pilot.name, state(pilot.state), pilot.reason]);
  return h(
    "div",
    "stack",
    all.map(({ trouble }) => trouble && notice(sentence(trouble))),
    rows.length > 0 ? table(["Worker", "State", "Reason"], rows) : empty("No worker has been asked for."),
  );
}

/** @param {string[]} names */
function drained(names) {
  const rows = names.map((name) => [name, change("Undo", () => setDrained(name, false), { className: "quiet" })]);
  return table(["Name or id", ""], rows, names);
}

/** @param {any[]} all */
function gone(all) {
  const rows = all.map(({ host, pilot, when, lost }) => [host, state(lost ? "lost" : "left"), pilot, moment(when)]);
  return table(["Host", "How", "Was", "When"], rows);
}
