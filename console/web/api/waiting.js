// Timers that end with the page that started them.

/** @param {number} milliseconds @param {AbortSignal} [signal] @returns {Promise<void>} */
export function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const timer = setTimeout(finish, milliseconds);
    signal?.addEventListener("abort", finish);
  });
}

/** @param {AbortSignal} signal */
export async function untilVisible(signal) {
  while (document.hidden && !signal.aborted) await sleep(300, signal);
}

/**
 * Repeats `work` while the tab is visible. The slower it is, the rarer, so that a large fleet does
 * not keep the server busy. Returns a function that brings the next turn forward.
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} work
 * @param {(error: unknown) => void} report Gets null after a turn that succeeded.
 */
export function poll(signal, work, report) {
  let rest = new AbortController();
  (async () => {
    while (!signal.aborted) {
      rest = new AbortController();
      const began = performance.now();
      const error = await work().then(
        () => null,
        (thrown) => thrown,
      );
      if (signal.aborted) return;
      report(error);
      const pause = Math.min(Math.max(2000, 10 * (performance.now() - began)), 30_000);
      if (!rest.signal.aborted) await sleep(pause, rest.signal);
      await untilVisible(signal);
    }
  })();
  return () => rest.abort();
}

/** Makes one call of `work` out of all that come within `milliseconds`.
 * @param {number} milliseconds @param {() => void} work */
export function batched(milliseconds, work) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    setTimeout(() => {
      waiting = false;
      work();
    }, milliseconds);
  };
}
