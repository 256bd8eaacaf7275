// A new job of any kind. Each kind's fields come from its schema, and the others from the API's own.

import { get, send } from "../api.js";
import { form, h } from "../dom.js";
import { fields, withCode } from "../fields.js";

const COMMAND = "command";
const FOR_COMMANDS = ["script", "array"];
const MORE_FOR_COMMANDS = ["command", "items", "params", "batch", "race", "in", "out", "cwd"];
const FOR_ALL = [
  "name",
  "cpus",
  "mem",
  "gpus",
  "queue",
  "priority",
  "retries",
  "timeout",
  "after",
  "env",
  "constraints",
];

/** @param {import("../dom.js").Page} page */
export async function newJob({ main, id }) {
  /** @type {[any[], any]} */
  const [kinds, api] = await Promise.all([get("/kinds"), get("/openapi.json")]);
  const request = api.components.schemas.JobRequest;
  const names = [COMMAND, ...kinds.map((kind) => kind.name)];
  const chooser = h(
    "select",
    { name: "kind" },
    names.map((name) => h("option", { selected: name === id }, name)),
  );
  const rest = h("div", "stack");
  let read = () => ({});
  const showFields = () => {
    const kind = kinds.find(({ name }) => name === chooser.value);
    const spec = kind && fields(kind.schema);
    const usual = fields(request, kind ? (kind.lasting ? ["array"] : ["out"]) : FOR_COMMANDS);
    const more = fields(request, kind ? FOR_ALL : [...MORE_FOR_COMMANDS, ...FOR_ALL]);
    read = () => ({ ...usual.values(), ...more.values(), ...(spec && { kind: kind.name, spec: spec.values() }) });
    history.replaceState(null, "", `#/new/${chooser.value}`);
    rest.replaceChildren(
      h(
        "div",
        "faint",
        withCode(kind?.schema.description ?? "Runs a script or a program, once or for each of many members."),
      ),
      ...(spec?.elements ?? []),
      ...usual.elements,
      h("details", "", h("summary", "", "More options"), h("div", "stack", more.elements)),
    );
  };
  const submit = async () => {
    location.hash = `#/jobs/${(await send("/jobs", read())).id}`;
  };
  chooser.addEventListener("change", showFields);
  showFields();
  main.append(
    h("h1", "", "New job"),
    form(
      "card stack narrow",
      submit,
      h("label", "field", h("span", "", "Kind"), chooser),
      rest,
      h("div", "", h("button", "primary", "Submit")),
    ),
  );
}
