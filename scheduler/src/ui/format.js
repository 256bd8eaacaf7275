// Numbers and times, as people read them.

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @param {number} number */
export const count = (number) => NUMBERS.format(number);

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} mebibytes */
export const memory = (mebibytes) => (mebibytes < 1024 ? `${count(mebibytes)} MiB` : `${count(mebibytes / 1024)} GiB`);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 120) return `${count(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

/** In the reader's own time zone, with the date unless it is today. @param {string | null} time */
export function moment(time) {
  if (!time) return "";
  const at = new Date(time);
  return at.toDateString() === new Date().toDateString() ? at.toLocaleTimeString() : at.toLocaleString();
}

/** @param {{ started: string | null, ended: string | null }} job */
export function took({ started, ended }) {
  return started ? duration(((ended ? Date.parse(ended) : Date.now()) - Date.parse(started)) / 1000) : "";
}

/** @param {string[]} words */
export function commandLine(words) {
  return words.map((word) => (/^[\w./=:{}@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

/** Names a member, as in `a.txt lr=0.1`. @param {any} member */
export function label({ index, item, items, params }) {
  if (item === null) return String(index);
  const named = Object.entries(params ?? {}).map(([name, value]) => `${name}=${value}`);
  return items?.length === 0 ? item : [item, ...named].join(" ");
}

/** @param {{ state: string }} job */
export const isOver = ({ state }) => state !== "queued" && state !== "running";

/** @param {number} size */
export const bytes = (size) =>
  size < 1024 ? `${size} B` : size < 2 ** 20 ? `${count(size / 1024)} KiB` : memory(size / 2 ** 20);

/** @param {number} share From 0 to 1. */
export const percent = (share) => `${Math.round(100 * share)}%`;

/** Lays JSON out without parsing it, which would round its numbers. @param {string} json */
export function indented(json) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return json.replace(/"(?:[^"\\]+|\\.)*(?:"|\\?$)|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (token === "{" || token === "[" || token === ",") return token + newLine();
    if (token === "}" || token === "]") return newLine() + token;
    return token === ":" ? ": " : token.trim();
  });
}
