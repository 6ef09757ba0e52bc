// The frame around every page, and the choice of page.

import { getJson } from "../api/client.js";
import { watchServer } from "../api/heartbeat.js";
import { session } from "../api/session.js";
import { inWords, localTime } from "../model/format.js";
import { messageOf } from "../model/messages.js";
import { fill, h, redraw } from "../ui/dom.js";
import { choice, field } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { banner, empty, toast } from "../ui/notices.js";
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
    // An address that names no tenant may be waiting for the right one.
    const { path, query } = currentRoute();
    if (query.has("tenant")) noteAddress(`#/${path[0] ?? ""}`);
    session.chooseTenant(select.value);
  });
  /** @type {string[]} */
  let names = [];
  const option = (/** @type {string} */ value) =>
    h("option", { value, selected: value === session.tenant }, value);
  const draw = () => fill(select, [...new Set([...names, session.tenant])].map(option));
  session.addEventListener("tenant", draw, { signal });
  getJson("/admin/api/v1/tenants", { signal, tenant: null }).then(
    (/** @type {{data: {name: string}[]}} */ { data: tenants }) => {
      names = tenants.map(({ name }) => name);
      draw();
    },
    (error) => signal.aborted || toast("bad", messageOf(error)),
  );
  return field("Tenant", select);
}

function signOut() {
  noteAddress(location.pathname);
  session.signOut();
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
      h("button", { onclick: signOut }, "Sign out"),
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

function closeOverlays() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const menu of document.querySelectorAll(".menu")) menu.remove();
}

/** @param {AbortSignal} signal */
function staleNotice(signal) {
  const place = h("div", { class: "stale" });
  watchServer(signal, (lastAnswer) =>
    redraw(place, lastAnswer, () => {
      if (!lastAnswer) return null;
      const text = `The server has not answered since ${localTime(lastAnswer).slice(-12, -4)}.`;
      return h("div", { role: "alert" }, banner("warn", text, " This page may be out of date."));
    }),
  );
  return place;
}

/** The tenant that the address names, if the caller can and must switch to it. */
function tenantToChoose() {
  const named = currentRoute().query.get("tenant") ?? "";
  return session.caller?.operator && /^[\w.-]+$/.test(named) && named !== session.tenant && named;
}

/** @param {AbortSignal} signal */
export function shell(signal) {
  const content = h("div");
  const main = h("main", { tabindex: -1 }, staleNotice(signal), content);
  const links = sections.map(({ path, title, picture }) =>
    h("a", { href: `#/${path}` }, icon(picture), title),
  );
  let page = new AbortController();
  let shownSandbox = "";
  /** The list as it was left, with its search and filters. */
  let listLink = "#/sandboxes";

  function showPage() {
    const [name = "sandboxes", id = ""] = currentRoute().path;
    shownSandbox = name === "sandboxes" ? id : "";
    page.abort();
    page = new AbortController();
    closeOverlays();
    const section = sections.find(({ path }) => path === name);
    links.forEach(
      (link, index) => (link.ariaCurrent = sections[index] === section ? "page" : null),
    );
    document.title = `${section?.title ?? "Not found"} · Airlock`;
    if (shownSandbox) fill(content, sandboxPage(id, listLink, page.signal));
    else fill(content, section?.draw(page.signal) ?? empty("alert", "There is no such page"));
    scrollTo(0, 0);
  }

  /** @param {HashChangeEvent} [event] */
  function followAddress(event) {
    const left = event ? new URL(event.oldURL).hash : "";
    if (/^#\/(sandboxes)?(\?|$)/.test(left)) listLink = left;
    const [name, id] = currentRoute().path;
    const tenant = tenantToChoose();
    // A sandbox's page changes its tabs by itself, and so keeps the history that it has read.
    if (!tenant && name === "sandboxes" && id === shownSandbox) return;
    if (tenant) session.chooseTenant(tenant);
    else showPage();
    main.focus({ preventScroll: true });
  }

  session.addEventListener("tenant", showPage, { signal });
  addEventListener("hashchange", followAddress, { signal });
  addEventListener("keydown", focusSearchOnSlash, { signal });
  signal.addEventListener("abort", () => {
    page.abort();
    closeOverlays();
  });
  followAddress();
  const skip = h("button", { class: "skip", onclick: () => main.focus() }, "Skip to content");
  return h("div", { class: "shell" }, skip, sidebar(links, signal), main);
}
