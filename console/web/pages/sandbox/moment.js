// A sandbox as it was at one event, which the server replays from its log.

import { getJson, sandboxPath } from "../../api/client.js";
import { sleep } from "../../api/waiting.js";
import { labelsOf, localTime, machine } from "../../model/format.js";
import { h, multiline, redraw } from "../../ui/dom.js";
import { failure, loading } from "../../ui/notices.js";
import { sandboxLink } from "../../ui/routes.js";
import { code, facts, stateBadge } from "../../ui/values.js";
import { commandLinks } from "./command-links.js";
import { stepPanel } from "./step.js";

/** @typedef {import("../../model/sandbox-record.js").SandboxRecord} SandboxRecord */

const dataCharactersMax = 20_000;

/** @param {Sandbox} sandbox @param {Command[]} running @param {string} title */
function stateThen(sandbox, running, title) {
  const metadata = labelsOf(sandbox);
  return [
    h("header", {}, h("h2", {}, title), stateBadge(sandbox.state)),
    facts([
      ["Reason", sandbox.state_reason?.message],
      ["Running", running.length ? commandLinks(sandbox.id, running) : "Nothing"],
      ["Machine", sandbox.machine && machine(sandbox.machine)],
      ["Isolation", sandbox.isolation?.level],
      ["Deadline", sandbox.expires_at && localTime(sandbox.expires_at).slice(0, -4)],
      ["Metadata", metadata.length > 0 && metadata.map((pair) => h("div", {}, code(pair)))],
    ]),
  ];
}

/** @param {SandboxRecord} record @param {TimelineEntry} entry */
function eventFacts(record, { event, title, detail }) {
  const output = sandboxLink(record.id, "commands", { id: event.stream });
  return [
    h(
      "header",
      {},
      h("h2", {}, title),
      record.commands.has(event.stream) && h("a", { href: output }, "Output"),
    ),
    detail ? h("p", { class: "told" }, detail.slice(0, 2000)) : null,
    facts([
      ["Time", localTime(event.time)],
      ["By", code(event.principal)],
      ["Request", event.request_id && code(event.request_id)],
      ["Event", code(`${event.link}: ${event.type}`)],
      ["Hash", h("code", { class: "line", title: event.hash }, event.hash)],
    ]),
  ];
}

/** @param {SandboxRecord} record @param {AbortSignal} signal */
export function momentPanel(record, signal) {
  const state = h("section", { "aria-label": "State at this moment" }, loading());
  const about = h("div");
  const data = h("pre", { class: "snippet" });
  const details = h("details", {}, h("summary", {}, "Recorded data"), data);
  const event = h("section", { "aria-label": "Event", hidden: true }, about, details);
  const step = stepPanel(record, signal);
  let replay = new AbortController();
  /** @type {TimelineEntry | null} */
  let replayed = null;

  /** @param {TimelineEntry} entry */
  async function showPast(entry) {
    const { link, time } = entry.event;
    const wanted = AbortSignal.any([signal, replay.signal]);
    state.ariaBusy = "true";
    // While the slider is dragged, only where it rests is worth a replay.
    await sleep(60, wanted);
    try {
      const then = await getJson(`${sandboxPath(record.id)}/state?link=${link}`, {
        signal: wanted,
      });
      const title = `At ${localTime(time).slice(-12)}`;
      redraw(state, link, () => stateThen(then, record.runningAfter(entry), title));
    } catch (error) {
      if (wanted.aborted) return;
      redraw(state, [link, "failed"], () => failure(error, () => showPast(entry)));
    }
    state.ariaBusy = null;
  }

  /** @param {TimelineEntry | undefined} entry @param {boolean} isPresent */
  function show(entry, isPresent) {
    step.show(entry);
    event.hidden = !entry;
    if (entry) {
      const { link, data: recorded } = entry.event;
      redraw(about, link, () => eventFacts(record, entry));
      redraw(data, link, () =>
        multiline(JSON.stringify(recorded, null, 2).slice(0, dataCharactersMax)),
      );
    }
    const past = isPresent || !entry ? null : entry;
    if (past && past === replayed) return;
    replayed = past;
    replay.abort();
    replay = new AbortController();
    if (past) return void showPast(past);
    const running = record.runningAt(Infinity);
    state.ariaBusy = null;
    redraw(state, [record.sandbox, running], () => stateThen(record.sandbox, running, "Now"));
  }

  return { element: h("aside", { class: "card moment" }, step.element, state, event), show };
}
