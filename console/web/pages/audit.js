// Signed exports, of a tenant or of one sandbox.

import { download, save } from "../api/bytes.js";
import { getJson, sandboxPath } from "../api/client.js";
import { session } from "../api/session.js";
import { openDialog } from "../ui/dialog.js";
import { h, multiline } from "../ui/dom.js";
import { checkbox, choice, field, valuesOf } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { announced, eventually } from "../ui/notices.js";
import { heading } from "./heading.js";

const exportFields = () => [
  field("Format", choice({ jsonl: "JSON Lines, signed", csv: "CSV" }, { name: "format" })),
  checkbox("Include the output of commands", { name: "output" }),
];

/** @param {string} path @param {string} subject @param {Record<string, string>} values */
function downloadExport(path, subject, { format, output, since, until }) {
  const query = new URLSearchParams();
  if (format === "csv") query.set("format", format);
  if (output) query.set("output", "true");
  if (since) query.set("since", new Date(since).toISOString());
  if (until) query.set("until", new Date(until).toISOString());
  return download(`${path}?${query}`, `audit-${subject}.${format}`);
}

/** @param {string} id */
export function openExportDialog(id) {
  openDialog({
    title: "Export the audit trail",
    content: [h("p", {}, "Who did what in this sandbox, and when."), exportFields()],
    verb: "Download",
    submit: (values) => downloadExport(`${sandboxPath(id)}/audit`, id, values),
  });
}

function tenantExportForm() {
  const time = (/** @type {string} */ name) => h("input", { name, type: "datetime-local" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    announced("Exporting", "Exported", () =>
      downloadExport("/v1/audit", session.tenant, valuesOf(form)),
    );
  };
  const form = h(
    "form",
    { class: "card padded", onsubmit },
    h("h2", {}, `Export the tenant “${session.tenant}”`),
    h(
      "p",
      {},
      "Lifecycle, commands, exits, file calls and network decisions of all its sandboxes.",
    ),
    h("div", { class: "field-row" }, field("From", time("since")), field("Until", time("until"))),
    exportFields(),
    h("div", {}, h("button", { class: "primary" }, icon("download"), "Download")),
  );
  return form;
}

/** @param {AbortSignal} signal */
async function publicKey(signal) {
  const { pem } = await getJson("/v1/audit/key", { signal });
  const onclick = () => save(pem, "airlock-audit.pem");
  return h(
    "div",
    { class: "stack" },
    h("pre", { class: "snippet" }, multiline(pem)),
    h("div", {}, h("button", { onclick }, icon("download"), "Save the public key")),
  );
}

/** @param {AbortSignal} signal */
export const auditPage = (signal) => [
  heading("Audit", "Proof of what happened, which anyone can check without this server."),
  h(
    "div",
    { class: "halves" },
    tenantExportForm(),
    h(
      "section",
      { class: "card padded" },
      h("h2", {}, "Verify an export"),
      h("p", {}, "Any line that is edited, dropped, reordered or cut off makes this fail."),
      h("pre", { class: "snippet" }, "airlock audit verify FILE --key airlock-audit.pem"),
      h("p", {}, "This server's public key proves where the file came from."),
      eventually(signal, () => publicKey(signal)),
    ),
  ),
];
