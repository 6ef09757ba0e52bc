// The controls of forms and toolbars.

import { h } from "./dom.js";
import { currentRoute, noteQuery } from "./routes.js";

/** @typedef {Parameters<typeof h>[1]} Attributes */

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export const field = (label, control, hint) =>
  h(
    "div",
    { class: "field" },
    h("label", {}, h("span", {}, label), control),
    hint ? h("small", {}, hint) : null,
  );

/** @param {Record<string, string>} labels By value. @param {Attributes} attributes */
export const choice = (labels, attributes) =>
  h(
    "select",
    attributes,
    Object.entries(labels).map(([value, label]) => h("option", { value }, label)),
  );

/** @param {string} label @param {Attributes} attributes */
export const checkbox = (label, attributes) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", ...attributes }), label);

/** A choice that is kept in the address. The first is the default.
 * @param {string} parameter @param {string} label
 * @param {Record<string, string>} labels By value. @param {() => void} onchange */
export function filterChoice(parameter, label, labels, onchange) {
  const select = choice(labels, { "aria-label": label });
  const given = currentRoute().query.get(parameter) ?? "";
  if (Object.hasOwn(labels, given)) select.value = given;
  select.addEventListener("change", () => {
    noteQuery({ [parameter]: select.selectedIndex > 0 ? select.value : "" });
    onchange();
  });
  return select;
}

/** Its text is kept in the address, and the `/` key leads to it.
 * @param {string} label @param {() => void} oninput */
export function searchBox(label, oninput) {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    value: currentRoute().query.get("q"),
  });
  input.addEventListener("input", () => {
    oninput();
    noteQuery({ q: input.value });
  });
  /** Returns a test of whether some texts have every word that was typed. */
  const matcher = () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    return (/** @type {() => unknown[]} */ texts) => {
      if (!words.length) return true;
      const all = texts().join(" ").toLowerCase();
      return words.every((word) => all.includes(word));
    };
  };
  return { element: input, matcher };
}

/** A form's values by name. @param {HTMLFormElement} form */
export const valuesOf = (form) =>
  /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));
