// The pictures among an attempt's files. A video's are its shots, with their times and subtitles.

import { fetchBlob } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { keepFresh, whenChanged } from "../live.js";
import { card, empty } from "../parts.js";

/** Formats that cannot carry a script. */
const PICTURE = /\.(jpe?g|png|gif|webp)$/i;
const MOST_SHOWN = 5000;

/** @typedef {{ address?: string, caption: string, note?: string }} Picture */

/** @param {{ path: string, address: string }[]} files @param {boolean} isVideo @param {AbortSignal} signal */
export function gallery(files, isVideo, signal) {
  const addresses = new Map(files.map(({ path, address }) => [path, address]));
  const shotList = isVideo && addresses.get("shots.jsonl");
  const plain = files.filter(({ path }) => PICTURE.test(path)).map(({ path, address }) => ({ address, caption: path }));
  if (!shotList && plain.length === 0) return false;

  const own = card(shotList ? "Shots" : "Pictures");
  const load = async () => {
    const pictures = shotList ? await readShots(shotList, addresses) : plain;
    const figures = pictures.slice(0, MOST_SHOWN).map((picture) => figure(picture, signal));
    own.append(h("div", "shots", figures));
    if (pictures.length > MOST_SHOWN) own.append(empty(`And ${count(pictures.length - MOST_SHOWN)} more.`));
  };
  keepFresh(
    signal,
    whenChanged(() => shotList, load),
  );
  return own;
}

/** @param {string} list @param {Map<string, string>} addresses @returns {Promise<Picture[]>} */
async function readShots(list, addresses) {
  const lines = (await (await fetchBlob(list)).text()).split("\n").filter(Boolean);
  return lines.map((line) => {
    const { shot, start, end, subtitles, thumbnail } = JSON.parse(line);
    return { address: addresses.get(thumbnail), caption: `${shot}: ${clock(start)} to ${clock(end)}`, note: subtitles };
  });
}

/** @param {number} seconds */
function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

/** The picture is fetched when it comes near the window. @param {Picture} picture @param {AbortSignal} signal */
function figure({ address, caption, note }, signal) {
  const image = h("img", { alt: "" });
  const watcher = new IntersectionObserver(
    async (entries) => {
      if (!address || !entries.some(({ isIntersecting }) => isIntersecting)) return;
      const blob = await fetchBlob(address, "image/jpeg").catch(() => null);
      image.alt = blob ? "" : "It could not be fetched.";
      if (!blob) return;
      watcher.disconnect();
      image.src = URL.createObjectURL(blob);
      signal.addEventListener("abort", () => URL.revokeObjectURL(image.src));
    },
    { rootMargin: "600px" },
  );
  watcher.observe(image);
  return h("figure", "", image, h("figcaption", "", h("small", "", caption), note && h("div", "", note)));
}
