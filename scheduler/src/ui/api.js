// The REST API, and the token for it.

const TOKEN = "anagrammer-token";

export class ApiError extends Error {
  /** @param {string} code One of the API's, or `unreachable`. @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error @param {string} code */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/** @param {string} token */
export function keepToken(token) {
  localStorage.setItem(TOKEN, token.trim());
}

/** Whether the token may be sent. Over plain HTTP from beyond loopback, the server must first say that it takes one. */
let maySendToken = isSecureContext;

/** @param {string} path @param {RequestInit} [options] */
export async function request(path, options = {}) {
  if (!maySendToken) {
    await fetchOrThrow("/server", {}).catch((error) => {
      if (!hasCode(error, "unauthorized")) throw error;
    });
    maySendToken = true;
  }
  const token = (localStorage.getItem(TOKEN) ?? "").replace(/[^ -~]/g, "");
  return fetchOrThrow(path, { ...options, headers: { authorization: `Bearer ${token}` } });
}

/** @param {string} path @param {RequestInit} options */
async function fetchOrThrow(path, options) {
  const reply = await fetch(`api/v1${path}`, options).catch(() => {
    throw new ApiError("unreachable", "The server cannot be reached.");
  });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({ error: reply.statusText, code: "other" }));
  throw new ApiError(problem.code, problem.error);
}

/** @param {string} path @returns {Promise<any>} */
export async function get(path) {
  return (await request(path)).json();
}

/** @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export async function send(path, body = null, method = "POST") {
  return (await request(path, { method, body: JSON.stringify(body) })).json();
}

/**
 * The type is ours to choose, so that a job's file is never taken for a page.
 * @param {string} path @param {string} type
 */
export async function objectUrl(path, type) {
  return URL.createObjectURL(new Blob([await (await request(path)).blob()], { type }));
}

/** @param {string} path @param {string} name */
export async function download(path, name) {
  const href = await objectUrl(path, "application/octet-stream");
  Object.assign(document.createElement("a"), { href, download: name.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Hands over a reply's text as it arrives.
 * @param {string} path @param {AbortSignal} signal @param {(text: string) => void} take
 */
export async function stream(path, signal, take) {
  const reader = (await request(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) take(part.value);
}
