// Shows the page that the address names.

import { path } from "./address.js";
import { ApiError, get, hasCode, logIn } from "./api.js";
import { job } from "./job/page.js";
import { forgetTroubles, noteTrouble, refreshNow, showBanner } from "./live.js";
import { crawl } from "./pages/crawl.js";
import { newJob } from "./pages/form.js";
import { hosts } from "./pages/hosts.js";
import { jobs } from "./pages/jobs.js";
import { login } from "./pages/login.js";
import { overview } from "./pages/overview.js";
import { pipelines } from "./pages/pipelines.js";
import { queues } from "./pages/queues.js";
import { schedules } from "./pages/schedules.js";
import { card, empty, link } from "./parts.js";

/** @type {Map<string, (page: import("./dom.js").Page) => unknown>} */
const PAGES = new Map(Object.entries({ "": overview, jobs, hosts, queues, schedules, pipelines, crawl, new: newJob }));
const THEME = "anagrammer-theme";
const RETRY_PAUSE = 2000;

let leaving = new AbortController();
/** The path of the page that is shown, unless that is the login. @type {string | undefined} */
let shownPath;
/** Whether that page has its content, so that its place is worth keeping. */
let isSettled = false;

/** Each page gets an element of its own, so that a late reply for the last one shows nowhere. */
function clear() {
  leaving.abort();
  leaving = new AbortController();
  shownPath = undefined;
  isSettled = false;
  forgetTroubles();
  const old = /** @type {HTMLElement} */ (document.querySelector("main"));
  const main = /** @type {HTMLElement} */ (old.cloneNode());
  old.replaceWith(main);
  main.focus({ preventScroll: true });
  return main;
}

/** Logs in by the link's token, and says what went wrong, if anything. A bad one leaves the login that there is. */
async function takeToken() {
  const link = location.hash;
  history.replaceState(null, "", "#/");
  shownPath = undefined;
  const refusal = "The link's token is wrong, or has been revoked.";
  return logIn(link).then(
    () => "",
    (error) => (hasCode(error, "unauthorized") ? refusal : `The link could not be used. ${error.message}`),
  );
}

async function show() {
  const problem = location.hash.startsWith("#token=") ? await takeToken() : "";
  const place = history.state?.scrollY;
  if (path() === shownPath) {
    await refreshNow();
    if (place !== undefined) scrollTo(0, place);
    return;
  }
  const main = clear();
  const { signal } = leaving;
  shownPath = path();
  showBanner("problem", problem);
  try {
    await fill(main, signal);
    if (signal.aborted) return;
    scrollTo(0, place ?? scrollY);
    isSettled = true;
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof ApiError && error.code === "not_found") {
      main.append(card("Not found", empty(`Sorry, ${error.message}. `, link("#/jobs", "See all jobs."))));
      return;
    }
    noteTrouble(main, error);
    shownPath = undefined;
    if (hasCode(error, "unreachable")) setTimeout(() => signal.aborted || show(), RETRY_PAUSE);
  }
}

/** @param {HTMLElement} main @param {AbortSignal} signal */
async function fill(main, signal) {
  const [name, id = ""] = path().split("/");
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${name}` ? "page" : null;
    if (tab.ariaCurrent) document.title = `${tab.textContent} · Anagrammer`;
  }
  const page = name === "jobs" && id ? job : PAGES.get(name);
  if (!page) throw new ApiError("not_found", "there is no such page");
  const server = await get("/server");
  document.body.classList.toggle("read-only", !!server.read_only);
  if (!signal.aborted) await page({ main, signal, id });
}

/** A page fills in after the browser has looked for its old place, so each step of the history keeps its own. */
function keepPlace() {
  if (isSettled && path() === shownPath) history.replaceState({ ...history.state, scrollY }, "");
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? (prefersDark.matches ? "dark" : "light");
  dispatchEvent(new Event("resize"));
}

prefersDark.addEventListener("change", applyTheme);
document.getElementById("theme")?.addEventListener("click", () => {
  localStorage.setItem(THEME, document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});
history.scrollRestoration = "manual";
addEventListener("scrollend", keepPlace);
addEventListener("click", keepPlace, true);
addEventListener("hashchange", show);
addEventListener("unauthorized", () => document.querySelector(".login") || login(clear(), show));
applyTheme();
show();
