import { get, send } from "../api.js";
import { button, card, empty, figure, h, keepFresh, link, state, update } from "../dom.js";
import { count, isOver } from "../format.js";

/** @param {import("../dom.js").Page} page */
export function pipelines({ main, signal }) {
  const refresh = keepFresh(signal, async () => {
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
    update(
      main,
      h("h1", "", "Pipelines"),
      running.length > 0 ? running.map((job) => pipelineCard(job, () => refresh())) : none,
    );
  });
}

/** @param {any} job @param {() => unknown} refresh */
export function pipelineCard(job, refresh) {
  const { copies, documents, documents_per_second, queue_depth, skipped, dead_letters, trouble } = job.pipeline;
  const scale = (/** @type {string} */ label, /** @type {number} */ wanted) =>
    Object.assign(
      button(label, () => send(`/jobs/${job.id}/scale`, { copies: wanted }).then(refresh)),
      { disabled: wanted < 1 },
    );
  return h(
    "section",
    "card stack",
    h(
      "div",
      "row",
      h("b", "", link(`#/jobs/${job.id}`, job.name)),
      state(job.state),
      !isOver(job) && [
        h("span", "faint grow", `${job.counts.running} of ${copies} ${copies === 1 ? "copy" : "copies"} at work`),
        scale("Fewer", copies - 1),
        scale("More", copies + 1),
      ],
    ),
    trouble && h("p", "notice", trouble),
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
