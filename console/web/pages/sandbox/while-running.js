// For the tabs that need a live guest.

import { h, redraw } from "../../ui/dom.js";
import { empty } from "../../ui/notices.js";
import { actionsFor } from "../actions.js";

// A guest keeps its processes through these. A snapshot shows as `suspending`.
const asleepStates = ["pausing", "paused", "resuming", "suspending", "suspended", "restoring"];

/** @param {Sandbox} sandbox */
function notRunning(sandbox) {
  const [first] = actionsFor(sandbox);
  const wake = first && !first.destroys && h("button", { onclick: first.run }, first.label);
  const notice = empty("box", `The sandbox is ${sandbox.state}`, "This needs it to run.", wake);
  return h("div", { class: "card" }, notice);
}

/**
 * Shows what `draw` makes while the sandbox runs, and otherwise how to make it run.
 * @param {import("../../model/sandbox-record.js").SandboxRecord} record
 * @param {AbortSignal} signal @param {(signal: AbortSignal) => Child} draw
 * @param {() => boolean} outlastsSleep Whether what has been drawn should stay while it sleeps.
 */
export function whileRunning(record, signal, draw, outlastsSleep = () => false) {
  const place = h("div");
  let lifetime = new AbortController();
  let isDrawn = false;
  record.watch(signal, () => {
    const { state } = record.sandbox;
    isDrawn = state === "running" || (isDrawn && asleepStates.includes(state) && outlastsSleep());
    redraw(place, isDrawn || state, () => {
      lifetime.abort();
      lifetime = new AbortController();
      if (!isDrawn) return notRunning(record.sandbox);
      return draw(AbortSignal.any([signal, lifetime.signal]));
    });
  });
  return place;
}
