// Numbers, times and names as people read them.

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/** @param {number} number @param {string} noun */
export const counted = (number, noun, plural = `${noun}s`) =>
  `${count(number)} ${number === 1 ? noun : plural}`;

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} code Such as `rolling_back`. */
export const inWords = (code) => capitalized(code.replaceAll("_", " "));

/** @param {number} amount */
export function bytes(amount) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(amount, 1)) / 10), units.length - 1);
  return `${Number((amount / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** @param {number} amount */
export const mebibytes = (amount) => bytes(amount * 1024 * 1024);

/** @param {MachineSize | null} size */
export const machine = (size) => (size ? `${size.vcpu} vCPU · ${mebibytes(size.memory_mib)}` : "–");

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = milliseconds / 1000;
  if (seconds < 1) return `${milliseconds} ms`;
  if (seconds < 60) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.round(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** @param {string} time */
export function relative(time) {
  const passed = Date.now() - Date.parse(time);
  if (Math.abs(passed) < 60_000) return passed < -5000 ? "within a minute" : "just now";
  return passed > 0 ? `${duration(passed)} ago` : `in ${duration(-passed)}`;
}

/** In the browser's zone, as `2026-01-31 17:04:05.123`. @param {string} time */
export function localTime(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return time;
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, -1).replace("T", " ");
}

/** The end of an id, since its start is a time that its neighbours share. @param {string} id */
export const shortId = (id) => id.slice(-12);

/** @param {Sandbox} sandbox */
export const nameOf = (sandbox) => sandbox.name?.trim() || shortId(sandbox.id);

/** @param {Sandbox} sandbox */
export const labelsOf = ({ metadata }) =>
  Object.entries(metadata).map(([key, value]) => `${key}=${value}`);

/** A token's name, or else the end of its id. @param {string} principal */
export const shortPrincipal = (principal) =>
  principal.startsWith("tok_") ? `token ${shortId(principal)}` : principal.split("/tok_")[0];

/** As it would be typed. Of `sh -c SCRIPT`, the script. @param {string[]} argv */
export function commandLine(argv) {
  const flags = argv.slice(1, -1).join(" ");
  if (/^(\/bin\/)?(ba)?sh$/.test(argv[0]) && /^(-l )?-l?c$/.test(flags))
    return argv[argv.length - 1];
  return argv
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
}

/** @param {string} state @returns {Tone} */
export function toneOfState(state) {
  /** @type {Record<string, Tone>} */
  const settled = {
    running: "good",
    paused: "warn",
    suspended: "info",
    stopped: "plain",
    deleted: "plain",
    failed: "bad",
  };
  return settled[state] ?? "busy";
}
