// What one attempt has given: its logs, its value, its pictures and its files.

import { button } from "../actions.js";
import { searchBox } from "../address.js";
import { download, fetchBlob } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, indented } from "../format.js";
import { keepFresh, whenChanged } from "../live.js";
import { showLog } from "../log.js";
import { card, empty } from "../parts.js";
import { gallery } from "./pictures.js";

const FILES_LISTED = 300;
const VALUE_BYTES_SHOWN = 1 << 20;

/**
 * @param {HTMLElement} parent @param {any} job @param {number} index @param {number} number
 * @param {any} attempt None while it runs. @param {AbortSignal} signal
 */
export function showOutput(parent, job, index, number, attempt, signal) {
  const member = `/jobs/${job.id}/members/${index}`;
  const channels = ["stdout", "stderr"].filter((channel) => !attempt || attempt[channel].bytes > 0);
  const parts = channels.map((channel) => showLog(member, channel, number, !attempt, signal));
  if (attempt?.value_bytes) parts.push(showValue(`${member}/value?attempt=${number}`, attempt.value_bytes, signal));
  /** @type {{ path: string, address: string }[]} */
  const files = (attempt?.files ?? [])
    .filter((/** @type {any} */ file) => file.blob)
    .map((/** @type {any} */ { path, blob }) => ({ path, address: `/jobs/${job.id}/files/${blob}` }));

  const isLost = attempt?.outcome === "lost";
  const title = h(
    "div",
    "row",
    h("h2", "grow", "Output"),
    channels.length > 0 && searchBox("find", "Search the log", signal, channels),
  );
  const output = [
    title,
    parts.map(({ element }) => element),
    isLost && empty(`This attempt was lost, and so was any output${parts.length > 0 ? " after this" : ""}.`),
    !isLost && parts.length === 0 && empty("It printed nothing."),
  ];
  const cards = [
    gallery(files, job.kind === "video", signal),
    (parts.length > 0 || files.length === 0) && card("", output),
    files.length > 0 && fileList(files),
  ];
  parent.append(...cards.filter((part) => part instanceof Node));
  return Promise.all(parts.map(({ loaded }) => loaded));
}

/** @param {string} path @param {number} size @param {AbortSignal} signal */
function showValue(path, size, signal) {
  const text = h("pre", { tabIndex: 0, role: "group", ariaLabel: "value" });
  const load = async () => {
    text.textContent = indented(await (await fetchBlob(`${path}&end=${VALUE_BYTES_SHOWN}`)).text());
  };
  const note = h("span", "faint grow", bytes(size), size > VALUE_BYTES_SHOWN && " · only the start");
  const save = button("Download", () => download(path, "value.json"), "quiet");
  const element = h("div", "log", h("div", "row", h("h3", "", "value"), note, save), text);
  return {
    element,
    loaded: keepFresh(
      signal,
      whenChanged(() => path, load),
    ),
  };
}

/** @param {{ path: string, address: string }[]} files */
function fileList(files) {
  const item = (/** @type {{ path: string, address: string }} */ { path, address }) =>
    h(
      "li",
      "",
      button(path, () => download(address, path), "quiet"),
    );
  const more = files.length - FILES_LISTED;
  const rest = more > 0 && empty(`And ${count(more)} more. "Download its files" has them all.`);
  return card("Files", h("ul", "files", files.slice(0, FILES_LISTED).map(item)), rest);
}
