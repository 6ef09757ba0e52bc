// The slider over a sandbox's events. Its track is coloured by the state at each.

import { localTime, toneOfState } from "../../model/format.js";
import { h, redraw, visible } from "../../ui/dom.js";

const stretchesMax = 240;

/** The tone of each equal stretch of the track, and whether something went wrong in it.
 * @param {TimelineEntry[]} entries */
function stretchesOf(entries) {
  const total = Math.min(entries.length, stretchesMax);
  const looks = Array(total).fill("");
  entries.forEach(({ state, tone }, index) => {
    const at = Math.floor((index * total) / entries.length);
    const flagged = tone === "bad" || looks[at].includes("flagged");
    looks[at] = toneOfState(state) + (flagged ? " flagged" : "");
  });
  return looks;
}

/**
 * @param {import("../../model/sandbox-record.js").SandboxRecord} record
 * @param {(entry: TimelineEntry | null) => void} choose Null stands for the present.
 */
export function timeSlider(record, choose) {
  /** @type {TimelineEntry[]} */
  let entries = [];
  const track = h("div", { class: "track" });
  const ends = h("div", { class: "ends" });
  const range = h("input", { type: "range", min: 0, "aria-label": "Moment" });
  range.addEventListener("input", () => choose(entries[range.valueAsNumber] ?? null));

  const time = h("input", { type: "datetime-local", step: 1, "aria-label": "Go to a time" });
  time.addEventListener("change", () => {
    if (!time.value) return;
    const endOfSecond = new Date(time.value).getTime() + 999;
    const entry = record.entries.findLast(({ event }) => Date.parse(event.time) <= endOfSecond);
    choose(entry ?? record.entries[0]);
  });
  const latest = h("button", { onclick: () => choose(null) }, "Latest");

  /** @param {TimelineEntry[]} shown @param {number} index @param {TimelineEntry} [chosen] */
  function show(shown, index, chosen) {
    const timeOf = (/** @type {TimelineEntry | undefined} */ entry) =>
      entry ? localTime(entry.event.time).slice(0, -4) : "";
    if (shown !== entries) {
      entries = shown;
      const looks = stretchesOf(shown);
      redraw(track, looks, () => looks.map((look) => h("span", { class: look })));
      const times = [timeOf(shown[0]), timeOf(shown.at(-1))];
      redraw(ends, times, () => times.map((text) => h("small", {}, text)));
      // The thumb then stands in the middle of its event's stretch.
      range.style.setProperty("--stretches", String(Math.max(shown.length, 1)));
    }
    range.max = String(Math.max(shown.length - 1, 0));
    range.value = String(index);
    range.ariaValueText = visible(`${timeOf(shown[index])} ${shown[index]?.title ?? ""}`);
    latest.ariaPressed = String(!chosen);
    if (document.activeElement !== time) time.value = timeOf(chosen ?? shown.at(-1));
  }

  const scale = h("div", { class: "scale" }, track, range, ends);
  return { element: h("div", { class: "card slider" }, scale, time, latest), show };
}
