// What is shown in place of content, above it, or for a moment beside it.

import { UnknownOutcome } from "../api/client.js";
import { session } from "../api/session.js";
import { messageOf } from "../model/messages.js";
import { element, fill, h, redraw } from "./dom.js";
import { icon } from "./icons.js";

export const loading = () =>
  h("div", { class: "placeholder", role: "status" }, h("span", { class: "spinner" }), "Loading…");

/** @param {import("./icons.js").IconName} picture @param {string} title @param {Child} [advice]
 * @param {Child} [action] */
export const empty = (picture, title, advice, action) =>
  h(
    "div",
    { class: "placeholder" },
    icon(picture),
    h("strong", {}, title),
    advice ? h("p", {}, advice) : null,
    action,
  );

/** @param {unknown} error @param {() => void} [retry] */
export function failure(error, retry) {
  const again = retry && h("button", { onclick: retry }, "Try again");
  const notice = empty("alert", "This could not be loaded", messageOf(error), again);
  notice.role = "alert";
  return notice;
}

/** @param {Tone} tone @param {Child[]} content */
export const banner = (tone, ...content) =>
  h(
    "div",
    { class: `banner ${tone}` },
    icon(tone === "bad" || tone === "warn" ? "alert" : "info"),
    h("div", {}, content),
  );

/** A place for the error of something that is tried again and again. */
export function troubleBanner() {
  const place = h("div", { role: "alert" });
  const report = (/** @type {unknown} */ error) => {
    const message = error ? messageOf(error).replace(/\.?$/, ". Trying again…") : "";
    redraw(place, message, () => (message ? banner("warn", message) : null));
  };
  return { element: place, report };
}

/** Only one that is `good` goes by itself. Returns what removes it.
 * @param {Tone} tone @param {string} text */
export function toast(tone, text) {
  const remove = () => shown.remove();
  /** @type {HTMLElement} */
  const shown = h(
    "div",
    { class: `toast ${tone}` },
    h("span", {}, text),
    h("button", { class: "quiet", "aria-label": "Dismiss", onclick: remove }, icon("close")),
  );
  element("toasts").append(shown);
  if (tone === "good") setTimeout(remove, 4000);
  return remove;
}

/** Returns whether one told of work that was still under way. */
export function clearToasts() {
  const wasBusy = Boolean(element("toasts").querySelector(".busy"));
  fill(element("toasts"));
  return wasBusy;
}

/** Shows the error of `work`, unless its user has signed out. @param {Promise<unknown>} work */
export function reportFailure(work) {
  const { signal } = session;
  return work.catch((error) => {
    if (!signal.aborted) toast(error instanceof UnknownOutcome ? "warn" : "bad", messageOf(error));
  });
}

/** @typedef {{tone: Tone, text: string}} Outcome */

/**
 * Tells how some work goes, until its user signs out.
 * @template Result
 * @param {string} doing @param {string | ((result: Result) => Outcome | null)} done
 * @param {() => Promise<Result>} work
 */
export async function announced(doing, done, work) {
  const { signal } = session;
  const dismiss = toast("busy", `${doing}…`);
  /** @type {Outcome | null} */
  let outcome;
  try {
    const result = await work();
    outcome = typeof done === "string" ? { tone: "good", text: done } : done(result);
  } catch (error) {
    outcome =
      error instanceof UnknownOutcome
        ? { tone: "warn", text: `${doing}: ${messageOf(error)}` }
        : { tone: "bad", text: `${doing} failed. ${messageOf(error)}` };
  }
  dismiss();
  if (outcome && !signal.aborted) toast(outcome.tone, outcome.text);
}

/** Shows what `draw` makes once it has, or its error.
 * @param {AbortSignal} signal @param {() => Promise<Child>} draw */
export function eventually(signal, draw) {
  const place = h("div");
  let attempts = 0;
  const show = (/** @type {Child} */ content) => redraw(place, ++attempts, () => content);
  const load = () => {
    show(loading());
    draw().then(show, (error) => signal.aborted || show(failure(error, load)));
  };
  load();
  return place;
}
