// What is shown in place of content, above it, or for a moment beside it.

import { capitalized } from "../model/format.js";
import { element, h, redraw } from "./dom.js";
import { icon } from "./icons.js";

/** @param {unknown} error */
export const messageOf = (error) =>
  capitalized(error instanceof Error ? error.message : String(error));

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

/** One that is `bad` or `busy` stays. Returns what removes it.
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
  if (tone !== "bad" && tone !== "busy") setTimeout(remove, 4000);
  return remove;
}

/** Tells how some work goes. @param {string} doing @param {string} done
 * @param {() => Promise<unknown>} work */
export async function announced(doing, done, work) {
  const dismiss = toast("busy", `${doing}…`);
  try {
    await work();
    toast("good", done);
  } catch (error) {
    toast("bad", `${doing} failed. ${messageOf(error)}`);
  } finally {
    dismiss();
  }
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
