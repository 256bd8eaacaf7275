// A job's failed members, grouped by cause, each group with the end of a stderr.

import { get, SLOW } from "../api.js";
import { h, update } from "../dom.js";
import { count, counted } from "../format.js";
import { keepFresh, whenChanged } from "../live.js";
import { card, empty, link, memberLink } from "../parts.js";

/** @param {import("./page.js").Tab} tab */
export function failures({ parent, signal, current }) {
  const load = async () => {
    const { id, counts } = current();
    const { groups, group_count, members } = await get(`/jobs/${id}/failures`, {}, SLOW);
    update(
      parent,
      groups.map((/** @type {any} */ group) => groupCard(id, group)),
      groups.length === 0 && card("", empty("No member has failed.")),
      group_count > groups.length && empty(`And ${counted(group_count - groups.length, "rarer cause")}.`),
      members < counts.failed && empty(`These are the first ${count(members)} of ${count(counts.failed)} failures.`),
      groups.length > 0 && h("p", "", link(`#/jobs/${id}?state=failed`, "List all that have failed")),
    );
  };
  update(parent, card("", empty("Looking…")));
  return keepFresh(
    signal,
    whenChanged(() => [current().counts.failed, current().ended], load),
    { isCostly: true },
  );
}

/** @param {number} job @param {{ ending: string, stderr: string, count: number, members: [number, string | null][] }} group */
function groupCard(job, { ending, stderr, count: size, members }) {
  const links = members.map(([index, name], at) => [at > 0 && ", ", memberLink(job, index, name ?? index)]);
  return card(
    `${counted(size, "member")}: ${ending}`,
    stderr ? h("pre", "terminal", stderr) : h("p", "faint", "There is nothing on stderr."),
    h("p", "last", links, size > members.length && `, and ${count(size - members.length)} more`),
  );
}
