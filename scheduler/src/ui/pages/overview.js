import { get } from "../api.js";
import { h, update } from "../dom.js";
import { count, counted } from "../format.js";
import { keepFresh } from "../live.js";
import { card, empty, figure, link, notice, state } from "../parts.js";
import { hostTable, noHosts } from "./hosts.js";
import { jobTable, noJobsYet } from "./jobs.js";
import { queueTable } from "./queues.js";

const HOSTS_SHOWN = 10;
const RECENT_JOBS = 5;
const RATE_SECONDS = 5;

/** @param {import("../dom.js").Page} page */
export function overview({ main, signal }) {
  return keepFresh(signal, async () => {
    const [now, { jobs }] = await Promise.all([get("/overview"), get("/jobs", { limit: RECENT_JOBS })]);
    update(
      main,
      h(
        "div",
        "row",
        h("h1", "grow", "Overview"),
        h("span", "faint", `${now.server.host}, version ${now.server.version}`),
      ),
      h("div", "stack", warnings(now)),
      figures(now),
      card("Members finished each second", chart(now.throughput)),
      card("Recent jobs", jobs.length > 0 ? jobTable(jobs) : noJobsYet()),
      card("Queues", queueTable(now.queues, false)),
      card("Hosts", hosts(now)),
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
    figure("In use", `${count(cpus_in_use)} / ${count(cpus)}`, `cpus, on ${counted(agent_count, "host")}`),
    server.master && figure("Mesos master", state(server.master), server.master === "disconnected" && "trying again"),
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

/** @param {any} now */
function warnings({ agents_away, agents_lost }) {
  const toHosts = () => link("#/hosts", "See the hosts.");
  return [
    agents_away > 0 && notice(`The connection to ${counted(agents_away, "host")} is broken. `, toHosts()),
    agents_lost > 0 && notice(`The server has lost ${counted(agents_lost, "host")} in the last hour. `, toHosts()),
  ];
}

/** @param {any} now */
function hosts({ agents, agent_count }) {
  const more = agent_count > HOSTS_SHOWN && empty(link("#/hosts", `And ${count(agent_count - HOSTS_SHOWN)} more.`));
  return agent_count > 0 ? [hostTable(agents.slice(0, HOSTS_SHOWN)), more] : noHosts();
}
