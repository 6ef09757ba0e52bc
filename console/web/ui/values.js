// Small pieces that show one value.

import { inWords, localTime, relative, toneOfState } from "../model/format.js";
import { h } from "./dom.js";

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {string} state */
export const stateBadge = (state) => badge(toneOfState(state), inWords(state));

/** @param {Child} text */
export const code = (text) => h("code", {}, text);

/** @param {string} time */
export const ago = (time) =>
  h("time", { class: "ago", datetime: time, title: localTime(time) }, relative(time));

export function keepTimesFresh() {
  setInterval(() => {
    for (const time of document.querySelectorAll("time.ago")) {
      time.textContent = relative(time.getAttribute("datetime") ?? "");
    }
  }, 15_000);
}

/** Leaves out those with no value. @param {[string, Child][]} pairs */
export function facts(pairs, layout = "stacked") {
  const given = pairs.filter(([, value]) => value);
  return h(
    "dl",
    { class: `facts ${layout}` },
    given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}
