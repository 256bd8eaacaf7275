import { get, send } from "../api.js";
import { button, card, empty, facts, h, keepFresh, link, progress, state, table, update } from "../dom.js";
import { commandLine, duration, isOver, label, memory, moment, took } from "../format.js";
import { jobLink, jobTable } from "./jobs.js";
import { obstacle, showMember } from "./member.js";
import { pipelineCard } from "./pipelines.js";

const MEMBERS_PER_PAGE = 20;
const STEPS_SHOWN = 50;

/** @param {import("../dom.js").Page} page */
export async function job({ main, signal, query, id: reference }) {
  const first = await get(`/jobs/${reference}`);
  const { id } = first;
  const view = { index: Number(query.get("member") ?? first.winner ?? 0), from: 0, onlyFailed: false };
  const summary = h("div", "stack");
  const members = h("div", "stack");
  const chosen = h("div", "stack");
  const member = showMember(chosen, first, signal);
  document.title = `${first.name} · Anagrammer`;
  main.append(summary, members, chosen);
  const refresh = keepFresh(signal, async () => {
    const listed = `/jobs/${id}/members?limit=${MEMBERS_PER_PAGE}&from=${view.from}${view.onlyFailed ? "&state=failed" : ""}`;
    const [page, one, steps] = await Promise.all([
      get(listed),
      get(`/jobs/${id}/members?limit=1&from=${view.index}`),
      get(`/jobs?parent=${id}&limit=${STEPS_SHOWN}`),
    ]);
    const change = (/** @type {object} */ changes) => () => Object.assign(view, changes) && refresh();
    update(
      summary,
      describe(page.job, () => refresh()),
      steps.jobs.length > 0 && stepCard(id, steps),
    );
    update(members, page.job.counts.total > 1 && memberCard(page, view, change));
    member(one.members[0]);
  });
}

/** @param {string} text */
const code = (text) => text && h("code", "", text);

/** The fields of a kind's spec that are not empty, under readable names. @param {object} spec */
function specFacts(spec) {
  /** @type {Record<string, import("../dom.js").Child>} */
  const named = {};
  for (const [field, value] of Object.entries(spec)) {
    if (!value || (typeof value === "object" && Object.keys(value).length === 0)) continue;
    const name = field[0].toUpperCase() + field.slice(1).replaceAll("_", " ");
    named[name] = code(typeof value === "string" ? value : JSON.stringify(value));
  }
  return named;
}

/** @param {any} job @param {() => unknown} refresh */
function describe(job, refresh) {
  const act = (/** @type {string} */ action) => () => send(`/jobs/${job.id}/${action}`).then(refresh);
  const inPart = job.counts.skipped < job.counts.total ? " in part" : "";
  const links = (/** @type {number[]} */ ids = []) => ids.length > 0 && ids.map((other) => [jobLink(other), " "]);
  return [
    h(
      "div",
      "row",
      h("h1", "", job.name),
      state(job.state),
      h("span", "faint grow", `job ${job.id}`),
      job.kind === "crawl" && link(`#/crawl/${job.id}`, "See its graph"),
      !isOver(job) && button("Cancel", act("cancel")),
      isOver(job) && job.state !== "succeeded" && button("Retry", act("retry"), "primary"),
    ),
    h(
      "div",
      "stack",
      job.waiting && h("p", "notice", `${job.counts.running > 0 ? "The other members are" : "It is"} ${job.waiting}.`),
      job.error && h("p", "error", job.error),
      job.skipped_for &&
        h("p", "notice", `It was skipped${inPart}, because `, jobLink(job.skipped_for), " did not succeed."),
      job.set_aside.length > 0 && h("p", "notice", `These hosts cannot start it: ${job.set_aside.join(", ")}.`),
      card(
        "",
        facts({
          "Step of": job.parent && jobLink(job.parent),
          Members: progress(job.counts),
          Winner: job.winner !== null && `member ${job.winner}`,
          Kind: job.kind,
          "Set-up": job.setup && h("pre", "", job.setup),
          Function: job.function && code(job.function),
          Script: job.script && h("pre", "", job.script),
          Command: code(commandLine(job.command)),
          Parameters: code((job.params ?? []).join(", ")),
          ...specFacts(job.spec ?? {}),
          "Delivers to": code(job.out.join(" ")),
          "Runs in": code(job.cwd),
          Needs: `${job.cpus} cpu, ${memory(job.mem)}${job.gpus ? `, ${job.gpus} gpu` : ""}`,
          Timeout: job.timeout && duration(job.timeout),
          Queue: `${job.queue}, priority ${job.priority}`,
          After: links(job.after),
          "After any": links(job.after_any),
          Submitted: moment(job.submitted),
          [isOver(job) ? "Took" : "Running for"]: took(job),
        }),
      ),
      job.pipeline && pipelineCard(job, refresh),
    ),
  ];
}

/** Lists the newest steps, in the order in which they began. @param {number} parent @param {any} page */
function stepCard(parent, { jobs, next }) {
  const older = next !== null && h("p", "", link(`#/jobs?parent=${parent}&before=${next}`, "Older steps"));
  return card("Steps", older, jobTable(jobs.toReversed(), false));
}

/** @param {any} page @param {{ index: number, from: number, onlyFailed: boolean }} view @param {(changes: object) => () => unknown} change */
function memberCard({ job, members, next }, view, change) {
  const rows = members.map((/** @type {any} */ member) => {
    const last = member.attempts.at(-1);
    const name = label(member);
    const seconds = member.seconds ?? last?.seconds;
    return [
      button(member.index === view.index ? h("b", "", `▸ ${name}`) : name, change({ index: member.index }), "quiet"),
      state(member.state),
      member.host ?? last?.host,
      member.attempts.length || "",
      seconds ? duration(seconds) : "",
      obstacle(member) || last?.ending,
    ];
  });
  return card(
    "",
    h(
      "div",
      "row",
      h("h2", "grow", "Members"),
      (job.counts.failed > 0 || view.onlyFailed) &&
        button(
          view.onlyFailed ? "Show all" : "Show only failed",
          change({ onlyFailed: !view.onlyFailed, from: 0 }),
          "quiet",
        ),
      view.from > 0 && button("← First", change({ from: 0 }), "quiet"),
      next !== null && button("Next →", change({ from: next }), "quiet"),
    ),
    rows.length > 0 ? table(["Member", "State", "Host", "Attempts", "Time", "Ending"], rows) : empty("There are none."),
  );
}
