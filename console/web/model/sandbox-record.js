// One sandbox and its history, kept up to date.

import { ApiError, getJson, pages, sandboxPath } from "../api/client.js";
import { follow } from "../api/event-stream.js";
import { batched } from "../api/waiting.js";
import { commandLine, nameOf, shortId } from "./format.js";
import { narrate } from "./narrate.js";

const entriesMax = 100_000;
const entriesDroppedAtOnce = 10_000;
const leavesSandboxAlone = /^(?!sandbox\.)|files_accessed|network_observed|usage_|record_/;
const changesSteps = /^sandbox\.(step_pinned|steps_dropped|snapshot_deleted|moved)$/;

/** Also of one that is deleted. @param {string} id @param {AbortSignal} signal
 * @returns {Promise<Sandbox>} */
export async function readSandbox(id, signal) {
  // A deleted sandbox's state has to be replayed, which takes longer.
  try {
    return await getJson(sandboxPath(id), { signal });
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404)) throw error;
    return getJson(`${sandboxPath(id)}/state`, { signal });
  }
}

/** Emits `change`, at most ten times a second. */
export class SandboxRecord extends EventTarget {
  /** @type {TimelineEntry[]} Oldest first. */
  entries = [];
  /** @type {Map<string, Command>} Oldest first. */
  commands = new Map();
  /** How many of the oldest entries have made room. */
  dropped = 0;
  /** Whether the history has been read to its end once. */
  loaded = false;
  /** Rises whenever a step may have been dropped, pinned or unpinned. */
  stepsVersion = 0;
  /** @type {unknown} Why it is out of date, if it is. */
  trouble = null;

  /** @type {Map<string, string>} Of its parent, snapshots and steps, by id. */
  #names = new Map();
  #state = "creating";
  #announce = batched(100, () => this.dispatchEvent(new Event("change")));
  #reading = Promise.resolve();
  #refresh = batched(100, () => (this.#reading = this.#reading.then(() => this.#read())));

  /** @param {Sandbox} sandbox @param {AbortSignal} signal */
  constructor(sandbox, signal) {
    super();
    this.sandbox = sandbox;
    this.id = sandbox.id;
    this.signal = signal;
    this.#follow().catch((error) => this.#report(error));
  }

  /** Calls `listener` now and after each change.
   * @param {AbortSignal} signal @param {() => void} listener */
  watch(signal, listener) {
    this.addEventListener("change", listener, { signal });
    listener();
  }

  /** @param {string} id */
  nameOf = (id) => this.#names.get(id) ?? shortId(id);

  /** @param {number} link */
  runningAt(link) {
    return [...this.commands.values()].filter(
      ({ started, ended }) => started && started.link <= link && !(ended && ended.link <= link),
    );
  }

  /**
   * What runs from a key event to the next. A command starts in the bookkeeping between them.
   * @param {TimelineEntry} entry
   */
  runningAfter(entry) {
    if (entry.topic === "internal") return this.runningAt(entry.event.link);
    const next = this.entries.find(
      ({ event, topic }) => event.link > entry.event.link && topic !== "internal",
    );
    return this.runningAt(next ? next.event.link - 1 : Infinity);
  }

  async #follow() {
    const { parent_id: parentId } = this.sandbox;
    // The parent's history may have expired, and then its id has to do.
    const parent = parentId && (await readSandbox(parentId, this.signal).catch(() => null));
    if (parent) this.#names.set(parent.id, nameOf(parent));
    const path = `${sandboxPath(this.id)}/history`;
    for await (const page of pages(path, this.signal)) page.forEach((event) => this.#take(event));
    this.loaded = true;
    this.#refresh();
    this.#announce();
    await follow(path, {
      signal: this.signal,
      after: this.entries.at(-1)?.event.link.toString(),
      take: (event) => event.link && this.#take(event),
      isOver: () => this.#state === "deleted",
      report: (connected) => {
        if (connected && !this.trouble) return;
        this.#report(connected ? null : new ApiError(0, "The server cannot be reached."));
        if (connected) this.#refresh();
      },
    });
  }

  async #read() {
    try {
      this.sandbox = await readSandbox(this.id, this.signal);
      this.#report(null);
    } catch (error) {
      this.#report(error);
    }
  }

  /** @param {unknown} trouble */
  #report(trouble) {
    if (this.signal.aborted) return;
    this.trouble = trouble;
    this.#announce();
  }

  /** @param {HistoryEvent} event */
  #take(event) {
    const { type, data } = event;
    if (type === "sandbox.state_reached" || type === "sandbox.transition_began") {
      this.#state = data.state;
    }
    if (type === "sandbox.snapshot_taken" && data.snapshot.label) {
      this.#names.set(data.snapshot.id, data.snapshot.label);
    }
    if (type === "sandbox.step_taken")
      this.#names.set(data.step.snapshot, `step ${data.step.number}`);
    if (changesSteps.test(type)) this.stepsVersion++;
    const telling = narrate(event, this.#noteCommand(event), this.nameOf);
    this.entries.push({ ...telling, event, state: this.#state });
    if (this.entries.length > entriesMax) this.#dropOldest();
    if (this.loaded && !leavesSandboxAlone.test(type)) this.#refresh();
    this.#announce();
  }

  /** @param {HistoryEvent} event */
  #noteCommand(event) {
    const { type, data, stream: id } = event;
    if (type === "session.created" && data.command?.argv?.length) {
      this.commands.set(id, {
        id,
        line: commandLine(data.command.argv),
        created: event,
        resizes: [],
      });
    }
    const command = this.commands.get(id);
    if (!command) return undefined;
    // A command can end its sandbox before the guest has said that it started.
    if (type === "session.starting" || type === "session.started" || data.inheritance) {
      command.started ??= event;
    }
    if (type === "session.resized") command.resizes.push(data);
    if (type === "session.deferred") command.started = undefined;
    if (type === "session.exited" || type === "session.failed") command.ended = event;
    // What a running command prints after a redaction is kept.
    if (type === "session.output_expired" || (type === "session.redacted" && command.ended)) {
      command.outputExpired = true;
    }
    return command;
  }

  #dropOldest() {
    for (const { event } of this.entries.splice(0, entriesDroppedAtOnce)) {
      if (this.commands.get(event.stream)?.ended === event) this.commands.delete(event.stream);
    }
    this.dropped += entriesDroppedAtOnce;
  }
}
