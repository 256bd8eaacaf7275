// Puts values on an axis: numbers by their size, and anything else in order of appearance.

/** Positive numbers get a logarithmic scale if the largest is this many times the smallest. */
const WIDE_RANGE = 100;
const LABEL_LETTERS = 14;

/** @typedef {{ place: (text: string) => number, ticks: { at: number, text: string }[], isLogarithmic: boolean }} Scale */

/**
 * @param {string[]} texts @param {number} from Where the lowest goes, in pixels. @param {number} to
 * @param {number} spacing The least room between two ticks. @returns {Scale}
 */
export function scale(texts, from, to, spacing) {
  const most = Math.max(2, Math.floor(Math.abs(to - from) / spacing));
  const between = (/** @type {number} */ share) => from + (to - from) * (Number.isFinite(share) ? share : 0.5);
  const thinned = (/** @type {string[]} */ all) => all.filter((_, at) => at % Math.ceil(all.length / (most + 1)) === 0);
  const numbers = texts.map((text) => (text.trim() ? Number(text) : Number.NaN));
  if (!numbers.every(Number.isFinite)) {
    const names = [...new Set(texts)];
    const place = (/** @type {string} */ text) => between((names.indexOf(text) + 0.5) / names.length);
    const ticks = thinned(names).map((name) => ({ at: place(name), text: shortened(name) }));
    return { place, ticks, isLogarithmic: false };
  }

  const [least, greatest] = [Math.min(...numbers), Math.max(...numbers)];
  const middle = numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
  // Evenly spread numbers, such as 1 to 1000, are better left as they are.
  const isLogarithmic = least > 0 && greatest / least >= WIDE_RANGE && middle < greatest / 5;
  const stretch = isLogarithmic ? Math.log10 : (/** @type {number} */ number) => number;
  const [low, high] = [stretch(least), stretch(greatest)];
  const place = (/** @type {string} */ text) => between((stretch(Number(text)) - low) / (high - low));
  const round = isLogarithmic
    ? steps(low, high, 1).map((power) => 10 ** power)
    : steps(low, high, step(high - low, most));
  const labels = (round.length > 0 ? round : [least]).map((number) => String(Number(number.toPrecision(12))));
  const ticks = thinned([...new Set(labels)]).map((text) => ({ at: place(text), text: compact(text) }));
  return { place, ticks, isLogarithmic };
}

/** One, two or five times a power of ten, that cuts the range into at most so many parts. @param {number} range @param {number} most */
function step(range, most) {
  const power = 10 ** Math.floor(Math.log10(range / most));
  return [1, 2, 5, 10].map((factor) => factor * power).find((size) => range / size <= most) ?? 0;
}

/** The multiples of `size` from `low` to `high`. @param {number} low @param {number} high @param {number} size */
function steps(low, high, size) {
  const first = Math.ceil(low / size - 1e-9);
  const length = size > 0 ? Math.floor(high / size + 1e-9) - first + 1 : 0;
  return Array.from({ length }, (_, at) => (first + at) * size);
}

/** @param {string} text */
function compact(text) {
  const short = Number(text).toExponential().replace("+", "");
  return text.length > 7 && short.length < text.length ? short : text;
}

/** @param {string} text */
const shortened = (text) => (text.length > LABEL_LETTERS ? `${text.slice(0, LABEL_LETTERS - 1)}…` : text);
