// Puts events into words.

import { bytes, counted, duration, inWords, machine, shortId, toneOfState } from "./format.js";

/** @param {(string | false | null | undefined | 0)[]} parts */
const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {Command} command @returns {{tone: Tone, text: string}} */
export function outcomeOfCommand({ started, ended }) {
  if (!ended) {
    return started ? { tone: "busy", text: "Running" } : { tone: "plain", text: "Not started" };
  }
  const { end } = ended.data;
  if (!end) return { tone: "bad", text: "Could not start" };
  if (end.reason?.code === "out_of_memory") return { tone: "bad", text: "Out of memory" };
  if (end.status === "timed_out") return { tone: "bad", text: "Timed out" };
  if (end.status === "signaled") return { tone: "bad", text: `Killed by signal ${end.signal}` };
  if (end.status === "unknown") return { tone: "warn", text: "Cut short" };
  return { tone: end.exit_code === 0 ? "good" : "bad", text: `Exited ${end.exit_code}` };
}

/** @param {Command} command */
export const runTimeOf = ({ started, ended }) =>
  started && ended ? duration(Date.parse(ended.time) - Date.parse(started.time)) : "";

/** @param {string} kind Such as `pause_sandbox`. */
export const verbOf = (kind) =>
  inWords(kind.replace("_sandbox", "").replace("checkpoint", "snapshot"));

/** @param {any} data @returns {Telling} */
function tellNetwork({ attempts, other_allowed, other_denied, requests = [] }) {
  /** @type {{name: string, address: string, port: number, allowed: boolean, count: number}[]} */
  const rows = attempts;
  /** @type {{name: string, method: string, path: string, status: number}[]} */
  const calls = requests;
  const denied = other_denied > 0 || rows.some((row) => !row.allowed);
  const places = rows
    .toSorted((one, other) => Number(one.allowed) - Number(other.allowed))
    .map(({ name, address, port, allowed, count }) => {
      const place = port ? `${name || address}:${port}` : `${name} (DNS)`;
      return `${denied && allowed ? "allowed " : ""}${place}${count > 1 ? ` ×${count}` : ""}`;
    });
  const others = other_allowed + other_denied;
  return {
    topic: "network",
    title: denied ? "Network denied" : "Network allowed",
    tone: denied ? "warn" : "plain",
    detail: joined(
      ...places,
      others && `${others} more`,
      ...calls.map(({ name, method, path, status }) => `${method} ${name}${path} ${status || "…"}`),
    ),
  };
}

/** @param {any} data @returns {Telling} */
function tellFiles({ verb, paths, bytes: size }) {
  /** @type {Record<string, string>} */
  const titles = {
    read: "Read",
    read_tar: "Read archive",
    write: "Wrote",
    write_tar: "Unpacked",
    list: "Listed",
    stat: "Looked at",
    mkdir: "Made folder",
    remove: "Removed",
    rename: "Renamed",
  };
  const detail = joined(paths.join(verb === "rename" ? " → " : ", "), size && bytes(size));
  return { topic: "files", title: titles[verb] ?? `Files: ${verb}`, detail };
}

/** @param {any} data @param {Command} [command] @returns {Telling} */
function tellSession({ kind, target, inheritance }, command) {
  if (!command) {
    const topic = target?.port ? "network" : "files";
    return { topic, title: `${inWords(kind)} session`, detail: `${target?.port || target?.path}` };
  }
  const title = inheritance ? "Inherited" : kind === "terminal" ? "Terminal" : "Command";
  return { topic: "commands", title, detail: command.line };
}

/** @param {any} data @param {Command} [command] @returns {Telling} */
function tellEnd({ end, error }, command) {
  if (!command) return { topic: "commands", title: "Command ended" };
  const { tone, text } = outcomeOfCommand(command);
  const why = (error ?? end.reason)?.message;
  return { topic: "commands", title: text, tone, detail: joined(command.line, why) };
}

/** @param {string} title @param {string} [detail] @param {Tone} [tone] @returns {Telling} */
const lifecycle = (title, detail, tone) => ({ topic: "lifecycle", title, detail, tone });

/** @param {any} ancestry @param {NameOf} nameOf */
function tellOrigin({ parent, snapshot, step }, nameOf) {
  if (typeof step === "number")
    return lifecycle("Forked", `from step ${step} of ${nameOf(parent)}`);
  if (snapshot) return lifecycle("Created", `from a snapshot of ${nameOf(parent)}`);
  return lifecycle("Forked", `from ${nameOf(parent)}`);
}

