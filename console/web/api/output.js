// Places in a command's stored output.

import { request, sandboxPath } from "./client.js";
import { eventsOf } from "./event-stream.js";

/** An output event's id is this plus an offset. */
export const outputIdBase = 2 ** 52;

/** @param {string} sandbox @param {string} id */
export const outputPath = (sandbox, id) =>
  `${sandboxPath(sandbox)}/sessions/${encodeURIComponent(id)}/output`;

/** @param {string} path @param {number} offset @param {AbortSignal} signal */
async function reaches(path, offset, signal) {
  const headers = { "Last-Event-ID": String(outputIdBase + offset) };
  const response = await request(`${path}?follow=false`, { headers, signal });
  // A reader that asks for more than there is gets sent back to the start.
  for await (const { id } of eventsOf(response)) if (id) return Number(id) >= outputIdBase + offset;
  return true;
}

/**
 * An offset after which a running command has printed `length` bytes, or up to twice as many.
 * The API gives the output's length only at its end, so this searches for it.
 * @param {string} path @param {number} length @param {AbortSignal} signal
 */
export async function recentOffset(path, length, signal) {
  let [within, beyond] = [length, 2 * length];
  while (await reaches(path, beyond, signal)) [within, beyond] = [beyond, 4 * beyond];
  while (beyond - within > length) {
    const middle = Math.floor((within + beyond) / 2);
    if (await reaches(path, middle, signal)) within = middle;
    else beyond = middle;
  }
  return within - length;
}
