// Keeps a page up to date, and says so plainly when it is not.

import { hasCode } from "./api.js";

const PAUSE = 1000;
/** A refresh that goes through all of a job's members is followed by a pause so many times as long, up to a limit. */
const PAUSE_FACTOR = 5;
const LONGEST_PAUSE = 15_000;

/** What keeps each part of the page from being fresh. @type {Map<unknown, unknown>} */
const troubles = new Map();
/** When all of the page was last known to be fresh. @type {Date | undefined} */
let freshAt;

/** Shows what keeps `part` from being fresh, or with no error that nothing does. @param {unknown} part @param {unknown} [error] */
export function noteTrouble(part, error) {
  if (hasCode(error, "unauthorized")) dispatchEvent(new Event("unauthorized"));
  else if (error) troubles.set(part, error);
  else troubles.delete(part);
  const [first] = troubles.values();
  if (!first) freshAt = new Date();
  const age = freshAt ? ` This page is as it was at ${freshAt.toLocaleTimeString()}.` : "";
  showBanner("trouble", first instanceof Error ? sentence(first.message) + age : "");
  document.body.classList.toggle("stale", !!first);
}

/** For a new page. */
export function forgetTroubles() {
  troubles.clear();
  noteTrouble(null);
  freshAt = undefined;
  showBanner("problem", "");
}

/** @param {"trouble" | "problem"} id @param {string} text */
export function showBanner(id, text) {
  const banner = /** @type {HTMLElement} */ (document.getElementById(id));
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
}

/** The server's messages start in lower case, and have no full stop. @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

/** The refreshes that can be asked for now. @type {Set<() => Promise<void>>} */
const refreshers = new Set();

/** Has every part of the page refresh at once, and waits for that. */
export const refreshNow = () => Promise.all([...refreshers].map((refresh) => refresh()));

/**
 * Refreshes now, and then each second for as long as the page is open and can be seen. One runs at a time.
 * @param {AbortSignal} signal @param {() => Promise<unknown>} refresh
 */
export function keepFresh(signal, refresh, { isCostly = false } = {}) {
  let timer = 0;
  let last = Promise.resolve();
  let isNextAskedFor = false;
  const run = async () => {
    isNextAskedFor = false;
    clearTimeout(timer);
    if (signal.aborted) return;
    const began = performance.now();
    const error = await refresh().then(
      () => null,
      (thrown) => thrown,
    );
    if (signal.aborted) return;
    noteTrouble(run, error);
    const rest = isCostly && !error ? Math.min(LONGEST_PAUSE, PAUSE_FACTOR * (performance.now() - began)) : 0;
    timer = setTimeout(() => document.hidden || ask(), Math.max(PAUSE, rest));
  };
  const ask = () => {
    if (!isNextAskedFor) last = last.then(run);
    isNextAskedFor = true;
    return last;
  };
  refreshers.add(ask);
  signal.addEventListener("abort", () => {
    refreshers.delete(ask);
    if (troubles.has(run)) noteTrouble(run);
  });
  return ask();
}

/**
 * A refresh that does its work only when its key has changed.
 * @param {() => unknown} key @param {() => Promise<unknown>} refresh
 */
export function whenChanged(key, refresh) {
  let done = "";
  return async () => {
    const now = JSON.stringify(key());
    if (now === done) return;
    await refresh();
    done = now;
  };
}

/**
 * A place on a page that shows one thing at a time. Each gets a signal of its own, for when it goes.
 * @param {HTMLElement} parent @param {AbortSignal} pageSignal
 */
export function slot(parent, pageSignal) {
  let shown = "";
  let leaving = new AbortController();
  pageSignal.addEventListener("abort", () => leaving.abort());
  return (/** @type {string} */ key, /** @type {(signal: AbortSignal) => unknown} */ fill) => {
    if (key === shown || pageSignal.aborted) return;
    shown = key;
    leaving.abort();
    leaving = new AbortController();
    parent.replaceChildren();
    return fill(leaving.signal);
  };
}

document.addEventListener("visibilitychange", () => document.hidden || refreshNow());
