// One step on the timeline: what ended it, what it holds, and what can be done with it.

import { ApiError, getJson, request, sandboxPath } from "../../api/client.js";
import { session } from "../../api/session.js";
import { sleep } from "../../api/waiting.js";
import { bytes, count } from "../../model/format.js";
import { outcomeOfCommand } from "../../model/narrate.js";
import { h, redraw } from "../../ui/dom.js";
import { eventually, failure, reportFailure } from "../../ui/notices.js";
import { sandboxLink } from "../../ui/routes.js";
import { badge, code, facts } from "../../ui/values.js";
import { actionsAtStep } from "../actions.js";
import { diffOfSteps } from "./step-diff.js";
import { programsOfStep } from "./step-programs.js";

/** @typedef {import("../../model/sandbox-record.js").SandboxRecord} SandboxRecord */
/** @typedef {{number: number, parent: number | null, pinned: boolean, own_bytes: number, shared_bytes: number}} KeptStep */

const networkEventsMax = 20;
// While the slider is dragged, only where it rests is worth a request.
const restMilliseconds = 60;

/** @type {Record<string, string>} */
const triggers = {
  start: "The sandbox's start",
  command: "A command",
  code_cell: "A code cell",
  files: "A change of files",
  interval: "The snapshot interval",
  rewind: "A rewind, which it undoes",
  diff: "A diff with the present",
};

/** @param {SandboxRecord} record @param {{trigger: string, subject: string}} cause */
function causeLine(record, { trigger, subject }) {
  const command = record.commands.get(subject);
  if (!command) {
    const path = trigger === "files" && subject && [": ", code(subject)];
    return h("div", {}, triggers[trigger] ?? trigger, path);
  }
  const href = sandboxLink(record.id, "commands", { id: command.id });
  const link = h("a", { class: "mono line", href }, command.line.slice(0, 200));
  return h("div", {}, link, h("small", {}, outcomeOfCommand(command).text));
}

/** What was recorded since the step before, or since a rewind to that.
 * @param {SandboxRecord} record @param {TimelineEntry} step */
function networkBefore({ entries }, step) {
  const end = entries.lastIndexOf(step);
  const start = entries.findLastIndex(
    ({ event: { type, data } }, index) =>
      index < end &&
      (type === "sandbox.step_taken" || (type === "sandbox.incarnation_began" && data.snapshot)),
  );
  const observed = entries
    .slice(start + 1, end)
    .filter(({ event }) => event.type === "sandbox.network_observed");
  if (!observed.length) return "None";
  const line = (/** @type {TimelineEntry} */ { tone, detail }) =>
    h("div", {}, tone === "warn" && "Denied: ", code(detail?.slice(0, 1000)));
  const others = observed.length - networkEventsMax;
  return [observed.slice(0, networkEventsMax).map(line), others > 0 && `and ${count(others)} more`];
}

/** @param {Sandbox} sandbox @param {KeptStep} step */
function controls(sandbox, { number, pinned }) {
  if (!session.mayChange || sandbox.state === "deleted") return null;
  const path = `${sandboxPath(sandbox.id)}/steps/${number}:${pinned ? "unpin" : "pin"}`;
  const onclick = () => reportFailure(request(path, { method: "POST" }));
  return h(
    "div",
    { class: "actions" },
    actionsAtStep(sandbox, number).map(({ label, run }) => h("button", { onclick: run }, label)),
    h("button", { onclick }, pinned ? "Unpin" : "Pin"),
  );
}

/** @param {SandboxRecord} record @param {TimelineEntry} entry
 * @param {KeptStep | null | undefined} kept Null if it is gone, and undefined until that is known. */
