// A form's fields, from a JSON Schema.

import { h } from "./dom.js";
import { withCode } from "./parts.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */
/** @typedef {{ control: Control, hint?: string, read: (text: string) => unknown, write: (value: any) => string }} Editor */

/** @param {string} text */
function lines(text) {
  const trimmed = text.split("\n").map((line) => line.trim());
  return trimmed.filter(Boolean);
}

/** @param {string} line */
function pair(line) {
  const at = line.indexOf("=");
  if (at < 1) throw new Error(`"${line}" is not NAME=VALUE`);
  return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
}

/** @param {Record<string, unknown>} named */
const pairLines = (named) => Object.entries(named).map(([name, value]) => `${name}=${value}`);

/** @param {string} text */
function readParams(text) {
  const pairs = lines(text).map(pair);
  const twice = pairs.find(([name], at) => pairs.findIndex(([other]) => other === name) < at);
  if (twice) throw new Error(`${twice[0]} has two lines; give all its values on one, with commas between`);
  // As on the command line, `\,` is a comma within a value.
  const values = (/** @type {string} */ list) => list.split(/(?<!\\),/).map((one) => one.trim().replaceAll("\\,", ","));
  return Object.fromEntries(pairs.map(([name, list]) => [name, values(list)]));
}

/** @returns {Editor} */
const jsonEditor = () => ({
  control: area(3),
  hint: "As JSON.",
  read: JSON.parse,
  write: (value) => JSON.stringify(value),
});

/** Whether the value would survive being edited: a list with a line break in an entry would not. @param {Editor} own @param {unknown} value */
function canHold({ read, write }, value) {
  try {
    return typeof value !== "object" || JSON.stringify(read(write(value))) === JSON.stringify(value);
  } catch {
    return false;
  }
}

const area = (rows = 2) => h("textarea", { rows, spellcheck: false });

/** @param {any} schema @returns {Editor} */
function editor(schema) {
  const type = [schema.type].flat()[0];
  const choices = schema.enum ?? schema.oneOf?.map((/** @type {any} */ choice) => choice.const);
  if (choices?.every((/** @type {unknown} */ choice) => typeof choice === "string")) {
    const option = (/** @type {string} */ choice) => h("option", { selected: choice === schema.default }, choice);
    return { control: h("select", "", choices.map(option)), read: String, write: String };
  }
  if (schema.format === "text") return { control: area(4), read: String, write: String };
  if (type === "boolean") {
    const control = h("input", { type: "checkbox", checked: schema.default === true });
    return { control, read: (text) => text === "true", write: String };
  }
  if (type === "integer" || type === "number") {
    const control = h("input", { type: "number", step: type === "integer" ? 1 : "any", min: schema.minimum ?? "" });
    return { control, read: Number, write: String };
  }
  if (type === "string") {
    const placeholder = schema.format === "location" ? "A path on the server, or a URI" : "";
    return { control: h("input", { spellcheck: false, placeholder }), read: (text) => text.trim(), write: String };
  }
  if (schema.items?.type === "string") {
    return { control: area(), hint: "One a line.", read: lines, write: (list) => list.join("\n") };
  }
  const write = (/** @type {any} */ named) => pairLines(named).join("\n");
  if (schema.format === "params") return { control: area(), hint: "One `NAME=a,b,c` a line.", read: readParams, write };
  if (schema.additionalProperties?.type === "string") {
    const read = (/** @type {string} */ text) => Object.fromEntries(lines(text).map(pair));
    return { control: area(), hint: "One `NAME=VALUE` a line.", read, write };
  }
  return jsonEditor();
}

/** @param {Control} control */
const isCheckbox = (control) => control.type === "checkbox";

/** @param {Control} control */
export const textOf = (control) => (isCheckbox(control) ? String(Reflect.get(control, "checked")) : control.value);

/** @param {Control} control @param {string} text */
export const setText = (control, text) =>
  Object.assign(control, isCheckbox(control) ? { checked: text === "true" } : { value: text });

/**
 * Required fields come first.
 * @param {any} schema @param {Record<string, unknown>} given What they start with. @param {string[]} [names] Only these, in this order.
 */
export function fields(schema, given, names) {
  const isRequired = (/** @type {string} */ name) => schema.required?.includes(name) ?? false;
  const ordered = names ?? Object.keys(schema.properties).sort((a, b) => Number(isRequired(b)) - Number(isRequired(a)));
  const editors = ordered.map((name) => {
    const value = given[name] ?? undefined;
    const usual = editor(schema.properties[name]);
    const own = canHold(usual, value) ? usual : jsonEditor();
    Object.assign(own.control, { name, required: isRequired(name) && !isCheckbox(own.control) });
    if (value !== undefined) setText(own.control, own.write(value));
    return { ...own, name, firstText: textOf(own.control) };
  });
  const elements = editors.map(({ name, control, hint }) => {
    const help = withCode(`${schema.properties[name].description ?? ""} ${hint ?? ""}`);
    const title = h("span", "", name, isRequired(name) && h("small", "", " required"));
    return h("label", "field", title, control, h("small", "", help));
  });

  /** A field that the user has not touched keeps its very value, which its text might not give back. */
  const read = (/** @type {(typeof editors)[0]} */ { name, control, firstText, read }) => {
    const text = textOf(control);
    if (text === firstText && name in given) return given[name];
    try {
      return text.trim() ? read(text) : undefined;
    } catch (error) {
      throw new Error(`${name}: ${error instanceof Error ? error.message : error}`);
    }
  };
  return { elements, values: () => Object.fromEntries(editors.map((one) => [one.name, read(one)])) };
}
