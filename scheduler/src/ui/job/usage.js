// Where a job's time went, as a timeline of its hosts, and the memory that it used beside what it asked for.

import { get, SLOW } from "../api.js";
import { h, update } from "../dom.js";
import { count, counted, duration, isOver, memory, percent } from "../format.js";
import { keepFresh, whenChanged } from "../live.js";
import { bar, card, empty, figure, memberLink, table } from "../parts.js";

const LANE_HEIGHT = 12;
/** A host's lanes get thinner so as to fit in this many pixels. */
const HOST_HEIGHT = 192;

/** @typedef {{ member: number, host: string, outcome: string | null, start: number, seconds: number, peak_mib: number | null }} Span */

/** @param {import("./page.js").Tab} tab */
export function usage({ parent, signal, current }) {
  const load = async () => {
    const job = current();
    const used = await get(`/jobs/${job.id}/usage`, {}, SLOW);
    if (used.attempts === 0)
      return update(parent, card("", empty("No attempt has reported its times. Those that were lost never do.")));
    update(parent, figures(job, used), card("Timeline", timeline(job.id, used)), card("Memory", peaks(job, used)));
  };
  update(parent, card("", empty("Adding up…")));
  return keepFresh(
    signal,
    whenChanged(() => (isOver(current()) ? current().ended : Date.now()), load),
    { isCostly: true },
  );
}

/** @param {any} job @param {any} used */
function figures(job, { seconds, attempts, member_seconds, cpu_seconds, slowest, host_count }) {
  const cpuShare = percent(cpu_seconds / (member_seconds * job.cpus));
  return h(
    "div",
    "figures",
    figure("From start to end", duration(seconds), `on ${counted(host_count, "host")}`),
    figure("Members at once", count(member_seconds / seconds), "on average"),
    figure("An attempt takes", duration(member_seconds / attempts), `on average, of ${count(attempts)}`),
    figure("The slowest took", duration(slowest.seconds), memberLink(job.id, slowest.member, "See it")),
    figure("Cpu time", duration(cpu_seconds), isOver(job) && job.cpus > 0 && `${cpuShare} of what it asked for`),
  );
}

/** @param {number} job @param {any} used */
function timeline(job, { seconds, hosts, host_count, spans }) {
  const most = Math.max(...hosts.flatMap((/** @type {any} */ { running }) => running));
  const rows = hosts.map((/** @type {any} */ { host, attempts, running }) => {
    const own = spans.filter((/** @type {Span} */ span) => span.host === host);
    const label = h("div", "", host, h("small", "", ` ${counted(attempts, "attempt")}`));
    return [label, spans.length > 0 ? lanes(job, own, seconds) : load(running, most)];
  });
  const axis = h(
    "small",
    "axis",
    ["start", duration(seconds / 2), duration(seconds)].map((text) => h("span", "", text)),
  );
  const key = (/** @type {string} */ name) => h("span", "", h("span", `key ${name}`), name);
  const legend =
    spans.length > 0
      ? ["succeeded", "failed", "running", "stopped"].map(key)
      : `Each column is how many members ran at once, up to ${count(most)}.`;
  return [
    h("div", "timeline", rows, h("span"), axis),
    h("small", "row", legend),
    host_count > hosts.length && empty(`These are the busiest ${hosts.length} of ${count(host_count)} hosts.`),
  ];
}

/** Each attempt is a bar in the first lane that is free. @param {number} job @param {Span[]} spans @param {number} whole */
function lanes(job, spans, whole) {
  /** When each lane is free again. @type {number[]} */
  const ends = [];
  const placed = spans
    .toSorted((a, b) => a.start - b.start)
    .map((span) => {
      const free = ends.findIndex((end) => end <= span.start + 1e-6);
      const lane = free < 0 ? ends.length : free;
      ends[lane] = span.start + span.seconds;
      return { ...span, lane };
    });
  const height = Math.min(LANE_HEIGHT, HOST_HEIGHT / ends.length);
  const bars = placed.map(({ member, outcome, start, seconds, lane }) => {
    const className = outcome === "succeeded" || outcome === "failed" ? outcome : outcome ? "stopped" : "running";
    const [left, width] = [start, seconds].map((time) => `${(100 * time) / whole}%`);
    const style = { left, width, top: `${lane * height}px`, height: `${height * 0.85}px` };
    const title = `#${member}: ${outcome ?? "running"}, ${duration(seconds)}`;
    return h("a", { className, style, title, tabIndex: -1, href: `#/jobs/${job}?member=${member}` });
  });
  return h("div", { className: "lanes", style: { height: `${ends.length * height}px` } }, bars);
}

/** @param {number[]} running @param {number} most */
function load(running, most) {
  const columns = running.map((members) =>
    h("span", { title: count(members), style: { height: percent(members / most) } }),
  );
  return h(
    "div",
    { className: "chart low", role: "img", ariaLabel: `up to ${count(Math.max(...running))} at once` },
    columns,
  );
}

/** @param {any} job @param {any} used */
function peaks(job, { peaks, largest }) {
  if (!largest) return empty("No attempt has been measured yet.");
  const scale = Math.max(job.mem, largest.peak_mib);
  const isOverRequest = largest.peak_mib > job.mem;
  const compared = [
    ["Asked for", bar({ running: job.mem }, scale), memory(job.mem)],
    [
      memberLink(job.id, largest.member, "The most used"),
      bar({ [isOverRequest ? "failed" : "succeeded"]: largest.peak_mib }, scale),
      `${memory(largest.peak_mib)}, ${percent(largest.peak_mib / job.mem)} of that`,
    ],
  ];
  const counts = /** @type {[string, number][]} */ (Object.entries(peaks));
  const commonest = Math.max(...counts.map(([, attempts]) => attempts));
  const spread = counts.map(([mebibytes, attempts]) => [
    `up to ${memory(Number(mebibytes))}`,
    bar({ running: attempts }, commonest),
    counted(attempts, "attempt"),
  ]);
  return h("div", "stack wide-bars", table(["", "", ""], compared), table(["Peak", "", ""], spread));
}
