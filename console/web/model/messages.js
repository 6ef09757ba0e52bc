// The API's codes and field names, in the page's words.

import { capitalized, inWords } from "./format.js";

/** @type {Record<string, string>} */
const reasons = {
  sandbox_stopped: "the sandbox was stopped",
  sandbox_deleted: "the sandbox was deleted",
  rolled_back: "the sandbox went back to an earlier state",
  vmm_exited: "the VM's process ended",
  vm_lost: "the VM was lost",
  guest_kernel_panic: "the guest's kernel panicked",
  guest_shutdown: "the guest shut down",
  template_not_found: "no such template",
};

/** @param {string} code Of a sandbox's state, or of a command's end. */
export const reasonInWords = (code) => reasons[code] ?? inWords(code).toLowerCase();

/** @param {string} code */
export const endOfSession = (code) => `Ended: ${reasonInWords(code)}`;

/** @type {Record<string, string>} As the forms label them. */
const fieldLabels = {
  "resources.memory_mib": "Memory (MiB)",
  "resources.vcpu": "vCPUs",
  count: "Copies",
  since: "From",
};

/** @param {unknown} error */
export function messageOf(error) {
  if (!(error instanceof Error)) return capitalized(String(error));
  const { message, code, field = "" } = /** @type {import("../api/client.js").ApiError} */ (error);
  if (code === "idempotency_conflict") {
    return "The first try did arrive, with the values that it had then. Close this to see the result.";
  }
  const [subject, ...rest] = message.split(" ");
  const label = field.endsWith(subject) && fieldLabels[field];
  return label ? [label, ...rest].join(" ") : capitalized(message);
}
