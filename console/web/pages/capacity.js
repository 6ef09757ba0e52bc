// How much of the tenant's quota, and of the host, is in use.

import { count, mebibytes } from "../model/format.js";
import { h } from "../ui/dom.js";

/**
 * @param {string} title @param {number} used @param {number | null} limit
 * @param {(amount: number) => string} format @param {string} note
 */
function gauge(title, used, limit, format, note) {
  const share = limit ? Math.min(used / limit, 1) : 0;
  const level = h("div", { class: share >= 0.9 ? "bad" : share >= 0.75 ? "warn" : "busy" });
  level.style.width = `${100 * share}%`;
  return h(
    "section",
    { class: "card gauge", "aria-label": title },
    h("h2", {}, title),
    h(
      "p",
      {},
      h("strong", {}, format(used)),
      limit === null ? " (no limit)" : ` of ${format(limit)}`,
    ),
    h("div", { class: "level" }, level),
    h("small", {}, note),
  );
}

/** @param {Capacity} capacity */
export function capacityGauges({ tenant, host }) {
  const { sandboxes, running, memory_mib, limits } = tenant;
  const own = [
    gauge("Sandboxes", sandboxes, limits.sandboxes, count, `${count(running)} with a VM`),
    gauge("Memory", memory_mib, limits.memory_mib, mebibytes, "Given to their VMs"),
  ];
  if (!host) return own;
  const free = `Free: ${mebibytes(host.free_memory_mib)}, and ${mebibytes(host.free_disk_mib)} of disk`;
  return [
    own,
    gauge("Host VMs", host.running, host.running_max, count, `${count(host.waiting)} waiting`),
    gauge("Host memory", host.memory_mib, host.memory_mib_max, mebibytes, free),
  ];
}
