// The templates that sandboxes can start from.

import { listAll } from "../api/client.js";
import { session } from "../api/session.js";
import { bytes, machine } from "../model/format.js";
import { h } from "../ui/dom.js";
import { searchBox } from "../ui/fields.js";
import { empty, eventually } from "../ui/notices.js";
import { pagedTable } from "../ui/table.js";
import { ago, code } from "../ui/values.js";
import { openCreateDialog } from "./create.js";
import { heading } from "./heading.js";

/** @typedef {TemplateVariant & {description: string | null}} Row */

/** @type {import("../ui/table.js").Column<Row>[]} */
const columns = [
  {
    title: "Template",
    look: "wide",
    cell: ({ reference, description }) =>
      h("div", { class: "two-lines" }, h("strong", {}, reference), h("small", {}, description)),
  },
  { title: "Digest", cell: (row) => code(row.content_hash.replace("sha256:", "").slice(0, 12)) },
  { title: "Default machine", cell: (row) => machine(row.resources) },
  { title: "Size", look: "number", cell: (row) => bytes(row.artifact_size_bytes) },
  { title: "Built", cell: (row) => ago(row.built_at) },
  {
    title: "Actions",
    look: "controls",
    cell: ({ reference }) =>
      session.mayChange &&
      h("button", { onclick: () => openCreateDialog(reference) }, "New sandbox"),
  },
];

/** @param {AbortSignal} signal */
async function templateTable(signal) {
  /** @type {Template[]} */
  const templates = await listAll("/v1/templates", signal);
  const rows = templates.flatMap(({ variants, description }) =>
    variants.map((variant) => ({ ...variant, description })),
  );
  const table = pagedTable("Templates", ({ reference }) => reference, columns);
  const draw = () => {
    const matches = search.matcher();
    table.show(
      rows.filter((row) => matches(() => [row.reference, row.description, row.content_hash])),
      empty("layers", "No such template", [code("airlock template build"), " makes one."]),
    );
  };
  const search = searchBox("Search templates", draw);
  draw();
  return [h("div", { class: "toolbar" }, search.element), table.element];
}

/** @param {AbortSignal} signal */
export const templatesPage = (signal) => [
  heading("Templates", "The images that sandboxes start from."),
  eventually(signal, () => templateTable(signal)),
];
