// Light, dark, or as the system has it.

import { choice } from "./fields.js";

const themeKey = "airlock.theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(themeKey) ?? "system";
}

export function themeChoice() {
  const select = choice({ system: "System", light: "Light", dark: "Dark" }, {});
  select.value = localStorage.getItem(themeKey) ?? "system";
  select.addEventListener("change", () => {
    localStorage.setItem(themeKey, select.value);
    applyTheme();
  });
  return select;
}