/** @param {any} data @param {NameOf} nameOf */
function tellForks({ made, failed_children: failed = [] }, nameOf) {
  if (!failed.length) {
    return lifecycle(`Made ${counted(made.length, "fork")}`, made.map(nameOf).join(", "));
  }
  const title = `${made.length - failed.length} of ${counted(made.length, "fork")} started`;
  return lifecycle(title, failed[0].reason.message, "bad");
}

/** @typedef {(id: string) => string} NameOf */

/** @type {Record<string, (data: any, command: Command | undefined, nameOf: NameOf) => Telling | false>} */
const tellers = {
  "sandbox.created": ({ spec, ancestry }, _, nameOf) =>
    ancestry ? tellOrigin(ancestry, nameOf) : lifecycle("Created", spec.template_reference),
  "sandbox.provisioned": ({ provision: { size, platform } }) =>
    lifecycle("Got a machine", joined(machine(size), `${platform.vmm} (${platform.accel})`)),
  "sandbox.state_reached": ({ state, reason }) =>
    lifecycle(inWords(state), reason?.message, toneOfState(state)),
  "sandbox.incarnation_began": ({ snapshot }, _, nameOf) =>
    Boolean(snapshot) && lifecycle("Rolled back", `to ${nameOf(snapshot)}`),
  "sandbox.updated": ({ metadata, size, policy, network, inherits_network }) =>
    lifecycle(
      "Changed",
      joined(
        metadata && "metadata",
        (size?.vcpu || size?.memory_mib) && "size",
        policy && "idle policy",
        (network || inherits_network) && "network policy",
      ),
    ),
  "sandbox.snapshot_taken": ({ snapshot }) =>
    lifecycle("Snapshot taken", snapshot.label ?? shortId(snapshot.id)),
  "sandbox.snapshot_deleted": ({ snapshot }, _, nameOf) =>
    lifecycle("Snapshot deleted", nameOf(snapshot)),
  "sandbox.step_taken": ({ step }) => lifecycle(`Step ${step.number}`, bytes(step.bytes.own)),
  "sandbox.step_skipped": ({ reason }) => lifecycle("Step not taken", reason.message, "warn"),
  "sandbox.step_pinned": ({ step, pinned }) =>
    lifecycle(`Step ${step} ${pinned ? "pinned" : "unpinned"}`),
  "sandbox.record_extended": ({ missing }) =>
    missing > 0 &&
    lifecycle("Gap in the record", `${counted(missing, "entry", "entries")} lost`, "warn"),
  "sandbox.record_interrupted": ({ cause }) => lifecycle("The record may lack its end", cause),
  "sandbox.timeout_set": ({ timeout_ms }) => lifecycle("Timeout set", duration(timeout_ms)),
  "sandbox.moved": ({ from, to, loss }) =>
    lifecycle(loss ? "Taken over from a lost node" : "Moved", `${from} → ${to}`),
  "sandbox.side_branch": ({ node, events }) =>
    lifecycle("Side branch", `${events.length} events that ${node} had not uploaded`),
  "sandbox.port_changed": ({ port, open, is_public }) => ({
    topic: "network",
    title: open ? "Port opened" : "Port closed",
    detail: joined(String(port), is_public && "public"),
  }),
  "sandbox.files_accessed": tellFiles,
  "sandbox.network_observed": tellNetwork,
  "operation.created": ({ kind }) =>
    kind !== "create_sandbox" && lifecycle(`${verbOf(kind)} requested`),
  "operation.completed": (data, _, nameOf) =>
    Boolean(data.made?.[0]?.startsWith("sbx_")) && tellForks(data, nameOf),
  "operation.failed": ({ error }) => lifecycle("Operation failed", error.message, "bad"),
  "operation.canceled": ({ error }) => lifecycle("Operation canceled", error.message, "warn"),
  "session.created": tellSession,
  "session.exited": tellEnd,
  "session.failed": tellEnd,
  "session.signaled": ({ signal }, command) => ({
    topic: "commands",
    title: `Sent signal ${signal}`,
    detail: command?.line,
  }),
};

/**
 * What is mere bookkeeping, or unknown, is `internal` and goes by its type.
 * @param {HistoryEvent} event @param {Command | undefined} command The one that it is about.
 * @param {NameOf} nameOf For the ids of sandboxes and snapshots.
 * @returns {Telling}
 */
export function narrate({ type, data }, command, nameOf) {
  const detail = command?.line ?? data?.state ?? data?.kind;
  return tellers[type]?.(data, command, nameOf) || { topic: "internal", title: type, detail };
}
