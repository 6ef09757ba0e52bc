// The live list of sandboxes.

import { getJson } from "../api/client.js";
import { session } from "../api/session.js";
import { poll } from "../api/waiting.js";
import { loadFleet } from "../model/fleet.js";
import { counted, inWords, labelsOf, machine, nameOf } from "../model/format.js";
import { reasonInWords } from "../model/messages.js";
import { h, redraw } from "../ui/dom.js";
import { checkbox, filterChoice, searchBox } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { menuButton } from "../ui/menu.js";
import { banner, empty, troubleBanner } from "../ui/notices.js";
import { currentRoute, noteQuery, sandboxLink } from "../ui/routes.js";
import { pagedTable } from "../ui/table.js";
import { ago, stateBadge } from "../ui/values.js";
import { actionsFor } from "./actions.js";
import { capacityGauges } from "./capacity.js";
import { openCreateDialog } from "./create.js";
import { heading } from "./heading.js";

const states = ["running", "paused", "suspended", "stopped", "failed", "deleted"];

/** @param {Sandbox} sandbox */
export const sandboxCell = (sandbox) =>
  h(
    "div",
    { class: "two-lines" },
    h("a", { href: sandboxLink(sandbox.id) }, nameOf(sandbox)),
    h("small", { class: "mono" }, sandbox.id),
  );

/** @param {Sandbox} sandbox */
function labelledSandboxCell(sandbox) {
  const cell = sandboxCell(sandbox);
  const labels = labelsOf(sandbox).map((label) => h("code", {}, label.slice(0, 200)));
  if (labels.length) cell.append(h("small", { class: "labels" }, labels));
  return cell;
}

/** @param {Sandbox} sandbox */
export const stateCell = ({ state, state_reason: reason }) => [
  stateBadge(state),
  reason && h("small", { title: reason.message }, " ", reasonInWords(reason.code)),
];

/** @param {() => void} refresh @returns {import("../ui/table.js").Column<Sandbox>[]} */
const columns = (refresh) => [
  { title: "Sandbox", look: "wide", cell: labelledSandboxCell },
  { title: "State", cell: stateCell },
  { title: "Template", look: "capped", cell: (sandbox) => sandbox.template },
  { title: "Machine", cell: (sandbox) => machine(sandbox.machine) },
  { title: "Created", cell: (sandbox) => ago(sandbox.created_at) },
  {
    title: "Actions",
    look: "controls",
    cell: (each) => menuButton(`Actions for ${nameOf(each)}`, actionsFor(each, refresh), "quiet"),
  },
];

/** @param {string} sought @param {boolean} hasAny */
function whenNoneShown(sought, hasAny) {
  if (/^sbx_[0-9a-f-]{36}$/.test(sought)) {
    const link = h("a", { href: sandboxLink(sought) }, "Look it up");
    return empty("box", "It is not in this list", "It may have been deleted.", link);
  }
  if (hasAny) return empty("box", "No sandbox matches", "Change the search or the filters.");
  return empty("box", "No sandboxes yet", "Those made here or through the API appear at once.");
}

/** @param {AbortSignal} signal */
export function fleetPage(signal) {
  /** @type {Sandbox[] | null} */
  let fleet = null;
  let showsDeleted = currentRoute().query.has("deleted");
  const gauges = h("div", { class: "gauges" });
  const partialNote = h("div");
  const tally = h("small", { class: "tally" });
  const trouble = troubleBanner();
  const search = searchBox("Search by name, id or key=value", refilter);
  const state = filterChoice(
    "state",
    "State",
    { "": "Any state", ...Object.fromEntries(states.map((each) => [each, inWords(each)])) },
    reload,
  );
  const deleted = checkbox("Show deleted", {
    checked: showsDeleted,
    onchange: ({ target }) => {
      showsDeleted = target.checked;
      noteQuery({ deleted: showsDeleted ? "true" : "" });
      reload();
    },
  });
  const table = pagedTable(
    "Sandboxes",
    ({ id }) => id,
    columns(() => refresh()),
  );

  function draw() {
    if (!fleet) return;
    const matches = search.matcher();
    const shown = fleet.filter(
      (each) =>
        (!state.value || each.state === state.value) &&
        matches(() => [each.name, each.id, each.template, ...labelsOf(each)]),
    );
    table.show(shown, whenNoneShown(search.element.value.trim(), fleet.length > 0));
    tally.textContent = counted(shown.length, "sandbox", "sandboxes");
  }

  function refilter() {
    draw();
    table.rewind();
  }

  function reload() {
    refilter();
    refresh();
  }

  /** The first page is shown before the rest has come. @param {Sandbox[]} soFar */
  function showEarly(soFar) {
    if (fleet && fleet !== soFar) return;
    fleet = soFar;
    draw();
  }

  async function load() {
    const [capacity, { sandboxes, lack }] = await Promise.all([
      getJson("/v1/capacity", { signal }),
      loadFleet(showsDeleted || state.value === "deleted", signal, showEarly),
    ]);
    redraw(gauges, capacity, () => capacityGauges(capacity));
    redraw(partialNote, lack, () => lack !== "" && banner("info", lack));
    fleet = sandboxes;
    draw();
  }

  const refresh = poll(signal, load, trouble.report);
  const create = h("button", { class: "primary", onclick: () => openCreateDialog() });
  create.append(icon("plus"), "New sandbox");
  return [
    heading("Sandboxes", "Each is a virtual machine of its own.", session.mayChange && create),
    trouble.element,
    gauges,
    h("div", { class: "toolbar" }, search.element, state, deleted, tally),
    partialNote,
    table.element,
  ];
}
