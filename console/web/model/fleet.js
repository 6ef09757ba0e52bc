// A tenant's sandboxes, and how they descend from each other.

import { pages } from "../api/client.js";
import { count, nameOf } from "./format.js";

const fleetSizeMax = 10_000;

/**
 * Newest first. `lack` says in words what is left out, if anything.
 * @param {boolean} withDeleted @param {AbortSignal} signal
 * @param {(soFar: Sandbox[]) => void} [progress]
 */
export async function loadFleet(withDeleted, signal, progress) {
  /** @type {Sandbox[]} */
  const sandboxes = [];
  const path = `/v1/sandboxes${withDeleted ? "?include_deleted=true" : ""}`;
  /** @type {Set<string>} */
  const missingNodes = new Set();
  for await (const page of pages(path, signal, missingNodes)) {
    if (page.length && sandboxes.length >= fleetSizeMax) {
      const lack = `Only the newest ${count(fleetSizeMax)} sandboxes are here. A whole id finds any.`;
      return { sandboxes, lack };
    }
    sandboxes.push(...page);
    progress?.(sandboxes);
  }
  const nodes = [...missingNodes].join(", ");
  return {
    sandboxes,
    lack: nodes && `The sandboxes of nodes that are down are missing: ${nodes}.`,
  };
}

/**
 * @typedef {object} Branch
 * @property {Sandbox} sandbox
 * @property {string} root The id of its oldest known ancestor.
 * @property {string} parentName Empty if it has no known parent.
 * @property {number} depth
 * @property {boolean[]} rails For the first levels: whether a sibling follows there.
 * @property {number} children
 */

const railsMax = 16;

/**
 * The families of two or more, newest first, each depth first.
 * @param {Sandbox[]} sandboxes Newest first.
 */
export function forkTree(sandboxes) {
  /** @type {Map<string | null, Sandbox[]>} */
  const childrenOf = new Map(sandboxes.map(({ id }) => [id, []]));
  for (const sandbox of sandboxes) childrenOf.get(sandbox.parent_id)?.push(sandbox);
  const childrenUnder = (/** @type {Sandbox} */ { id }) => childrenOf.get(id) ?? [];

  const waiting = sandboxes
    .filter((sandbox) => !childrenOf.has(sandbox.parent_id) && childrenUnder(sandbox).length)
    .map((sandbox) => ({ sandbox, root: sandbox.id, parentName: "", depth: 0, rails: Array(0) }))
    .reverse();
  /** @type {Branch[]} */
  const branches = [];
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const children = childrenUnder(next.sandbox);
    branches.push({ ...next, children: children.length });
    for (const [index, sandbox] of children.entries()) {
      const rails = [...next.rails.slice(0, railsMax - 1), index > 0];
      waiting.push({
        sandbox,
        root: next.root,
        parentName: nameOf(next.sandbox),
        depth: next.depth + 1,
        rails,
      });
    }
  }
  return branches;
}
