// Server-sent events. EventSource is of no use, since it cannot send a token in a header.

import { ApiError, request } from "./client.js";
import { takeStreamSlot } from "./stream-slots.js";
import { sleep, untilVisible } from "./waiting.js";

export const acceptEvents = { Accept: "text/event-stream" };

const briefReadMilliseconds = 300;

/** @param {Response} response @returns {AsyncGenerator<{id?: string, name?: string, data: any}>} */
export async function* eventsOf(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      const blocks = (unfinished + part.value).split("\n\n");
      unfinished = blocks.pop() ?? "";
      for (const block of blocks) {
        const lines = block.split("\n");
        const field = (/** @type {string} */ name) =>
          lines.find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
        const data = field("data");
        if (data) yield { id: field("id"), name: field("event"), data: JSON.parse(data) };
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/**
 * Follows a stream across lost connections until `isOver`. Throws a refusal that will not pass.
 * Connections are few, so a hidden tab lets go of it, and one with no slot reads it in turns.
 * @param {string} path
 * @param {object} options
 * @param {AbortSignal} options.signal
 * @param {string} [options.after] The last id that the caller has.
 * @param {(data: any, name?: string, id?: string) => void} options.take
 * @param {() => boolean} options.isOver
 * @param {(connected: boolean) => void} [options.report]
 */
export async function follow(path, { signal, after, take, isOver, report }) {
  while (!signal.aborted && !isOver()) {
    const attempt = new AbortController();
    document.addEventListener("visibilitychange", () => attempt.abort(), attempt);
    const hasSlot = await takeStreamSlot(attempt.signal);
    const began = performance.now();
    let pause = 1000;
    try {
      const response = await request(path, {
        headers: { ...acceptEvents, "Last-Event-ID": after ?? "" },
        signal: AbortSignal.any([signal, attempt.signal]),
      });
      report?.(true);
      if (!hasSlot) {
        setTimeout(() => attempt.abort(), briefReadMilliseconds);
        // A long history is slow to open, and should not keep the server busy.
        pause = Math.min(Math.max(pause, 5 * (performance.now() - began)), 10_000);
      }
      for await (const event of eventsOf(response)) {
        after = event.id ?? after;
        take(event.data, event.name, event.id);
      }
    } catch (error) {
      if (error instanceof ApiError && !error.mayPass) throw error;
      if (!signal.aborted && !attempt.signal.aborted) report?.(false);
    } finally {
      attempt.abort();
    }
    if (!isOver()) await sleep(pause, signal);
    await untilVisible(signal);
  }
}
