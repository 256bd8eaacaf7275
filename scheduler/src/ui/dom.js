// Builds and updates elements. All text goes in as text nodes; nothing here or elsewhere parses markup.

/** @typedef {Node | string | number | false | null | undefined | unknown[]} Child */
/**
 * What a page is given: the element to fill, a signal that the user has left, and the part of the path after its name.
 * @typedef {{ main: HTMLElement, signal: AbortSignal, id: string }} Page
 */

/** These belong to the user or to an action under way, so an update leaves them. */
const OWN_ATTRIBUTES = ["open", "aria-busy"];

/** @param {unknown} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [child instanceof Node ? child : String(child)];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, any> | string} [properties] A string is its classes. @param {Child[]} children
 */
export function h(tag, properties = "", ...children) {
  const element = document.createElement(tag);
  const { style, data, ...plain } = typeof properties === "string" ? { className: properties } : properties;
  Object.assign(element, plain);
  Object.assign(element.style, style);
  Object.assign(element.dataset, data);
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...nodes(children));
  return element;
}

/**
 * Changes only what differs, so that the focus, a selection and a click under way survive a refresh. An element with a
 * `data-key` never stands in for one with another. A form is the user's, and stays as it is.
 * @param {Node} parent @param {Child[]} children
 */
export function update(parent, ...children) {
  const fresh = nodes(children).map((node) => (node instanceof Node ? node : new Text(node)));
  const keys = new Set(fresh.map(keyOf));
  for (const old of [...parent.childNodes]) if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  fresh.forEach((next, at) => {
    const old = parent.childNodes[at];
    if (old === next) return;
    if (!old || keyOf(old) !== keyOf(next)) parent.insertBefore(next, old ?? null);
    else if (old instanceof Element && next instanceof Element && old.tagName === next.tagName) patch(old, next);
    else if (!old.isEqualNode(next)) old.replaceWith(next);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild?.remove();
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);

/** @param {Element} old @param {Element} next */
function patch(old, next) {
  if (old instanceof HTMLElement && next instanceof HTMLElement) {
    Object.assign(old, { onclick: next.onclick, onsubmit: next.onsubmit });
    // The content security policy forbids setting this as an attribute.
    if (old.style.cssText !== next.style.cssText) old.style.cssText = next.style.cssText;
  }
  if (old instanceof HTMLFormElement) return;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "style" || OWN_ATTRIBUTES.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  update(old, [...next.childNodes]);
}
