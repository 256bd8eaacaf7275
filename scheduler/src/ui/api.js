// The REST API, and the token for it.
//
// No request is left open to wait for news, as a browser has only six connections for all of a server's tabs.

const TOKEN = "anagrammer-token";
/** How many milliseconds a request may take. One that goes through all of a job's members gets the longer time. */
const QUICK = 4000;
export const SLOW = 60_000;
const ACTION = 15_000;
/** How often an action is sent if no answer comes. */
const SENDINGS = 3;
/** An upload gets a further second for each so many bytes. */
const SLOWEST_UPLOAD = 50_000;

export class ApiError extends Error {
  /** @param {string} code One of the API's, or `unreachable`. @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error @param {string} code */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/**
 * Keeps the token, but only once the server has taken it.
 * @param {string} text A token, or a link that has one.
 */
export async function logIn(text) {
  const linked = text.split("#token=")[1];
  const token = (linked === undefined ? text : decodeURIComponent(linked)).trim();
  await request("/server", (reply) => reply.json(), { token });
  localStorage.setItem(TOKEN, token);
}

/** Whether the token may be sent. Over plain HTTP from beyond loopback, the server must first say that it takes one. */
let maySendToken = isSecureContext;

/** @typedef {{ method?: string, body?: BodyInit, deadline?: number, token?: string }} Options */
/** Reads a reply. Calling `extend` gives it its whole deadline again. @template T @typedef {(reply: Response, extend: () => void) => Promise<T>} Reader */

/** @template T @param {string} path @param {Reader<T>} read @param {Options} [options] */
async function request(path, read, options = {}) {
  if (!maySendToken) {
    await exchange("/server", (reply) => reply.json(), {}).catch((error) => {
      if (!hasCode(error, "unauthorized")) throw error;
    });
    maySendToken = true;
  }
  return exchange(path, read, { token: localStorage.getItem(TOKEN) ?? "", ...options });
}

/** @template T @param {string} path @param {Reader<T>} read @param {Options} options */
async function exchange(path, read, { method, body, deadline = QUICK, token }) {
  const abandon = new AbortController();
  let timer = 0;
  const extend = () => {
    clearTimeout(timer);
    timer = setTimeout(() => abandon.abort(), deadline);
  };
  const headers = new Headers(token ? { authorization: `Bearer ${token.replace(/[^ -~]/g, "")}` } : {});
  try {
    extend();
    // Without `no-store`, the browser has tabs that ask for the same thing wait for one another.
    const reply = await fetch(`api/v1${path}`, { method, body, headers, signal: abandon.signal, cache: "no-store" });
    if (reply.ok) return await read(reply, extend);
    const { code, error } = await reply.json();
    throw new ApiError(code, error);
  } catch (error) {
    if (error instanceof ApiError) throw error;
    throw new ApiError(
      "unreachable",
      `The server ${abandon.signal.aborted ? "does not answer" : "cannot be reached"}.`,
    );
  } finally {
    clearTimeout(timer);
  }
}

/** Those with no value are left out. @param {Record<string, unknown>} values */
export function parameters(values) {
  const given = Object.entries(values).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/** @param {string} path @param {Record<string, unknown>} [query] @returns {Promise<any>} */
export function get(path, query = {}, deadline = QUICK) {
  return request(`${path}?${parameters(query)}`, (reply) => reply.json(), { deadline });
}

/**
 * Sends an action, and repeats it if no answer comes. So it must be one that does nothing the second time.
 * @param {string} path @param {unknown} [body] A string is its JSON. @returns {Promise<any>}
 */
export async function send(path, body = null, method = "POST") {
  const json = typeof body === "string" ? body : JSON.stringify(body);
  for (let sending = 1; ; sending++) {
    try {
      return await request(path, (reply) => reply.json(), { method, body: json, deadline: ACTION });
    } catch (error) {
      if (method === "DELETE" && hasCode(error, "not_found")) return null;
      if (!hasCode(error, "unreachable")) throw error;
      if (sending === SENDINGS)
        throw new Error("No answer came, so this may not have been done. It is safe to repeat.");
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
  }
}

/** @param {File} file @returns {Promise<string>} Its hash. */
export function upload(file) {
  const deadline = SLOW + (1000 * file.size) / SLOWEST_UPLOAD;
  return request("/uploads", (reply) => reply.json(), { method: "POST", body: file, deadline });
}

/**
 * It may take any time, as long as bytes keep coming. The type is ours to choose, so that a job's file is never taken for
 * a page.
 * @param {string} path
 */
export function fetchBlob(path, type = "application/octet-stream") {
  /** @type {Reader<Blob>} */
  const read = (reply, extend) => {
    const watcher = new TransformStream({
      transform(chunk, output) {
        extend();
        output.enqueue(chunk);
      },
    });
    return new Response(reply.body?.pipeThrough(watcher), { headers: { "content-type": type } }).blob();
  };
  return request(path, read, { deadline: SLOW });
}

/** @param {string} path @param {string} name */
export async function download(path, name) {
  const href = URL.createObjectURL(await fetchBlob(path));
  Object.assign(document.createElement("a"), { href, download: name.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), SLOW);
}

/** A browser would take `..` out of the path. @param {string} name */
export const queuePath = (name) => `/queues/${/^\.\.?$/.test(name) ? "name=" : ""}${encodeURIComponent(name)}`;
