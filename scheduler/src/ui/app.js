// Shows the page that the address names.

import { ApiError, hasCode, keepToken } from "./api.js";
import { card, empty, link, showError } from "./dom.js";
import { crawl } from "./pages/crawl.js";
import { newJob } from "./pages/form.js";
import { job } from "./pages/job.js";
import { jobs } from "./pages/jobs.js";
import { login } from "./pages/login.js";
import { overview } from "./pages/overview.js";
import { pipelines } from "./pages/pipelines.js";

/** @type {Map<string, (page: import("./dom.js").Page) => unknown>} */
const PAGES = new Map(Object.entries({ "": overview, jobs, pipelines, crawl, new: newJob }));
const THEME = "anagrammer-theme";

let leaving = new AbortController();

/** Each page gets an element of its own, so that a late reply for the last one shows nowhere. */
function clear() {
  leaving.abort();
  leaving = new AbortController();
  showError(null);
  const old = /** @type {HTMLElement} */ (document.querySelector("main"));
  const main = /** @type {HTMLElement} */ (old.cloneNode());
  old.replaceWith(main);
  main.focus({ preventScroll: true });
  return main;
}

async function show() {
  if (location.hash.startsWith("#token=")) {
    keepToken(decodeURIComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#/");
  }
  const [path, query] = location.hash.slice(2).split("?");
  const [name, id = ""] = path.split("/");
  const main = clear();
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${name}` ? "page" : null;
    if (tab.ariaCurrent) document.title = `${tab.textContent} · Anagrammer`;
  }
  try {
    const page = name === "jobs" && id ? job : PAGES.get(name);
    if (!page) throw new ApiError("not_found", "there is no such page");
    await page({ main, signal: leaving.signal, query: new URLSearchParams(query), id });
  } catch (error) {
    if (!main.isConnected) return;
    if (error instanceof ApiError && error.code === "not_found")
      main.append(card("Not found", empty(`Sorry, ${error.message}. `, link("#/jobs", "See all jobs."))));
    else showError(error);
    if (hasCode(error, "unreachable")) setTimeout(() => main.isConnected && show(), 2000);
  }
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
addEventListener("hashchange", show);
addEventListener("unauthorized", () => login(clear(), show));
applyTheme();
show();
