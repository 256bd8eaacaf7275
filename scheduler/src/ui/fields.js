// A form's fields, from a JSON Schema.

import { h } from "./dom.js";

/** @typedef {{ control: HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement, hint?: string, read: (text: string) => unknown }} Editor */

/** @param {string} text */
const lines = (text) => text.split("\n").filter((line) => line.trim());

/** @param {string} line */
function pair(line) {
  const at = line.indexOf("=");
  if (at < 1) throw new Error(`"${line}" is not NAME=VALUE`);
  return [line.slice(0, at).trim(), line.slice(at + 1)];
}

/** @param {any} schema @returns {Editor} */
function editor(schema) {
  const type = [schema.type].flat()[0];
  const area = (rows = 2) => h("textarea", { rows, spellcheck: false });
  const choices = schema.enum ?? schema.oneOf?.map((/** @type {any} */ choice) => choice.const);
  if (choices?.every((/** @type {unknown} */ choice) => typeof choice === "string")) {
    return {
      control: h(
        "select",
        "",
        choices.map((/** @type {string} */ choice) => h("option", { selected: choice === schema.default }, choice)),
      ),
      read: String,
    };
  }
  if (schema.format === "text") return { control: area(6), read: String };
  if (type === "boolean") {
    const control = h("input", { type: "checkbox", checked: schema.default === true });
    return { control, read: () => control.checked };
  }
  if (type === "integer" || type === "number")
    return {
      control: h("input", { type: "number", step: type === "integer" ? 1 : "any", min: schema.minimum ?? "" }),
      read: Number,
    };
  if (type === "string")
    return {
      control: h("input", {
        spellcheck: false,
        placeholder: schema.format === "location" ? "A path on the server, or a URI" : "",
      }),
      read: (text) => text.trim(),
    };
  if (schema.items?.type === "string") return { control: area(), hint: "One a line.", read: lines };
  if (schema.additionalProperties?.type === "string")
    return {
      control: area(),
      hint: "One NAME=VALUE a line.",
      read: (text) => Object.fromEntries(lines(text).map(pair)),
    };
  return { control: area(3), hint: "As JSON.", read: JSON.parse };
}

/**
 * Required fields come first. One that is left empty is left out.
 * @param {any} schema @param {string[]} [names] Only these, in this order.
 */
export function fields(schema, names) {
  const isRequired = (/** @type {string} */ name) => schema.required?.includes(name) ?? false;
  const ordered = names ?? Object.keys(schema.properties).sort((a, b) => Number(isRequired(b)) - Number(isRequired(a)));
  const editors = ordered.map((name) => ({ name, ...editor(schema.properties[name]) }));
  const elements = editors.map(({ name, control, hint }) => {
    Object.assign(control, { name, required: isRequired(name) && control.type !== "checkbox" });
    const help = `${schema.properties[name].description ?? ""} ${hint ?? ""}`;
    return h(
      "label",
      "field",
      h("span", "", name, isRequired(name) && h("small", "", " required")),
      control,
      h("small", "", withCode(help)),
    );
  });
  const read = ({ name, control, read } = editors[0]) => {
    try {
      return [name, read(control.value)];
    } catch (error) {
      throw new Error(`${name}: ${error instanceof Error ? error.message : error}`);
    }
  };
  return {
    elements,
    values: () => Object.fromEntries(editors.filter(({ control }) => control.value.trim()).map((one) => read(one))),
  };
}

/** Descriptions mark code with backticks. @param {string} text */
export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", "", part) : part));
