// What can be done to a sandbox in each state.

import { freshKey, getJson, listAll, outcomeOf, sandboxPath } from "../api/client.js";
import { session } from "../api/session.js";
import { bytes, localTime, nameOf, shortId } from "../model/format.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, field } from "../ui/fields.js";
import { announced, messageOf, toast } from "../ui/notices.js";

/**
 * @typedef {object} Action
 * @property {string} verb The API's.
 * @property {[string, string, string]} words To order it, while it lasts, and afterwards.
 * @property {string[]} [from] The states that allow it. With none, all do.
 * @property {string} [warning] What is lost.
 * @property {(sandbox: Sandbox) => Child | Promise<Child>} [form]
 * @property {(values: Record<string, string>) => object} [body]
 */

const withMemory = ["running", "paused", "suspended"];

/** @param {Sandbox} sandbox */
async function snapshotField({ id }) {
  const snapshots = await listAll(`${sandboxPath(id)}/snapshots`);
  if (!snapshots.length) throw new Error("This sandbox has no snapshot to roll back to.");
  const labels = snapshots.map((each) => [
    each.id,
    `${each.label ?? shortId(each.id)}, of ${localTime(each.created_at).slice(0, -4)}` +
      (typeof each.own_bytes === "number"
        ? ` (${bytes(each.own_bytes)} own, ${bytes(each.shared_bytes)} shared)`
        : ""),
  ]);
  return field("Snapshot", choice(Object.fromEntries(labels), { name: "snapshot" }));
}

/** @type {Action[]} */
const actions = [
  { verb: "resume", words: ["Resume", "Resuming", "Resumed"], from: ["paused"] },
  { verb: "wake", words: ["Wake", "Waking", "Woke"], from: ["suspended"] },
  { verb: "start", words: ["Start", "Starting", "Started"], from: ["stopped", "failed"] },
  { verb: "pause", words: ["Pause", "Pausing", "Paused"], from: ["running"] },
  { verb: "suspend", words: ["Suspend", "Suspending", "Suspended"], from: ["running", "paused"] },
  {
    verb: "fork",
    words: ["Fork", "Forking", "Forked"],
    from: withMemory,
    form: () =>
      field(
        "Copies",
        h("input", { name: "count", type: "number", min: 1, max: 100, value: 1, required: true }),
        "Each gets this sandbox's memory, files and running processes.",
      ),
    body: ({ count }) => ({ count: Number(count) }),
  },
  {
    verb: "checkpoint",
    words: ["Snapshot", "Taking a snapshot of", "Took a snapshot of"],
    from: withMemory,
    form: () => field("Label", h("input", { name: "label" }), "Optional."),
    body: ({ label }) => (label ? { label } : {}),
  },
  {
    verb: "rollback",
    words: ["Roll back", "Rolling back", "Rolled back"],
    from: [...withMemory, "stopped", "failed"],
    warning: "All that has happened in it since the snapshot is lost.",
    form: snapshotField,
    body: ({ snapshot }) => ({ snapshot_name: snapshot, auto_restart: true }),
  },
  {
    verb: "stop",
    words: ["Stop", "Stopping", "Stopped"],
    from: withMemory,
    warning: "Its processes and memory are lost. Its disk is kept.",
  },
  {
    verb: "kill",
    words: ["Kill", "Killing", "Killed"],
    from: withMemory,
    warning: "Its processes and memory are lost, and so are writes that it has not synced.",
  },
  {
    verb: "delete",
    words: ["Delete", "Deleting", "Deleted"],
    warning: "Its memory and disk are lost for good. Its history, output and snapshots are kept.",
  },
];

/** @param {Action} action @param {Sandbox} sandbox @param {() => void} changed */
async function begin({ verb, words: [order, doing, done], warning, form, body }, sandbox, changed) {
  const name = nameOf(sandbox);
  const submit = async (values = {}) => {
    const path = sandboxPath(sandbox.id);
    const headers = freshKey();
    const accepted = await (verb === "delete"
      ? getJson(path, { method: "DELETE", headers })
      : getJson(`${path}:${verb}`, { json: body?.(values) ?? {}, headers }));
    changed();
    const outcome = () => outcomeOf(accepted.operation_id);
    announced(`${doing} ${name}`, `${done} ${name}`, outcome).then(changed);
  };
  if (!warning && !form) return submit();
  const content = [warning && h("p", {}, warning), await form?.(sandbox)];
  openDialog({ title: `${order} ${name}`, content, verb: order, destroys: !!warning, submit });
}

/** The most likely comes first.
 * @param {Sandbox} sandbox @returns {import("../ui/menu.js").MenuItem[]} */
export function actionsFor(sandbox, changed = () => {}) {
  if (!session.mayChange || sandbox.state === "deleted") return [];
  return actions
    .filter(({ from }) => from?.includes(sandbox.state) ?? true)
    .map((action) => ({
      label: action.words[0],
      destroys: Boolean(action.warning),
      run: () => begin(action, sandbox, changed).catch((error) => toast("bad", messageOf(error))),
    }));
}
