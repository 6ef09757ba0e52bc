// Requests to the native API.

import { session } from "./session.js";
import { sleep } from "./waiting.js";

const attemptsWhenLimited = 4;
const lostPollsMax = 30;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer. @param {string} message
   * @param {{code?: string, details?: {key: string, value: string}[]}} [refusal] As it was sent.
   */
  constructor(status, message, { code, details = [] } = {}) {
    super(message);
    this.status = status;
    this.code = code;
    /** The part of the request that was wrong. */
    this.field = details.find(({ key }) => key === "field")?.value;
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** A change was asked for, and may or may not have been made. */
export class UnknownOutcome extends ApiError {
  /** @param {string} why */
  constructor(why) {
    super(0, `${why} It is unknown whether this took effect.`);
  }
}

/**
 * @typedef {object} Options
 * @property {string} [method] Without it, a request with `json` and no `key` only reads.
 * @property {object} [json]
 * @property {Blob} [body]
 * @property {string} [key] Makes it take effect once, however often it is sent.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {string | null} [tenant] By default the chosen one. Null is the token's own.
 */

/** @param {string} path @param {Options} options */
async function send(path, { method, json, body, key, headers: given, signal, tenant }) {
  const headers = new Headers({ Authorization: `Bearer ${session.token}`, ...given });
  if (tenant) headers.set("Airlock-Tenant", tenant);
  if (key) headers.set("Idempotency-Key", key);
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
    const why = "The server cannot be reached.";
    throw method || key ? new UnknownOutcome(why) : new ApiError(0, why);
  }
}

/** Throws ApiError for a refusal. @param {string} path @param {Options} [options] */
export async function request(path, options = {}) {
  const signal = AbortSignal.any([session.signal, options.signal ?? session.signal]);
  const { tenant = session.chosenTenant } = options;
  for (let attempt = 1; ; attempt++) {
    const response = await send(path, { ...options, signal, tenant });
    if (response.ok) return response;
    const answer = await response.json().catch(() => ({}));
    signal.throwIfAborted();
    const patience = Number(response.headers.get("Retry-After"));
    if (response.status === 429 && patience && attempt < attemptsWhenLimited) {
      await sleep(1000 * patience, signal);
      continue;
    }
    if (response.status === 401) {
      session.signOut("The server refused the token. It may have expired or been revoked.");
    }
    const refusal = answer.error ?? answer;
    const message = refusal.message ?? `The server answered ${response.status}.`;
    throw new ApiError(response.status, message, refusal);
  }
}

/** @param {string} path @param {Options} [options] @returns {Promise<any>} */
export async function getJson(path, options) {
  return (await request(path, options)).json();
}

export function freshKey() {
  // randomUUID is missing on plain HTTP beyond loopback.
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/**
 * @param {string} path @param {AbortSignal} [signal]
 * @param {Set<string>} [missingNodes] Gets the nodes of a cluster whose items the list lacks.
 * @returns {AsyncGenerator<any[]>}
 */
export async function* pages(path, signal, missingNodes) {
  const first = `${path}${path.includes("?") ? "&" : "?"}limit=1000`;
  for (let next = first; next;) {
    const page = await getJson(next, { signal });
    for (const node of page.missing_nodes ?? []) missingNodes?.add(node);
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

/**
 * Returns an operation's result, or throws its error. It polls, since a request that waits would
 * hold one of the browser's six connections.
 * @param {string} id @param {string | null} tenant The one that was chosen when it was asked for.
 */
export async function outcomeOf(id, tenant) {
  const { signal } = session;
  for (let pause = 100, lostPolls = 0; ; pause = Math.min(2 * pause, 2000)) {
    await sleep(pause, signal);
    const operation = await getJson(`/v1/operations/${id}`, { signal, tenant }).catch((error) => {
      signal.throwIfAborted();
      const mayPass = !(error instanceof ApiError) || error.mayPass;
      if (mayPass && ++lostPolls < lostPollsMax) return null;
      throw new UnknownOutcome("The server accepted it, but does not say how it ended.");
    });
    if (operation) lostPolls = 0;
    if (operation?.state === "succeeded") return operation.result;
    if (operation?.terminal_error) throw new Error(operation.terminal_error.message);
  }
}
