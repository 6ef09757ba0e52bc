// A browser has six connections to a server for all its windows, so only a few may be kept open.

const slots = 3;

/** Returns whether it has got the lock, which it holds until `signal`.
 * @param {string} name @param {AbortSignal} signal @returns {Promise<boolean>} */
function tryLock(name, signal) {
  return new Promise((resolve) => {
    const hold = (/** @type {Lock | null} */ lock) => {
      resolve(Boolean(lock));
      if (!lock || signal.aborted) return null;
      return new Promise((release) => signal.addEventListener("abort", release));
    };
    navigator.locks.request(name, { ifAvailable: true }, hold).catch(() => resolve(false));
  });
}

/** Returns whether a stream may stay open until `signal`. @param {AbortSignal} signal */
export async function takeStreamSlot(signal) {
  // Locks are missing on plain HTTP beyond loopback.
  for (let slot = 0; navigator.locks && slot < slots; slot++) {
    if (await tryLock(`airlock.stream.${slot}`, signal)) return true;
  }
  return false;
}
