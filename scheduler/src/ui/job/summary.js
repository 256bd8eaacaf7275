// The top of a job's page: its state, what can be done with it, and what was submitted.

import { button, change, changeForm } from "../actions.js";
import { download, parameters, send } from "../api.js";
import { h } from "../dom.js";
import { commandLine, duration, isOver, label, memory, moment, took } from "../format.js";
import { sentence } from "../live.js";
import { pipelineCard } from "../pages/pipelines.js";
import { card, code, facts, jobLink, jobState, link, memberLink, notice, progress, withCode } from "../parts.js";

/** @param {any} job @param {any} winner The member that has won, if it is a race. */
export function summary(job, winner) {
  return [
    h("div", "row", h("h1", "", job.name), jobState(job), h("span", "faint grow", `job ${job.id}`), actions(job)),
    h("div", "stack", notices(job)),
    card("", definition(job, winner), h("div", "row tools", tools(job))),
    job.pipeline && pipelineCard(job),
  ];
}

/** A repeated request finds the job changed, and does nothing. @param {any} job @param {object} [changes] */
export const retry = (job, changes = {}) => send(`/jobs/${job.id}/retry?${parameters({ ended: job.ended })}`, changes);

/** @param {any} job */
const canBeRetried = (job) => isOver(job) && job.state !== "succeeded";

/** Each has a place of its own, so that no click meant for one can land on another. @param {any} job */
function actions(job) {
  const act = (/** @type {string} */ action) => () => send(`/jobs/${job.id}/${action}`);
  const isPossible = !isOver(job) && !job.stopping;
  return h(
    "div",
    "row",
    change(job.held ? "Release" : "Hold", act(job.held ? "release" : "hold"), { isPossible }),
    change("Cancel", act("cancel"), { isPossible }),
    change("Retry", () => retry(job), { className: "primary", isPossible: canBeRetried(job) }),
  );
}

/** @param {any} job */
function tools(job) {
  const remove = async () => {
    await send(`/jobs/${job.id}`, null, "DELETE");
    location.replace("#/jobs");
  };
  const question = `Remove job ${job.id}, with its output and files?`;
  const again = !job.parent && !job.function;
  return [
    job.kind === "crawl" && link(`#/crawl/${job.id}`, "See its graph"),
    again && h("a", { className: "changes", href: `#/new/from-${job.id}` }, "Edit and run again"),
    job.counts.succeeded > 0 &&
      button("Download its files", () => download(`/jobs/${job.id}/archive`, `job-${job.id}.zip`), "quiet"),
    isOver(job) && !job.parent && change("Remove", remove, { className: "quiet", question }),
    !isOver(job) &&
      changeForm(
        "Change",
        {
          priority: ["Priority", "number"],
          queue: ["Queue", "text"],
          mem: ["Memory", "text"],
          max_running: ["Most at once", "number"],
        },
        (values) => send(`/jobs/${job.id}`, values, "PATCH"),
      ),
    canBeRetried(job) &&
      changeForm("Retry with more", { mem: ["Memory", "text"], timeout: ["Timeout", "text"] }, (values) =>
        retry(job, values),
      ),
  ];
}

/** @param {any} job */
function notices(job) {
  const inPart = job.counts.skipped < job.counts.total ? " in part" : "";
  const waiters = job.counts.running > 0 ? "The other members are" : "It is";
  return [
    job.stopping && notice("It starts nothing more, and ends when its running members have."),
    job.waiting && notice(withCode(`${waiters} ${job.waiting}.`)),
    job.error && h("p", "error", sentence(job.error)),
    job.skipped_for && notice(`It was skipped${inPart}, because `, jobLink(job.skipped_for), " did not succeed."),
    job.set_aside.length > 0 && notice(`These hosts cannot start it: ${job.set_aside.join(", ")}.`),
  ];
}

/** @param {any} job @param {any} winner */
function definition(job, winner) {
  const links = (/** @type {number[]} */ ids = []) => ids.length > 0 && ids.map((other) => [jobLink(other), " "]);
  const grown = job.mem_grown ? ` (grown to ${memory(job.mem_grown)})` : "";
  return facts({
    "Step of": job.parent && jobLink(job.parent),
    Members: progress(job.counts),
    Winner: winner && memberLink(job.id, winner.index, label(winner)),
    Kind: job.kind,
    "Set-up": job.setup && h("pre", "", job.setup),
    Function: code(job.function),
    Script: job.script && h("pre", "", job.script),
    Command: code(job.shell ? job.command.join(" ") : commandLine(job.command)),
    Parameters: code((job.params ?? []).join(", ")),
    ...specFacts(job.spec ?? {}),
    "Delivers to": code(job.out.join(" ")),
    "Runs in": code(job.cwd),
    Needs: `${job.cpus} cpu, ${memory(job.mem)}${grown}${job.gpus ? `, ${job.gpus} gpu` : ""}`,
    "Most at once": job.max_running,
    Timeout: job.timeout && duration(job.timeout),
    Queue: `${job.queue}, priority ${job.priority}`,
    After: links(job.after),
    "After any": links(job.after_any),
    Submitted: `${moment(job.submitted)}, by ${job.owner}`,
    [isOver(job) ? "Took" : "Since its start"]: took(job),
  });
}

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
