// The tree of forks.

import { poll } from "../api/waiting.js";
import { forkTree, loadFleet } from "../model/fleet.js";
import { count, shortId } from "../model/format.js";
import { h, redraw } from "../ui/dom.js";
import { banner, empty, troubleBanner } from "../ui/notices.js";
import { pagedTable } from "../ui/table.js";
import { ago, badge } from "../ui/values.js";
import { sandboxCell, stateCell } from "./fleet.js";
import { heading } from "./heading.js";

/** @typedef {import("../model/fleet.js").Branch} Branch */

/** @param {Branch} branch @param {string} [current] */
function branchCell({ sandbox, rails, depth, children }, current) {
  const rail = (/** @type {boolean} */ goesOn, /** @type {number} */ level) =>
    h("span", {
      class: `rail ${goesOn ? "goes-on" : ""} ${level === rails.length - 1 ? "turns" : ""}`,
    });
  return h(
    "div",
    { class: "branch", "data-depth": depth },
    rails.map(rail),
    h("span", { class: `rail node ${children ? "has-children" : ""}` }),
    sandboxCell(sandbox),
    sandbox.id === current && badge("busy", "This one"),
  );
}

/** @param {Branch} branch */
function originOf({ sandbox: { snapshot_id, parent_id, template }, parentName }) {
  if (snapshot_id) return `Snapshot ${parentName ? `of ${parentName}` : shortId(snapshot_id)}`;
  return parent_id ? `Fork of ${parentName || shortId(parent_id)}` : template;
}

/** @param {AbortSignal} signal @param {string} [member] Shows only this sandbox's family. */
export function forkTable(signal, member) {
  /** @type {import("../ui/table.js").Column<Branch>[]} */
  const columns = [
    { title: "Sandbox", look: "wide tree", cell: (branch) => branchCell(branch, member) },
    { title: "State", cell: ({ sandbox }) => stateCell(sandbox) },
    { title: "Made from", look: "capped", cell: originOf },
    { title: "Children", look: "number", cell: ({ children }) => count(children) },
    { title: "Created", cell: ({ sandbox }) => ago(sandbox.created_at) },
  ];
  const table = pagedTable("Forks", ({ sandbox }) => sandbox.id, columns);
  const trouble = troubleBanner();
  const partialNote = h("div");
  const load = async () => {
    const { sandboxes, lack } = await loadFleet(true, signal);
    const branches = forkTree(sandboxes);
    const root = branches.find(({ sandbox }) => sandbox.id === member)?.root;
    redraw(partialNote, lack, () => lack !== "" && banner("info", lack));
    table.show(
      member ? branches.filter((branch) => branch.root === root) : branches,
      empty("fork", "No forks", "A fork copies a sandbox with its memory, files and processes."),
    );
  };
  poll(signal, load, trouble.report);
  return [trouble.element, partialNote, table.element];
}

/** @param {AbortSignal} signal */
export const forksPage = (signal) => [
  heading("Forks", "Which sandbox was copied from which, deleted ones included."),
  forkTable(signal),
];
