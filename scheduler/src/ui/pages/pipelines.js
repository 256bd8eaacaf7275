import { change } from "../actions.js";
import { get, send } from "../api.js";
import { h, update } from "../dom.js";
import { count, isOver } from "../format.js";
import { keepFresh, sentence } from "../live.js";
import { card, empty, figure, jobState, link, notice, withCode } from "../parts.js";

/** @param {import("../dom.js").Page} page */
export function pipelines({ main, signal }) {
  return keepFresh(signal, async () => {
    /** @type {any[]} */
    const running = await get("/pipelines");
    const none = card(
      "",
      empty(
        "No pipeline runs. Start some with ",
        h("code", "", "anagrammer pipeline config.yml --submit"),
        ", or ",
        link("#/new/pipeline", "write one here"),
        ".",
      ),
    );
    update(main, h("h1", "", "Pipelines"), running.length > 0 ? running.map((job) => pipelineCard(job, true)) : none);
  });
}

/** @param {any} job */
export function pipelineCard(job, saysWhyItWaits = false) {
  const copies = job.pipeline.copies || job.counts.queued;
  const { documents, documents_per_second, queue_depth, skipped, dead_letters, trouble } = job.pipeline;
  const scale = (/** @type {string} */ label, /** @type {number} */ wanted) =>
    change(label, () => send(`/jobs/${job.id}/scale`, { copies: wanted }), { isPossible: wanted > 0 });
  return h(
    "section",
    { className: "card stack", data: { key: job.id } },
    h(
      "div",
      "row",
      h("b", "", link(`#/jobs/${job.id}`, job.name)),
      jobState(job),
      !isOver(job) && [
        h("span", "faint grow", `${job.counts.running} of ${copies} ${copies === 1 ? "copy" : "copies"} at work`),
        scale("Fewer", copies - 1),
        scale("More", copies + 1),
      ],
    ),
    saysWhyItWaits && job.waiting && notice(withCode(`It is ${job.waiting}.`)),
    trouble && notice(sentence(trouble)),
    h(
      "div",
      "figures",
      figure("Documents a second", count(documents_per_second)),
      figure("Documents", count(documents)),
      figure("Queue depth", queue_depth === null ? "–" : count(queue_depth)),
      figure("Skipped", count(skipped)),
      figure("Dead letters", count(dead_letters)),
    ),
  );
}
