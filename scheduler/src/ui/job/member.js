// One member of a job: why it waits, its attempts, and what its failure has held up.

import { change } from "../actions.js";
import { changed, view } from "../address.js";
import { get, SLOW } from "../api.js";
import { h, update } from "../dom.js";
import { counted, duration, isOver, label, memory, moment } from "../format.js";
import { keepFresh, refreshNow, sentence, slot } from "../live.js";
import { card, empty, link, memberLink, notice, state, table } from "../parts.js";
import { showOutput } from "./output.js";
import { retry } from "./summary.js";

/** What the member waits for or was skipped for, with a link to that. @param {any} member */
export function obstacle({ waits_for, skipped_for }) {
  const need = waits_for ?? skipped_for;
  if (!need) return undefined;
  const name = `job ${need.job}${need.name ? ` (${need.name})` : ""}${need.item ? ` [${need.item}]` : ""}`;
  const linked = need.member === null ? link(`#/jobs/${need.job}`, name) : memberLink(need.job, need.member, name);
  return waits_for ? ["waits for ", linked] : [linked, " did not succeed"];
}

/** The view's `member` and `attempt` choose. By default it is the job's `shownFirst`, and its latest. @param {import("./page.js").Tab} tab */
export async function showMember({ parent, signal, current }) {
  const attempts = card("");
  const output = h("div", "stack");
  const showAttempt = slot(output, signal);
  parent.append(attempts, output);
  /** @type {string | undefined} */
  let lastChoice;
  let lastState = current().state;

  await keepFresh(signal, async () => {
    const { member: choice, attempt } = view();
    const from = choice ?? current().shownFirst;
    const { job, members } = await get(`/jobs/${current().id}/members`, { from, limit: 1, values: false });
    if (job.state !== current().state && job.state !== lastState) refreshNow();
    lastState = job.state;
    const [member] = members;
    if (!member) return update(attempts, empty(choice ? "There is no such member." : "It has no members yet."));
    const heldUp = member.state === "failed" ? await get(`/jobs/${job.id}/members/${from}/held-up`, {}, SLOW) : [];
    const latest = member.attempts.length + Number(member.state === "running");
    const number = Math.min(Number(attempt) || latest, latest);
    const over = member.attempts[number - 1];

    update(
      attempts,
      heading(job, member),
      h("div", "stack", notices(member, over, heldUp), attemptTable(member, number)),
    );
    const key = `${member.index} ${number} ${!!over}`;
    await showAttempt(key, (signal) => number > 0 && showOutput(output, job, member.index, number, over, signal));
    if (choice && choice !== lastChoice && history.state?.scrollY === undefined) {
      parent.scrollIntoView();
      parent.focus({ preventScroll: true });
    }
    lastChoice = choice;
  });
}

/** @param {any} job @param {any} member */
function heading(job, member) {
  const isOneOfMany = job.counts.total > 1;
  const canBeRetried = isOneOfMany && isOver(job) && ["failed", "cancelled"].includes(member.state);
  return h(
    "div",
    "row",
    h("h2", "grow", isOneOfMany ? `Attempts of ${label(member)}` : "Attempts"),
    canBeRetried && change("Retry this one", () => retry(job, { items: [label(member)] }), { className: "quiet" }),
  );
}

/** @param {any} member @param {any} attempt @param {any[]} heldUp */
function notices(member, attempt, heldUp) {
  const held = heldUp.map(({ job, name, count, first }, at) => [
    at > 0 && ", ",
    link(`#/jobs/${job}?state=skipped&member=${first}`, `${counted(count, "member")} of ${name}`),
  ]);
  return [
    attempt?.error && h("p", "error", sentence(attempt.error)),
    obstacle(member) && notice(member.waits_for ? "It " : "It was skipped, because ", obstacle(member), "."),
    held.length > 0 && notice("Its failure has held up ", held, "."),
  ];
}

/** @param {any} member @param {number} chosen */
function attemptTable(member, chosen) {
  const running = {
    number: member.attempts.length + 1,
    outcome: "running",
    host: member.host,
    seconds: member.seconds,
    started: member.seconds && new Date(Date.now() - 1000 * member.seconds).toISOString(),
  };
  const all = member.state === "running" ? [...member.attempts, running] : member.attempts;
  const rows = all.map((/** @type {any} */ one) => {
    const href = changed({ attempt: one === all.at(-1) ? null : one.number, stdout: null, stderr: null });
    return [
      h("a", { href, ariaCurrent: one.number === chosen ? "true" : null }, `Attempt ${one.number}`),
      state(one.outcome),
      one.host,
      moment(one.started),
      one.seconds ? duration(one.seconds) : "",
      one.peak_mib ? memory(one.peak_mib) : "",
      one.ending,
    ];
  });
  if (rows.length > 0) return table(["", "Outcome", "Host", "Started", "Time", "Memory", "Ending"], rows);
  const why = member.state === "cancelled" ? "It was cancelled before it ran." : "It has not started yet.";
  return !obstacle(member) && empty(why);
}
