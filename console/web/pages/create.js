// The form for a new sandbox.

import { getJson, listAll } from "../api/client.js";
import { messageOf } from "../model/messages.js";
import { openDialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { choice, field } from "../ui/fields.js";
import { go, sandboxLink } from "../ui/routes.js";

// The server lists one of these only once it has been built, which its first use does.
const stockTemplates = ["seed:latest", "base:latest", "code-interpreter-v1:latest"];

/** @param {Record<string, string>} values @param {string} key */
async function create({ name, template, vcpu, memory, network, steps }, key) {
  const json = {
    template,
    name: name || undefined,
    resources: { vcpu: Number(vcpu) || undefined, memory_mib: Number(memory) || undefined },
    network_policy: network ? { egress: { default_action: network } } : undefined,
    steps: steps ? steps === "on" : undefined,
  };
  const accepted = await getJson("/v1/sandboxes", { json, key });
  go(sandboxLink(accepted.sandbox_id));
}

/** A choice and not free text, since the server accepts a create from an unknown template.
 * @param {string} chosen */
function templateField(chosen) {
  const select = choice({ [chosen]: chosen }, { name: "template" });
  const trouble = h("small");
  const offer = (/** @type {string[]} */ built) => {
    const option = (/** @type {string} */ value) =>
      h("option", { value, selected: value === select.value }, value);
    fill(select, [...new Set([chosen, ...built, ...stockTemplates])].sort().map(option));
  };
  listAll("/v1/templates").then(
    (/** @type {Template[]} */ templates) =>
      offer(templates.flatMap(({ variants }) => variants.map(({ reference }) => reference))),
    (error) => {
      offer([]);
      fill(trouble, `Your own templates could not be listed. ${messageOf(error)}`);
    },
  );
  const made = field("Template", select);
  made.append(trouble);
  return made;
}

export function openCreateDialog(template = stockTemplates[0]) {
  const quantity = (/** @type {string} */ name, /** @type {number} */ min) =>
    h("input", { name, type: "number", min, placeholder: "The template's" });
  const reach = { "": "As the template has it", deny: "None", allow: "Every public address" };
  const content = [
    field("Name", h("input", { name: "name", placeholder: "Optional", autocomplete: "off" })),
    templateField(template),
    h(
      "div",
      { class: "field-row" },
      field("vCPUs", quantity("vcpu", 1)),
      field("Memory (MiB)", quantity("memory", 128)),
    ),
    field("Network access", choice(reach, { name: "network" })),
    field(
      "Take steps",
      choice(
        { "": "As the template or the tenant has it", on: "Yes", off: "No" },
        { name: "steps" },
      ),
      "Saves the sandbox after each command, so that it can be rewound.",
    ),
  ];
  openDialog({ title: "New sandbox", content, verb: "Create", submit: create });
}
