// The form for a new sandbox.

import { freshKey, getJson, listAll } from "../api/client.js";
import { openDialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { choice, field } from "../ui/fields.js";
import { go, sandboxLink } from "../ui/routes.js";

/** @param {Record<string, string>} values */
async function create({ name, template, vcpu, memory, network }) {
  const json = {
    template,
    name: name || undefined,
    resources: { vcpu: Number(vcpu) || undefined, memory_mib: Number(memory) || undefined },
    network_policy: network ? { egress: { default_action: network } } : undefined,
  };
  const accepted = await getJson("/v1/sandboxes", { json, headers: freshKey() });
  go(sandboxLink(accepted.sandbox_id));
}

export function openCreateDialog(template = "seed:latest") {
  const suggestions = h("datalist", { id: "templates" });
  listAll("/v1/templates").then(
    (/** @type {Template[]} */ templates) => {
      const variants = templates.flatMap((each) => each.variants);
      fill(
        suggestions,
        variants.map(({ reference }) => h("option", { value: reference })),
      );
    },
    () => {}, // A name can still be typed.
  );
  const quantity = (/** @type {string} */ name, /** @type {number} */ min) =>
    h("input", { name, type: "number", min, placeholder: "The template's" });
  const reach = { "": "As the template has it", deny: "None", allow: "Every public address" };
  const content = [
    field("Name", h("input", { name: "name", placeholder: "Optional", autocomplete: "off" })),
    field(
      "Template",
      h("input", { name: "template", value: template, list: "templates", required: true }),
    ),
    suggestions,
    h(
      "div",
      { class: "field-row" },
      field("vCPUs", quantity("vcpu", 1)),
      field("Memory (MiB)", quantity("memory", 128)),
    ),
    field("Network access", choice(reach, { name: "network" })),
  ];
  openDialog({ title: "New sandbox", content, verb: "Create", submit: create });
}
