// The frame around every page, and the choice of page.

import { getJson } from "../api/client.js";
import { session } from "../api/session.js";
import { inWords } from "../model/format.js";
import { fill, h } from "../ui/dom.js";
import { choice, field } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { empty, messageOf, toast } from "../ui/notices.js";
import { currentRoute, noteAddress } from "../ui/routes.js";
import { themeChoice } from "../ui/theme.js";
import { auditPage } from "./audit.js";
import { fleetPage } from "./fleet.js";
import { forksPage } from "./forks.js";
import { sandboxPage } from "./sandbox/page.js";
import { templatesPage } from "./templates.js";

/** @type {{path: string, title: string, picture: import("../ui/icons.js").IconName,
 *   draw: (signal: AbortSignal) => Child}[]} */
const sections = [
  { path: "sandboxes", title: "Sandboxes", picture: "box", draw: fleetPage },
  { path: "forks", title: "Forks", picture: "fork", draw: forksPage },
  { path: "templates", title: "Templates", picture: "layers", draw: templatesPage },
  { path: "audit", title: "Audit", picture: "shield", draw: auditPage },
];

/** @param {AbortSignal} signal */
function tenantChoice(signal) {
  const select = choice({ [session.tenant]: session.tenant }, { id: "tenant" });
  select.addEventListener("change", () => {
    // A sandbox is not to be found under another tenant.
    noteAddress(`#/${currentRoute().path[0] ?? ""}`);
    session.chooseTenant(select.value);
  });
  getJson("/admin/api/v1/tenants", { signal }).then(
    (/** @type {{data: {name: string}[]}} */ { data: tenants }) => {
      const names = new Set([...tenants.map(({ name }) => name), session.tenant]);
      const option = (/** @type {string} */ value) =>
        h("option", { value, selected: value === session.tenant }, value);
      fill(select, [...names].map(option));
    },
    (error) => signal.aborted || toast("bad", messageOf(error)),
  );
  return field("Tenant", select);
}

/** @param {HTMLElement[]} links @param {AbortSignal} signal */
function sidebar(links, signal) {
  const { operator, role, principal } = /** @type {Caller} */ (session.caller);
  return h(
    "aside",
    { class: "sidebar" },
    h("div", { class: "brand" }, h("img", { src: "/console/icon.svg", alt: "" }), "Airlock"),
    operator ? tenantChoice(signal) : null,
    h("nav", { "aria-label": "Sections" }, links),
    h(
      "footer",
      {},
      field("Theme", themeChoice()),
      h(
        "div",
        { class: "caller" },
        h("strong", {}, operator ? "Operator" : `${inWords(role)} of ${session.tenant}`),
        h("small", { title: principal }, principal),
      ),
      h("button", { onclick: () => session.signOut() }, "Sign out"),
    ),
  );
}

/** @param {KeyboardEvent} event */
function focusSearchOnSlash(event) {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, dialog");
  const search = document.querySelector("main input[type=search]");
  if (event.key !== "/" || typing || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
}

function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {AbortSignal} signal */
export function shell(signal) {
  const main = h("main", { tabindex: -1 });
  const links = sections.map(({ path, title, picture }) =>
    h("a", { href: `#/${path}` }, icon(picture), title),
  );
  let page = new AbortController();
  let shown = "";

  function showPage() {
    const [name = "sandboxes", id] = currentRoute().path;
    // A sandbox's page changes its tabs by itself, and so keeps the history that it has read.
    if (shown === `${name}/${id}`) return;
    shown = `${name}/${id}`;
    page.abort();
    page = new AbortController();
    closeDialogs();
    const section = sections.find(({ path }) => path === name);
    links.forEach(
      (link, index) => (link.ariaCurrent = sections[index] === section ? "page" : null),
    );
    document.title = `${section?.title ?? "Not found"} · Airlock`;
    if (name === "sandboxes" && id) fill(main, sandboxPage(id, page.signal));
    else fill(main, section?.draw(page.signal) ?? empty("alert", "There is no such page"));
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", showPage, { signal });
  addEventListener("keydown", focusSearchOnSlash, { signal });
  signal.addEventListener("abort", () => {
    page.abort();
    closeDialogs();
  });
  showPage();
  const skip = h("button", { class: "skip", onclick: () => main.focus() }, "Skip to content");
  return h("div", { class: "shell" }, skip, sidebar(links, signal), main);
}
