// A sandbox's events, and the choice of a moment among them.

import { batched } from "../../api/waiting.js";
import { count, counted, localTime, shortPrincipal } from "../../model/format.js";
import { h, redraw } from "../../ui/dom.js";
import { filterChoice, searchBox } from "../../ui/fields.js";
import { icon } from "../../ui/icons.js";
import { banner, empty, loading } from "../../ui/notices.js";
import { noteQuery } from "../../ui/routes.js";
import { virtualList } from "../../ui/virtual-list.js";
import { momentPanel } from "./moment.js";
import { timeSlider } from "./slider.js";

const filters = {
  key: "Key events",
  problems: "Problems",
  steps: "Steps",
  lifecycle: "Lifecycle",
  commands: "Commands",
  files: "Files",
  network: "Network",
  all: "Every event",
};

/** @type {Record<Telling["topic"], import("../../ui/icons.js").IconName>} */
const pictures = {
  lifecycle: "pulse",
  commands: "prompt",
  files: "file",
  network: "globe",
  internal: "dot",
};

/** @param {string} filter @param {TimelineEntry} entry */
function passes(filter, { topic, tone, event }) {
  if (filter === "key") return topic !== "internal";
  if (filter === "steps") return event.type === "sandbox.step_taken";
  if (filter === "problems") return tone === "bad" || (tone === "warn" && !event.data.state);
  return filter === "all" || filter === topic;
}

/** @param {TimelineEntry} entry */
const entryRow = ({ event, topic, tone, title, detail }) => [
  h("time", { title: localTime(event.time) }, localTime(event.time).slice(-12)),
  h("span", { class: `mark ${tone ?? "plain"}` }, icon(pictures[topic])),
  h("strong", {}, title),
  h("span", { class: `detail ${topic}` }, detail?.slice(0, 300)),
  h("small", {}, event.principal === "system" ? "" : shortPrincipal(event.principal)),
];

/**
 * @param {import("../../model/sandbox-record.js").SandboxRecord} record
 * @param {AbortSignal} signal @param {URLSearchParams} query
 */
export function timelineTab(record, signal, query) {
  /** The link of the chosen moment. With none, the timeline keeps to the present. */
  let chosen = Number(query.get("link")) || null;
  /** @type {TimelineEntry[]} */
  let shown = [];

  // Browsers refuse a flood of changes to the address.
  const noteChoice = batched(400, () => {
    if (signal.aborted || !location.hash.includes(record.id)) return;
    noteQuery({ link: String(chosen ?? "") });
  });
  /** @param {TimelineEntry | null} entry */
  function choose(entry) {
    chosen = entry?.event.link ?? null;
    noteChoice();
    drawChoice();
    list.reveal();
  }

  function refilter() {
    drawAll();
    list.reveal();
  }

  const filter = filterChoice("show", "Kind of event", filters, refilter);
  const search = searchBox("Search events", refilter);
  const tally = h("small", { class: "tally" });
  const list = virtualList("Events", entryRow, choose);
  const slider = timeSlider(record, choose);
  const moment = momentPanel(record, signal);
  const notice = h("div");
  const droppedNote = h("div");

  function drawChoice() {
    const upToChosen = (/** @type {TimelineEntry} */ { event }) =>
      event.link <= (chosen ?? Infinity);
    const index = shown.findLastIndex(upToChosen);
    const entry = chosen ? record.entries.findLast(upToChosen) : shown.at(-1);
    list.show(shown, index);
    slider.show(shown, index, chosen ? entry : undefined);
    if (record.loaded) moment.show(entry, !chosen);
  }

  function drawAll() {
    const matches = search.matcher();
    shown = record.entries.filter(
      (entry) =>
        passes(filter.value, entry) &&
        matches(() => [entry.title, entry.detail, entry.event.principal, entry.event.request_id]),
    );
    tally.textContent = counted(shown.length, "event") + (record.loaded ? "" : " so far");
    list.element.hidden = shown.length === 0;
    redraw(notice, [list.element.hidden, record.loaded], () => {
      if (shown.length) return null;
      return record.loaded ? empty("pulse", "No event matches") : loading();
    });
    const left = `The oldest ${count(record.dropped)} events are left out. The export has them all.`;
    redraw(droppedNote, left, () => record.dropped > 0 && banner("info", left));
    drawChoice();
  }

  record.watch(signal, drawAll);
  const toolbar = h("div", { class: "toolbar" }, search.element, filter, tally);
  const events = h("div", { class: "card events" }, toolbar, list.element, notice);
  return [droppedNote, slider.element, h("div", { class: "timeline" }, events, moment.element)];
}
