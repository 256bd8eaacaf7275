// A new job of any kind. Each kind's fields come from its schema, and the others from the API's own.
//
// The path ends in the kind's name, or in `from-ID` for a form that starts as that job was.

import { form, submitButton } from "../actions.js";
import { get, SLOW, send } from "../api.js";
import { h } from "../dom.js";
import { Draft } from "../draft.js";
import { fields } from "../fields.js";
import { counted } from "../format.js";
import { keepFresh } from "../live.js";
import { notice, withCode } from "../parts.js";
import { uploadField } from "../uploads.js";

const COMMAND = "command";
const FOR_COMMANDS = ["run", "array", "params"];
const MORE_FOR_COMMANDS = ["script", "command", "items", "each", "batch", "race", "input", "in", "out", "setup", "cwd"];
const NEEDS = [
  "name",
  "cpus",
  "mem",
  "max_mem",
  "gpus",
  "queue",
  "priority",
  "retries",
  "timeout",
  "max_running",
  "delay",
  "halt",
];
const FOR_ALL = [...NEEDS, "after", "env", "constraints", "at", "cron"];
/** The form's own way to give `command` and `shell`. */
const RUN = {
  format: "text",
  description: "A shell command. `{}` stands for a member's number or item, and `{NAME}` for a parameter.",
};

/** @param {import("../dom.js").Page} page */
export async function newJob({ main, signal, id }) {
  const earlier = id.match(/^from-(\d+)$/)?.[1];
  /** @type {[any[], any, any]} */
  const [kinds, api, { request = {}, input }] = await Promise.all([
    get("/kinds"),
    get("/openapi.json"),
    earlier ? get(`/jobs/${earlier}/request`, {}, SLOW) : {},
  ]);
  if (signal.aborted) return;
  const kind = kinds.find(({ name }) => name === (request.kind ?? id));
  const { properties } = api.components.schemas.JobRequest;
  const params = { ...properties.params, format: "params" };
  const schema = { properties: { ...properties, run: RUN, params, input: { ...properties.input, format: "text" } } };
  const given = { ...request, input, ...(request.shell && { run: request.command.join(" "), command: [] }) };

  const spec = kind && fields(kind.schema, request.spec ?? {});
  const usualNames = kind ? (kind.lasting ? ["array"] : ["out"]) : firstFields(given);
  const moreNames = [...(kind ? [] : [...FOR_COMMANDS, ...MORE_FOR_COMMANDS]), ...FOR_ALL];
  const usual = fields(schema, given, usualNames);
  const more = fields(
    schema,
    given,
    moreNames.filter((name) => !usualNames.includes(name) && !(name === "items" && given.columns)),
  );
  const draft = new Draft();
  const uploads = uploadField(kind, draft);

  const submit = async () => {
    const job = {
      ...given,
      ...usual.values(),
      ...more.values(),
      ...(spec && { kind: kind.name, spec: spec.values() }),
    };
    check(job, given);
    const { input, ...rest } = await uploads.addTo(asRequest(job));
    // The input goes in as it is written, so that no number is rounded.
    const json = JSON.stringify({ ...rest, key: draft.key });
    const { id } = await send("/jobs", input ? `{"input":${input},${json.slice(1)}` : json);
    draft.change();
    location.hash = id ? `#/jobs/${id}` : "#/schedules";
  };
  const own = form(
    "card stack narrow changes",
    submit,
    earlier ? carriedOver(earlier, request) : kindChooser(kinds, kind),
    kind && h("div", "faint", withCode(kind.schema.description)),
    spec?.elements,
    usual.elements,
    uploads.element,
    h("details", "", h("summary", "", "More options"), h("div", "stack", more.elements)),
    h("div", "", submitButton("Submit")),
  );
  draft.connect(own);
  main.append(
    h("h1", "", earlier ? `Run job ${earlier} again` : "New job"),
    own,
    h("p", "empty readers", "This token may only read."),
  );
  // The form has nothing to refresh, but is to say when the server is away.
  keepFresh(signal, () => get("/server"));
}

/** A job that is run again shows its command in the way that it was given. @param {any} given */
function firstFields(given) {
  const ways = [given.script && "script", given.command?.length > 0 && "command"].filter(Boolean);
  return [
    ...(ways.length > 0 ? ways : ["run"]),
    "array",
    "params",
    ...(given.items && !given.columns ? ["items"] : []),
  ];
}

/** @param {any[]} kinds @param {any} chosen */
function kindChooser(kinds, chosen) {
  const option = (/** @type {string} */ name) => h("option", { selected: name === chosen?.name }, name);
  const chooser = h("select", { name: "kind" }, [COMMAND, ...kinds.map(({ name }) => name)].map(option));
  chooser.addEventListener("change", () => location.replace(`#/new/${chooser.value}`));
  return h("label", "field", h("span", "", "Kind"), chooser);
}

/** Says what the form does not show. @param {string} earlier @param {any} request */
function carriedOver(earlier, { files, columns, table, items, cwd }) {
  return notice(
    `This is a new job that starts as job ${earlier} was. It waits for no other job, and has only the variables in env.`,
    cwd && ` It runs in ${cwd}.`,
    files.length > 0 && ` It gets the same ${counted(files.length, "file")}.`,
    (columns || table) && ` It has the same ${counted(columns ? items.length : table.length - 1, "row")} of values.`,
  );
}

/** Refuses what would be taken, and not do what it seems to. @param {any} job @param {any} given */
function check({ run, script, command, array, items, input, spec = {}, env = {} }, given) {
  if (run && (script || command?.length > 0)) throw new Error("give only one of run, script and command");
  if (/^\d+$/.test(array ?? "")) {
    throw new Error(`array: for ${array} members write 1-${array}, and for that one number ${array}-${array}`);
  }
  if (input && !isJson(input)) throw new Error("input: it is not JSON");
  const findsItem = command?.length > 0 || /ANAGRAMMER_ITEM|\$\{?[1@*]/.test(script);
  if ((array || items) && script?.includes("{}") && !findsItem) {
    throw new Error("script: {} is not filled in there; write $ANAGRAMMER_ITEM, or put the command in run");
  }
  if (JSON.stringify(spec).includes("(hidden)")) throw new Error("type the password again, in place of (hidden)");
  const unknown = Object.keys(given.env ?? {}).find((name) => env[name] === "");
  if (unknown) throw new Error(`env: the server does not show values, so fill in ${unknown} or take its line out`);
}

/** @param {string} text */
function isJson(text) {
  try {
    return JSON.parse(text) !== undefined;
  } catch {
    return false;
  }
}

/** @param {any} job */
function asRequest({ run, shell, ...job }) {
  const timezone = job.at || job.cron ? Intl.DateTimeFormat().resolvedOptions().timeZone : undefined;
  return { ...job, timezone, ...(run && { command: [run], shell: shell ?? "sh" }) };
}
