import { get, send } from "../api.js";
import { bar, button, card, empty, figure, h, keepFresh, link, state, table, update } from "../dom.js";
import { count, counted, memory } from "../format.js";
import { jobTable, noJobsYet } from "./jobs.js";

const RECENT_JOBS = 5;
const RATE_SECONDS = 5;

/** @param {import("../dom.js").Page} page */
export function overview({ main, signal }) {
  const refresh = keepFresh(signal, async () => {
    const [now, { jobs }] = await Promise.all([get("/overview"), get(`/jobs?limit=${RECENT_JOBS}`)]);
    update(
      main,
      h(
        "div",
        "row",
        h("h1", "grow", "Overview"),
        h("span", "faint", `${now.server.host}, version ${now.server.version}`),
      ),
      figures(now),
      card("Members finished each second", chart(now.throughput)),
      card("Recent jobs", jobs.length > 0 ? jobTable(jobs) : noJobsYet()),
      card(
        "Queues",
        queues(now.queues, () => refresh()),
      ),
      card("Agents and workers", agents(now)),
    );
  });
}

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @param {any} now */
function figures({ server, queues, throughput, cpus, cpus_in_use, leases, agent_count }) {
  const total = (/** @type {string} */ field) => count(sum(queues.map((/** @type {any} */ queue) => queue[field])));
  return h(
    "div",
    "figures",
    figure("Running", total("running"), `in ${counted(leases, "lease")}`),
    figure("Queued", total("queued"), "ready to run"),
    figure("Throughput", count(sum(throughput.slice(-RATE_SECONDS)) / RATE_SECONDS), "members a second"),
    figure("Offers in use", `${count(cpus_in_use)} / ${count(cpus)}`, `cpus, on ${counted(agent_count, "host")}`),
    figure(
      "Mesos master",
      server.master ? state(server.master) : "none",
      server.master === "disconnected" ? "trying again" : !server.master && "no --master",
    ),
  );
}

/** @param {number[]} samples One for each second, oldest first. */
function chart(samples) {
  const peak = Math.max(...samples);
  const columns = samples.map((sample) => {
    const column = h("span", { title: count(sample) });
    column.style.height = `${sample && Math.max(2, (100 * sample) / peak)}%`;
    return column;
  });
  const summary = peak > 0 ? `peak ${count(peak)}` : "none lately";
  return [
    h("div", { className: "chart", role: "img", ariaLabel: summary }, columns),
    h("small", "axis", h("span", "", `${samples.length / 60} min ago`), h("span", "", summary), h("span", "", "now")),
  ];
}

/** @param {any[]} all @param {() => unknown} refresh */
function queues(all, refresh) {
  const rows = all.map(({ name, paused, running, queued, cap }) => [
    link(`#/jobs?${new URLSearchParams({ queue: name })}`, name),
    state(paused ? "paused" : "open"),
    count(running),
    count(queued),
    cap ?? "none",
    button(
      paused ? "Resume" : "Pause",
      () => send(`/queues/${encodeURIComponent(name)}`, { paused: !paused }, "PATCH").then(refresh),
      "quiet",
    ),
  ]);
  return table(["Queue", "State", "Running", "Queued", "Cap", ""], rows);
}

/** @param {any} now */
function agents({ agents, agent_count }) {
  if (agent_count === 0)
    return empty("Nothing has offered to run jobs yet. Start a worker, or give the server a --master or a --capacity.");
  const rows = agents.map((/** @type {any} */ agent) => [
    agent.host,
    agent.attributes["anagrammer.local"]
      ? "this machine"
      : agent.attributes["anagrammer.mesos"]
        ? "Mesos agent"
        : "worker",
    [bar({ running: agent.cpus_in_use }, agent.cpus), `${count(agent.cpus_in_use)} / ${count(agent.cpus)}`],
    [bar({ running: agent.mem_in_use }, agent.mem), `${memory(agent.mem_in_use)} / ${memory(agent.mem)}`],
    count(agent.leases),
  ]);
  return [
    table(["Host", "Is", "Cpus", "Memory", "Leases"], rows),
    agent_count > agents.length && empty(`And ${count(agent_count - agents.length)} more.`),
  ];
}
