// A modal form.

import { freshKey } from "../api/client.js";
import { messageOf } from "../model/messages.js";
import { fill, h, rememberFocus } from "./dom.js";
import { valuesOf } from "./fields.js";
import { banner } from "./notices.js";

/**
 * Stays open with the error if `submit` throws.
 * @param {object} options
 * @param {string} options.title
 * @param {Child} options.content
 * @param {string} options.verb
 * @param {boolean} [options.destroys]
 * @param {(values: Record<string, string>, key: string) => unknown} options.submit
 *   Every try gets the same idempotency key, since one whose answer was lost may have worked.
 */
export function openDialog({ title, content, verb, destroys, submit }) {
  const key = freshKey();
  const restoreFocus = rememberFocus();
  const complaint = h("div", { role: "alert" });
  const confirm = h("button", { class: destroys ? "danger" : "primary" }, verb);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    confirm.ariaDisabled = "true";
    try {
      await submit(valuesOf(form), key);
      dialog.close();
    } catch (error) {
      fill(complaint, banner("bad", messageOf(error)));
    } finally {
      confirm.ariaDisabled = null;
    }
  };
  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: "dialog-title" }, title),
    content,
    complaint,
    h("footer", {}, cancel, confirm),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);
  dialog.addEventListener("close", () => {
    dialog.remove();
    restoreFocus();
  });
  document.body.append(dialog);
  dialog.showModal();
}
