// How the files of two steps differ.

import { getJson, sandboxPath } from "../../api/client.js";
import { count } from "../../model/format.js";
import { h, multiline } from "../../ui/dom.js";
import { badge, code } from "../../ui/values.js";

const filesMax = 100;
const linesMax = 500;

/** @type {Record<string, Tone>} */
const tones = { added: "good", removed: "bad", modified: "plain", "+": "good", "-": "bad" };
/** @type {Record<string, string>} */
const omissions = { binary: "It is not text.", too_large: "It is too large to compare." };

/** @param {string} hunks */
function hunkLines(hunks) {
  const lines = hunks.replaceAll("\r\n", "\n").split("\n").slice(0, -1);
  const line = (/** @type {string} */ text) =>
    h("span", { class: tones[text[0]] }, multiline(`${text.slice(0, 1000)}\n`));
  return [
    h("pre", { class: "snippet hunks" }, lines.slice(0, linesMax).map(line)),
    lines.length > linesMax && h("small", {}, `and ${count(lines.length - linesMax)} more lines`),
  ];
}

/** @param {{path: string, status: string, hunks: string | null, omitted: string | null}} file */
function fileDifference({ path, status, hunks, omitted }) {
  const remark = omissions[omitted ?? ""] ?? "No line of it differs.";
  return h(
    "div",
    { class: "difference" },
    h("div", {}, badge(tones[status], status), " ", code(path)),
    hunks ? hunkLines(hunks) : h("small", {}, remark),
  );
}

/** @param {string} sandbox @param {number} from @param {number} to
 * @param {AbortSignal} signal @returns {Promise<Child>} */
export async function diffOfSteps(sandbox, from, to, signal) {
  const { files } = await getJson(`${sandboxPath(sandbox)}/diff?from=${from}&to=${to}`, { signal });
  if (!files.length) return h("p", {}, "No file differs.");
  const others = files.length - filesMax;
  return [
    files.slice(0, filesMax).map(fileDifference),
    others > 0 && h("p", {}, code("airlock diff"), ` has ${count(others)} more files.`),
  ];
}
