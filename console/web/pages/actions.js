// What can be done to a sandbox in each state.

import { freshKey, getJson, listAll, outcomeOf, sandboxPath } from "../api/client.js";
import { session } from "../api/session.js";
import { bytes, capitalized, counted, localTime, nameOf, shortId } from "../model/format.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, field } from "../ui/fields.js";
import { announced, reportFailure } from "../ui/notices.js";

/**
 * @typedef {object} Action
 * @property {string} verb The API's.
 * @property {[string, string, string]} words To order it, while it lasts, and afterwards.
 * @property {string} [title] Of its dialog, before the sandbox's name. By default the order.
 * @property {string[]} [from] The states that allow it. With none, all do.
 * @property {string} [warning] What is lost.
 * @property {(sandbox: Sandbox) => Child | Promise<Child>} [form]
 * @property {(values: Record<string, string>) => object} [body]
 */

const withMemory = ["running", "paused", "suspended"];
const settled = [...withMemory, "stopped", "failed"];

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

/** @param {string} whose */
const copiesField = (whose) =>
  field(
    "Copies",
    h("input", { name: "count", type: "number", min: 1, max: 100, value: 1, required: true }),
    `Each gets ${whose} memory, files and running processes.`,
  );

/**
 * A fork succeeds even if none of its copies could start.
 * @param {string} lead @param {{error?: {message: string}}[]} copies
 * @returns {import("../ui/notices.js").Outcome}
 */
function outcomeOfFork(lead, copies) {
  const errors = copies.flatMap(({ error }) => (error ? [capitalized(error.message)] : []));
  const running = copies.length - errors.length;
  const tally = `${running} of ${counted(copies.length, "copy", "copies")} started`;
  const text = [`${lead}: ${tally}`, ...[...new Set(errors)].slice(0, 3)].join(". ");
  return { tone: !errors.length ? "good" : running ? "warn" : "bad", text };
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
    form: () => copiesField("this sandbox's"),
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
    from: settled,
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
async function begin(action, sandbox, changed) {
  const { verb, words, title = words[0], warning, form, body } = action;
  const [order, doing, done] = words;
  const name = nameOf(sandbox);
  const tenant = session.chosenTenant;
  const submit = async (values = {}, key = freshKey()) => {
    const path = sandboxPath(sandbox.id);
    const accepted = await (verb === "delete"
      ? getJson(path, { method: "DELETE", key, tenant })
      : getJson(`${path}:${verb}`, { json: body?.(values) ?? {}, key, tenant }));
    changed();
    const told =
      verb === "fork"
        ? (/** @type {any} */ { results }) => outcomeOfFork(`Fork of ${name}`, results)
        : `${done} ${name}`;
    const outcome = () => outcomeOf(accepted.operation_id, tenant);
    announced(`${doing} ${name}`, told, outcome).then(changed);
  };
  if (!warning && !form) return submit();
  const content = [warning && h("p", {}, warning), await form?.(sandbox)];
  openDialog({ title: `${title} ${name}`, content, verb: order, destroys: !!warning, submit });
}

/** @param {Action[]} offered @param {Sandbox} sandbox @param {() => void} changed
 * @returns {import("../ui/menu.js").MenuItem[]} */
function menuItems(offered, sandbox, changed) {
  if (!session.mayChange || sandbox.state === "deleted") return [];
  // A sandbox whose create failed has no disk, so it can only be deleted.
  const allows = (/** @type {Action} */ { from }) =>
    !from || (from.includes(sandbox.state) && sandbox.machine !== null);
  return offered.filter(allows).map((action) => ({
    label: action.words[0],
    destroys: Boolean(action.warning),
    run: () => reportFailure(begin(action, sandbox, changed)),
  }));
}

/** The most likely comes first. @param {Sandbox} sandbox */
export const actionsFor = (sandbox, changed = () => {}) => menuItems(actions, sandbox, changed);

/** @param {Sandbox} sandbox @param {number} step */
export function actionsAtStep(sandbox, step) {
  /** @type {Action[]} */
  const offered = [
    {
      verb: "rewind",
      words: ["Rewind", "Rewinding", "Rewound"],
      from: settled,
      warning:
        `Its files, memory and processes go back to step ${step}, and open commands and ` +
        "terminals end. What it has now is kept as a step, so this can be undone.",
      body: () => ({ step }),
    },
    {
      verb: "fork",
      words: ["Fork from here", "Forking", "Forked"],
      title: `Fork step ${step} of`,
      from: settled,
      form: () => copiesField(`step ${step}'s`),
      body: ({ count }) => ({ count: Number(count), at: step }),
    },
  ];
  return menuItems(offered, sandbox, () => {});
}
