// The top of a section's page.

import { h } from "../ui/dom.js";

/** @param {string} title @param {string} purpose @param {Child} [actions] */
export const heading = (title, purpose, actions) =>
  h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", {}, title), h("p", {}, purpose)),
    h("div", { class: "actions" }, actions),
  );
