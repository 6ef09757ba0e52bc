// Asks for a token.

import { session } from "../api/session.js";
import { h } from "../ui/dom.js";
import { field } from "../ui/fields.js";
import { banner } from "../ui/notices.js";
import { code } from "../ui/values.js";

/** @param {string} complaint @param {boolean} leftWork Whether the last user left some running. */
export function signInPage(complaint, leftWork) {
  document.title = "Sign in · Airlock";
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    session.signIn(token.value.trim());
  };
  queueMicrotask(() => token.focus());
  return h(
    "main",
    { class: "sign-in" },
    h(
      "form",
      { class: "card padded", onsubmit },
      h("img", { src: "/console/icon.svg", alt: "", width: 44, height: 44 }),
      h("h1", {}, "Sign in to Airlock"),
      h("p", {}, "Paste an API token, or open the link that ", code("airlock console"), " prints."),
      complaint ? h("div", { role: "alert" }, banner("bad", complaint)) : null,
      leftWork && banner("info", "Something was still under way, and its outcome is unknown here."),
      field("API token", token, "It is kept for this tab only."),
      h("button", { class: "primary" }, "Sign in"),
    ),
  );
}
