// One member of a job: its attempts, its output and its files.

import { download, objectUrl } from "../api.js";
import { button, card, empty, h, link, state, table, update } from "../dom.js";
import { count, duration, isOver, label, moment } from "../format.js";
import { showLog } from "../log.js";

const FILES_LISTED = 300;
/** Formats that cannot carry a script. */
const PICTURE = /\.(jpe?g|png|gif|webp)$/i;

/** What the member waits for or was skipped for, with a link to that. @param {any} member */
export function obstacle({ waits_for, skipped_for }) {
  const need = waits_for ?? skipped_for;
  if (!need) return undefined;
  const name = `job ${need.job}${need.name ? ` (${need.name})` : ""}${need.item ? ` [${need.item}]` : ""}`;
  const linked = link(`#/jobs/${need.job}${need.member === null ? "" : `?member=${need.member}`}`, name);
  return waits_for ? ["waits for ", linked] : [linked, " did not succeed"];
}

/**
 * Gives the function to call with each new view of the member.
 * @param {HTMLElement} parent @param {any} job @param {AbortSignal} pageSignal
 */
export function showMember(parent, job, pageSignal) {
  const attempts = card("");
  const output = h("div", "stack");
  let shown = "";
  let leaving = new AbortController();
  /** @type {{ index: number, number: number } | undefined} */
  let picked;
  pageSignal.addEventListener("abort", () => leaving.abort());
  parent.append(attempts, output);
  return function show(/** @type {any} */ member) {
    if (!member || pageSignal.aborted) return;
    const latest = member.attempts.length + Number(member.state === "running");
    const number = picked && picked.index === member.index ? picked.number : latest;
    const attempt = member.attempts[number - 1];
    const pick = (/** @type {number} */ other) => {
      const choose = () => {
        picked = other === latest ? undefined : { index: member.index, number: other };
        show(member);
      };
      return other === number ? h("b", "", `▸ ${other}`) : button(other, choose, "quiet");
    };
    const rows = member.attempts.map((/** @type {any} */ one) => [
      pick(one.number),
      state(one.outcome),
      one.host,
      moment(one.started),
      one.seconds ? duration(one.seconds) : "",
      one.ending,
    ]);
    if (member.state === "running") {
      rows.push([pick(latest), state("running"), member.host, "", member.seconds ? duration(member.seconds) : "", ""]);
    }
    const waitsOrSkipped = member.waits_for ? "It " : "It was skipped, because ";
    update(
      attempts,
      h("h2", "", job.counts.total > 1 ? `Attempts of ${label(member)}` : "Attempts"),
      attempt?.error && h("p", "error", attempt.error),
      obstacle(member) && h("p", "notice", waitsOrSkipped, obstacle(member), "."),
      rows.length > 0
        ? table(["Attempt", "Outcome", "Host", "Started", "Time", "Ending"], rows)
        : empty(isOver(member) ? "It never ran." : "It has not started yet."),
    );
    const key = `${member.index} ${number} ${!!attempt}`;
    if (key === shown) return;
    leaving.abort();
    shown = key;
    leaving = new AbortController();
    output.replaceChildren(...(number > 0 ? results(job, member.index, number, attempt, leaving.signal) : []));
  };
}

/** @param {any} job @param {number} index @param {number} number @param {any} attempt None while it runs. @param {AbortSignal} signal */
function results(job, index, number, attempt, signal) {
  const channels = ["stdout", "stderr"].filter((channel) => !attempt || attempt[channel].bytes > 0);
  const logs = channels.map((channel) =>
    showLog(`/jobs/${job.id}/members/${index}/${channel}?attempt=${number}`, channel, attempt?.[channel], signal),
  );
  const value = attempt?.value != null && [h("h3", "", "value"), h("pre", "", JSON.stringify(attempt.value, null, 2))];
  /** @type {{ path: string, blob: string }[]} */
  const files = (attempt?.files ?? []).filter((/** @type {{ blob: string | null }} */ file) => file.blob);
  const address = (/** @type {{ blob: string }} */ file) => `/jobs/${job.id}/files/${file.blob}`;
  const pictures = files.filter((file) => PICTURE.test(file.path)).slice(0, FILES_LISTED);
  const listed = files.slice(0, FILES_LISTED).map((file) =>
    h(
      "li",
      "",
      button(file.path, () => download(address(file), file.path), "quiet"),
    ),
  );
  const more =
    files.length > FILES_LISTED &&
    empty(
      `And ${count(files.length - FILES_LISTED)} more. `,
      h("code", "", `anagrammer fetch ${job.id}`),
      " gets them all.",
    );
  return [
    pictures.length > 0 &&
      card(
        job.kind === "video" ? "Shots" : "Pictures",
        h(
          "div",
          "shots",
          pictures.map((file) => thumbnail(address(file), file.path, signal)),
        ),
      ),
    (logs.length > 0 || value || files.length === 0) &&
      card("Output", logs, value, logs.length === 0 && !value && empty("It printed nothing.")),
    files.length > 0 && card("Files", h("ul", "files", listed), more),
  ].filter((part) => part instanceof Node);
}

/** @param {string} address @param {string} path @param {AbortSignal} signal */
function thumbnail(address, path, signal) {
  const name = path.replace(/^thumbnails\/shot-0*(\d+)\.jpg$/, "Shot $1");
  const image = h("img", { alt: name });
  const watcher = new IntersectionObserver(
    async ([{ isIntersecting }]) => {
      if (!isIntersecting) return;
      watcher.disconnect();
      image.src = await objectUrl(address, "image/jpeg");
      signal.addEventListener("abort", () => URL.revokeObjectURL(image.src));
    },
    { rootMargin: "600px" },
  );
  watcher.observe(image);
  return h("figure", "", image, h("figcaption", "faint", name));
}