function stepFacts(record, entry, kept) {
  const { number, causes, bytes: taken, paths_changed: paths } = entry.event.data.step;
  const [own, shared] = kept ? [kept.own_bytes, kept.shared_bytes] : [taken.own, taken.shared];
  const earlier = causes.others > 0 && `and ${count(causes.others)} earlier`;
  return [
    h(
      "header",
      {},
      h("h2", {}, `Step ${number}`),
      kept === null && badge("plain", "No longer kept"),
      kept?.pinned && badge("info", "Pinned"),
    ),
    facts([
      [
        "Ended by",
        [causes.last.map((/** @type {any} */ cause) => causeLine(record, cause)), earlier],
      ],
      ["Paths changed", typeof paths === "number" && count(paths)],
      ["Size", `${bytes(own)} own, ${bytes(shared)} shared`],
      ["Network", networkBefore(record, entry)],
    ]),
    kept && controls(record.sandbox, kept),
  ];
}

/** @param {SandboxRecord} record @param {TimelineEntry} entry @param {AbortSignal} signal */
function programsSection(record, entry, signal) {
  const { step } = entry.event.data;
  const load = async () => {
    await sleep(restMilliseconds, signal);
    return programsOfStep(record.id, step, signal);
  };
  return (
    step.record_until > step.record_from && [h("h3", {}, "Programs"), eventually(signal, load)]
  );
}

/** It boots two VMs, so it waits to be opened.
 * @param {string} sandbox @param {number} from @param {number} to @param {AbortSignal} signal */
function diffSection(sandbox, from, to, signal) {
  const details = h("details", {}, h("summary", {}, `Diff from step ${from}`));
  const load = () =>
    details.append(eventually(signal, () => diffOfSteps(sandbox, from, to, signal)));
  details.addEventListener("toggle", load, { once: true });
  return details;
}

/** @param {SandboxRecord} record @param {AbortSignal} signal */
export function stepPanel(record, signal) {
  const about = h("div");
  const trouble = h("div");
  const programs = h("div");
  const diff = h("div");
  const parts = [about, trouble, programs, diff];
  const element = h("section", { "aria-label": "Step", hidden: true }, parts);
  let showing = new AbortController();
  /** @type {TimelineEntry | undefined} */
  let shown;
  /** @type {KeptStep | null | undefined} */
  let kept;
  let askedFor = "";
  let asking = new AbortController();

  function draw() {
    const entry = shown;
    if (!entry) return;
    const signature = [entry.event.link, kept ?? String(kept), record.sandbox.state];
    redraw(about, signature, () => stepFacts(record, entry, kept));
    const wanted = AbortSignal.any([signal, showing.signal]);
    redraw(programs, entry.event.link, () => programsSection(record, entry, wanted));
    const from = session.mayChange && record.sandbox.state !== "deleted" ? kept?.parent : null;
    const to = entry.event.data.step.number;
    redraw(
      diff,
      [from, to],
      () => typeof from === "number" && diffSection(record.id, from, to, wanted),
    );
  }

  /** @param {number} number */
  async function ask(number) {
    asking.abort();
    asking = new AbortController();
    const wanted = AbortSignal.any([signal, asking.signal]);
    redraw(trouble, null, () => null);
    await sleep(restMilliseconds, wanted);
    try {
      kept = await getJson(`${sandboxPath(record.id)}/steps/${number}`, { signal: wanted });
    } catch (error) {
      if (wanted.aborted) return;
      if (error instanceof ApiError && error.status === 404) kept = null;
      else redraw(trouble, number, () => failure(error, () => ask(number)));
    }
    draw();
  }

  /** Hides the panel unless `entry` is a step. @param {TimelineEntry | undefined} entry */
  function show(entry) {
    element.hidden = entry?.event.type !== "sandbox.step_taken";
    if (!entry || element.hidden) return;
    if (entry !== shown) {
      kept = undefined;
      showing.abort();
      showing = new AbortController();
    }
    shown = entry;
    const question = [
      entry.event.link,
      record.stepsVersion,
      record.sandbox.state === "deleted",
    ].join();
    if (question !== askedFor) ask(entry.event.data.step.number);
    askedFor = question;
    draw();
  }

  return { element, show };
}
