// The programs that started in a step, as the guest's kernel has reported them.

import { getJson, sandboxPath } from "../../api/client.js";
import { bytes, commandLine, count, counted } from "../../model/format.js";
import { processTree } from "../../model/process-tree.js";
import { h } from "../../ui/dom.js";
import { code } from "../../ui/values.js";

const entriesMax = 1000;
const deedsMax = 20;
const indentedLevelsMax = 8;

/** @param {RecordEntry} entry */
function tellDeed({ kind, path = "", from, address, port, count: amount = 0, text }) {
  if (kind === "moved") return `moved ${from} to ${path}`;
  if (kind === "tcp" || kind === "udp") return `${kind.toUpperCase()} to ${address} port ${port}`;
  if (kind === "input") return `got ${bytes(amount)} of input${text ? `: ${text}` : ""}`;
  if (kind === "mount") return `asked for a mount on ${path}`;
  if (kind === "mask") return `had the value of ${text} masked`;
  if (kind === "module") return `loaded the kernel module ${text}`;
  if (kind === "probe") return "loaded a BPF program that can watch the kernel";
  if (kind === "gap") return `Gap: ${text ?? counted(amount, "entry", "entries")}`;
  return `${kind} ${path}`;
}

/** @param {RecordEntry[]} deeds */
const deedLines = (deeds) => [
  deeds.slice(0, deedsMax).map((deed) => h("small", {}, tellDeed(deed).slice(0, 300))),
  deeds.length > deedsMax && h("small", {}, `and ${count(deeds.length - deedsMax)} more`),
];

/** @param {import("../../model/process-tree.js").Program} program */
function programItem({ started, ended, deeds, depth }) {
  const line = commandLine(started.argv ?? [started.path ?? ""]);
  const end = ended && (ended.signal ? `signal ${ended.signal}` : `exit ${ended.code}`);
  const item = h(
    "li",
    { "aria-level": depth + 1 },
    code(line.slice(0, 300) + (started.is_cut || line.length > 300 ? " …" : "")),
    h("small", {}, [started.user, end].filter(Boolean).join(" · ")),
    deedLines(deeds),
  );
  item.style.setProperty("--depth", String(Math.min(depth, indentedLevelsMax)));
  return item;
}

/** @param {string} sandbox @param {{number: number, record_from: number, record_until: number}} step
 * @param {AbortSignal} signal @returns {Promise<Child>} */
export async function programsOfStep(sandbox, step, signal) {
  const query = `from=${step.record_from}&until=${step.record_until}&limit=${entriesMax}`;
  const page = await getJson(`${sandboxPath(sandbox)}/record?${query}`, { signal });
  const { programs, others } = processTree(page.data);
  if (!programs.length && !others.length) return h("p", {}, "Nothing of them is stored.");
  return [
    h("ul", { class: "programs", "aria-label": "Programs" }, programs.map(programItem)),
    h("div", { class: "programs" }, deedLines(others)),
    page.next_cursor &&
      h("p", {}, "This is the start. ", code(`airlock record --step ${step.number}`), " has all."),
  ];
}
