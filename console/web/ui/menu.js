// A button that opens a list of actions.

import { h, rememberFocus } from "./dom.js";
import { icon } from "./icons.js";

/** @typedef {{label: string, destroys?: boolean, run: () => void}} MenuItem */

/** @param {HTMLElement} opener @param {MenuItem[]} items */
function openMenu(opener, items) {
  opener.focus();
  const restoreFocus = rememberFocus();
  const close = () => {
    menu.remove();
    opener.focus();
    restoreFocus();
  };
  const buttons = items.map(({ label, destroys, run }) => {
    const onclick = () => {
      close();
      run();
    };
    return h("button", { role: "menuitem", class: destroys && "bad", onclick }, label);
  });
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const at = buttons.findIndex((button) => button === document.activeElement);
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (next !== undefined) buttons.at(next % buttons.length)?.focus();
    else if (event.key === "Tab" || event.key === "Escape") close();
    else return;
    event.preventDefault();
  };
  const menu = h("div", { class: "menu", role: "menu", popover: "auto", onkeydown }, buttons);
  menu.addEventListener("toggle", () => menu.matches(":popover-open") || menu.remove());
  document.body.append(menu);
  menu.showPopover();

  const { top, bottom, right } = opener.getBoundingClientRect();
  const fitsBelow = bottom + menu.offsetHeight + 8 < innerHeight;
  menu.style.top = `${fitsBelow ? bottom + 4 : Math.max(top - menu.offsetHeight - 4, 4)}px`;
  menu.style.left = `${Math.max(right - menu.offsetWidth, 4)}px`;
  buttons[0].focus();
}

/** @param {string} label @param {MenuItem[]} items */
export function menuButton(label, items, look = "") {
  if (!items.length) return null;
  const button = h("button", { class: look, "aria-label": label, "aria-haspopup": "menu" });
  button.append(icon("more"));
  button.addEventListener("click", () => openMenu(button, items));
  return button;
}
