// Requests to the native API.

import { session } from "./session.js";
import { sleep } from "./waiting.js";

const attemptsWhenLimited = 4;

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {object} [json]
 * @property {Blob} [body]
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {boolean} [asOwnTenant]
 */

/** @param {string} path @param {Options} options */
async function send(path, { method, json, body, headers: given, signal, asOwnTenant }) {
  const headers = new Headers({ Authorization: `Bearer ${session.token}`, ...given });
  if (session.chosenTenant && !asOwnTenant) headers.set("Airlock-Tenant", session.chosenTenant);
  if (json) headers.set("Content-Type", "application/json");
  try {
    return await fetch(path, {
      method: method ?? (json ? "POST" : "GET"),
      body: json ? JSON.stringify(json) : body,
      headers,
      signal,
      credentials: "omit",
      cache: "no-store",
    });
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, "The server cannot be reached.");
  }
}

/** Throws ApiError for a refusal. @param {string} path @param {Options} [options] */
export async function request(path, options = {}) {
  for (let attempt = 1; ; attempt++) {
    const response = await send(path, options);
    if (response.ok) return response;
    const answer = await response.json().catch(() => ({}));
    const patience = Number(response.headers.get("Retry-After"));
    if (response.status === 429 && patience && attempt < attemptsWhenLimited) {
      await sleep(1000 * patience, options.signal);
      continue;
    }
    if (response.status === 401) {
      session.signOut("The server refused the token. It may have expired or been revoked.");
    }
    const message = (answer.error ?? answer).message ?? `The server answered ${response.status}.`;
    throw new ApiError(response.status, message);
  }
}

/** @param {string} path @param {Options} [options] @returns {Promise<any>} */
export async function getJson(path, options) {
  return (await request(path, options)).json();
}

/** A header that makes a request take effect once. */
export function freshKey() {
  // randomUUID is missing on plain HTTP beyond loopback.
  return { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
}

/** @param {string} path @param {AbortSignal} [signal] @returns {AsyncGenerator<any[]>} */
export async function* pages(path, signal) {
  const first = `${path}${path.includes("?") ? "&" : "?"}limit=1000`;
  for (let next = first; next;) {
    const page = await getJson(next, { signal });
    yield page.data;
    next = page.next_cursor && `${first}&cursor=${encodeURIComponent(page.next_cursor)}`;
  }
}

/** @param {string} path @param {AbortSignal} [signal] */
export async function listAll(path, signal) {
  const items = [];
  for await (const page of pages(path, signal)) items.push(...page);
  return items;
}

/** @param {string} id */
export function sandboxPath(id) {
  return `/v1/sandboxes/${encodeURIComponent(id)}`;
}

/** Returns an operation's result, or throws its error. @param {string} id */
export async function outcomeOf(id) {
  for (;;) {
    const operation = await getJson(`/v1/operations/${id}`, { headers: { Prefer: "wait=20" } });
    if (operation.state === "succeeded") return operation.result;
    if (operation.terminal_error) throw new Error(operation.terminal_error.message);
  }
}
