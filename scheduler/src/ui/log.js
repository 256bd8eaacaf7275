// The end of a member's stdout or stderr, kept up to date while it runs.

import { download, stream } from "./api.js";
import { button, h } from "./dom.js";

const SHOWN = 100_000;
const REDRAW_PAUSE = 100;

/**
 * @param {string} path @param {string} channel
 * @param {{ bytes: number, dropped: number } | undefined} size None while the member runs. @param {AbortSignal} signal
 */
export function showLog(path, channel, size, signal) {
  const offset = size ? Math.max(0, size.bytes - size.dropped - SHOWN) : 0;
  const screen = h("pre", { tabIndex: 0, ariaLabel: channel });
  const note = h("span");
  let text = "";
  let isCut = offset > 0;
  let timer = 0;
  const redraw = () => {
    const isAtEnd = screen.scrollTop + screen.clientHeight >= screen.scrollHeight - 8;
    // biome-ignore lint/suspicious/noControlCharactersInRegex: terminal colours start with one.
    screen.textContent = text.replace(/\x1b\[[\d;]*m/g, "");
    note.textContent = [!size && "live", isCut && "only the end"]
      .filter(Boolean)
      .map((part) => ` · ${part}`)
      .join("");
    if (isAtEnd) screen.scrollTop = screen.scrollHeight;
    timer = 0;
  };
  const take = (/** @type {string} */ more) => {
    isCut ||= text.length + more.length > SHOWN;
    text = (text + more).slice(-SHOWN);
    if (!timer) timer = setTimeout(redraw, REDRAW_PAUSE);
  };
  const read = () =>
    stream(`${path}&offset=${offset}&follow=${!size}`, signal, take).catch(() => {
      text = "";
      setTimeout(() => signal.aborted || read(), 2000);
    });
  redraw();
  read();
  const save = button("Download", () => download(path, `${channel}.txt`), "quiet");
  return [h("h3", "", channel, note, " ", save), screen];
}
