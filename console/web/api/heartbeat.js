// Notices a server that has stopped answering but keeps its connections open.

import { sleep, untilVisible } from "./waiting.js";

const intervalMilliseconds = 2000;
const timeoutMilliseconds = 5000;

/**
 * @param {AbortSignal} signal
 * @param {(lastAnswer: string | null) => void} report Gets null while the server answers.
 */
export async function watchServer(signal, report) {
  let lastAnswer = new Date().toISOString();
  while (!signal.aborted) {
    const timeout = AbortSignal.timeout(timeoutMilliseconds);
    try {
      await fetch("/healthz", { signal: timeout, credentials: "omit", cache: "no-store" });
      lastAnswer = new Date().toISOString();
      report(null);
    } catch {
      // A refused connection fails the page's own requests too, and those say so.
      if (timeout.aborted) report(lastAnswer);
    }
    await sleep(intervalMilliseconds, signal);
    await untilVisible(signal);
  }
}
