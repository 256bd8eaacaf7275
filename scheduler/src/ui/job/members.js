// A job's members, by state or by item, and the one that is chosen.

import { changed, searchBox, stateChooser, view } from "../address.js";
import { get, SLOW } from "../api.js";
import { h, update } from "../dom.js";
import { duration, label, memory } from "../format.js";
import { keepFresh } from "../live.js";
import { card, empty, link, state, table } from "../parts.js";
import { obstacle, showMember } from "./member.js";

const MEMBERS_PER_PAGE = 20;

/** The view's `state` or `item` filters them, `from` is the first index, and `member` the chosen one. @param {import("./page.js").Tab} tab */
export async function members(tab) {
  const { parent, signal, current } = tab;
  const list = h("div");
  const filters = [
    searchBox("item", "Find an item, or NAME=VALUE", signal, ["from", "state"]),
    stateChooser(signal, ["from", "item"]),
  ];
  const listCard = card("", h("div", "row", filters), list);
  const chosen = h("div", { className: "stack", tabIndex: -1 });
  parent.append(listCard, chosen);

  const refreshList = async () => {
    const { id, counts, shownFirst } = current();
    listCard.hidden = counts.total === 1;
    if (listCard.hidden) return;
    const { from, state, item, member = shownFirst } = view();
    const page = await get(`/jobs/${id}/members`, { from, state, item, limit: MEMBERS_PER_PAGE, values: false }, SLOW);
    update(list, memberTable(page.members, Number(member)), paging(from, page.next));
  };
  await Promise.all([keepFresh(signal, refreshList, { isCostly: true }), showMember({ ...tab, parent: chosen })]);
}

/** @param {any[]} all @param {number} chosen */
function memberTable(all, chosen) {
  const rows = all.map((member) => {
    const last = member.attempts.at(-1);
    const seconds = member.seconds ?? last?.seconds;
    const href = changed({ member: member.index, attempt: null, stdout: null, stderr: null });
    return [
      h("a", { href, ariaCurrent: member.index === chosen ? "true" : null }, label(member)),
      state(member.state),
      member.host ?? last?.host,
      member.attempts.length || "",
      seconds ? duration(seconds) : "",
      last?.peak_mib ? memory(last.peak_mib) : "",
      obstacle(member) || last?.ending,
    ];
  });
  const headings = ["Member", "State", "Host", "Attempts", "Time", "Memory", "Ending"];
  const keys = all.map(({ index }) => index);
  return rows.length > 0 ? table(headings, rows, keys) : empty("There are none.");
}

/** @param {string | undefined} from @param {number | null} next */
function paging(from, next) {
  const first = h("span", "", from && link(changed({ from: null }), "← First"));
  return (!!from || next !== null) && h("p", "axis", first, next !== null && link(changed({ from: next }), "Next →"));
}
