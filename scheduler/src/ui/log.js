// One attempt's stdout or stderr, as a terminal shows it. It is kept up to date while the attempt runs.

import { button } from "./actions.js";
import { changed, view } from "./address.js";
import { download, get, SLOW } from "./api.js";
import { h, update } from "./dom.js";
import { bytes } from "./format.js";
import { keepFresh } from "./live.js";
import { link } from "./parts.js";

/** Xterm's first sixteen colours, made light enough for our dark screen. */
// biome-ignore format: two rows of eight.
const COLORS = [
  "#8b949e", "#ff7b72", "#56d364", "#e3b341", "#79a8ff", "#d2a8ff", "#56d4dd", "#d0d7de",
  "#9ea7b3", "#ffa198", "#7ee787", "#f2cc60", "#a5c8ff", "#e2c5ff", "#b3f0ff", "#ffffff",
];
const SCREEN = "#0d1117";
const INK = "#e6edf3";

/** @param {string | undefined} color A number in xterm's palette, or one that CSS knows already. */
function cssColor(color) {
  const number = Number(color);
  if (!color || Number.isNaN(number)) return color;
  if (number < 16) return COLORS[number];
  if (number >= 232) return `rgb(${`${8 + 10 * (number - 232)} `.repeat(3)})`;
  const levels = [36, 6, 1].map((unit) => Math.floor((number - 16) / unit) % 6);
  return `rgb(${levels.map((level) => level && 55 + 40 * level).join(" ")})`;
}

/** @param {{ text: string, color?: string, background?: string, styles?: string[] }} run */
function styled({ text, color, background, styles = [] }) {
  if (!color && !background && styles.length === 0) return text;
  // Our palette is all light, so text on one of its colours is dark.
  const ink = Number(background) < 16 ? SCREEN : cssColor(color);
  const style = styles.includes("inverse")
    ? { color: cssColor(background) ?? SCREEN, background: cssColor(color) ?? INK }
    : { color: ink, background: cssColor(background) };
  return h("span", { className: styles.join(" "), style }, text);
}

/** @param {Node} element */
function hasSelection(element) {
  const selection = getSelection();
  return !!selection && !selection.isCollapsed && selection.containsNode(element, true);
}

/**
 * The view's `find` keeps only the lines that have it, and `stdout` or `stderr` is where an earlier page ends.
 * @param {string} member Its path. @param {string} channel @param {number} attempt @param {boolean} isLive @param {AbortSignal} signal
 */
export function showLog(member, channel, attempt, isLive, signal) {
  const path = `${member}/${channel}`;
  const screen = h("pre", { className: "terminal", tabIndex: 0, role: "group", ariaLabel: channel });
  const notes = h("span", "faint grow");
  const paging = h("span", "row");
  /** What is on the screen. @type {{ query: string, bytes?: number, dropped: number, start: number }} */
  let shown = { query: "", dropped: 0, start: 0 };

  const describe = (/** @type {boolean} */ isPaused) => {
    const { find, [channel]: before } = view();
    const follows = isLive && !before;
    const part = find ? "the lines that match" : before ? "an earlier part" : shown.start > 0 && "only the end";
    const dropped = shown.dropped > 0 && `${bytes(shown.dropped)} from the middle were not kept`;
    const words = [bytes(shown.bytes ?? 0), part, dropped, follows && isPaused && "paused while text is selected"];
    update(notes, words.filter(Boolean).join(" · "), follows && !isPaused && h("span", "live", " · live"));
    update(
      paging,
      shown.start > 0 && link(changed({ [channel]: shown.start }), "Earlier"),
      before && link(changed({ [channel]: null }), "Latest"),
    );
  };
  const refresh = async () => {
    const { find: search, [channel]: before } = view();
    const query = JSON.stringify([search, before]);
    const isSame = query === shown.query;
    if (isSame && (!isLive || before)) return;
    const known = isSame ? shown.bytes : null;
    const page = await get(`${path}/screen`, { attempt, search, before, known }, SLOW);
    const isPaused = isSame && hasSelection(screen);
    if (page.runs && !isPaused) {
      const isAtEnd = screen.scrollTop + screen.clientHeight >= screen.scrollHeight - 8;
      screen.replaceChildren(...page.runs.map(styled));
      screen.dataset.empty = search ? "No line matches." : "Nothing so far.";
      if (isAtEnd || !isSame) screen.scrollTop = screen.scrollHeight;
      shown = { ...page, query };
    }
    describe(isPaused);
  };
  const save = button("Download", () => download(`${path}?attempt=${attempt}`, `${channel}.txt`), "quiet");
  const element = h("div", "log", h("div", "row", h("h3", "", channel), notes, paging, save), screen);
  return { element, loaded: keepFresh(signal, refresh) };
}
