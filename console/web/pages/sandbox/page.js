// A sandbox's page: what it is, and its tabs.

import { ApiError } from "../../api/client.js";
import { session } from "../../api/session.js";
import { machine, nameOf } from "../../model/format.js";
import { readSandbox, SandboxRecord } from "../../model/sandbox-record.js";
import { fill, h, redraw, visible } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { menuButton } from "../../ui/menu.js";
import { empty, eventually, failure, troubleBanner } from "../../ui/notices.js";
import { currentRoute, noteQuery, sandboxLink } from "../../ui/routes.js";
import { ago, code, facts, stateBadge } from "../../ui/values.js";
import { actionsFor } from "../actions.js";
import { openExportDialog } from "../audit.js";
import { forkTable } from "../forks.js";
import { commandsTab } from "./commands.js";
import { filesTab } from "./files.js";
import { terminalTab } from "./terminal.js";
import { timelineTab } from "./timeline.js";
import { verdict } from "./verdict.js";

/** @type {{path: string, title: string, entersGuest?: boolean,
 *   draw: (record: SandboxRecord, signal: AbortSignal, query: URLSearchParams) => Child}[]} */
const tabs = [
  { path: "timeline", title: "Timeline", draw: timelineTab },
  { path: "commands", title: "Commands", draw: commandsTab },
  { path: "terminal", title: "Terminal", draw: terminalTab, entersGuest: true },
  { path: "files", title: "Files", draw: filesTab, entersGuest: true },
  { path: "forks", title: "Forks", draw: ({ id }, signal) => forkTable(signal, id) },
];

/** @param {Sandbox} sandbox @param {string | null} parentName */
function summary(sandbox, parentName) {
  const { id, parent_id: parent, runtime, accel } = sandbox;
  const actions = actionsFor(sandbox);
  const harmless = actions.filter(({ destroys }) => !destroys).slice(0, 3);
  return [
    h(
      "header",
      { class: "heading" },
      h("div", { class: "title" }, h("h1", {}, nameOf(sandbox)), stateBadge(sandbox.state)),
      h(
        "div",
        { class: "actions" },
        harmless.map(({ label, run }) => h("button", { onclick: run }, label)),
        h("button", { onclick: () => openExportDialog(id) }, icon("shield"), "Export audit"),
        menuButton("More actions", actions.slice(harmless.length)),
      ),
    ),
    facts(
      [
        ["Id", code(id)],
        ["Template", sandbox.template],
        ["Machine", sandbox.machine && machine(sandbox.machine)],
        ["Runs on", runtime && `${runtime} (${accel})`],
        ["Parent", parent && h("a", { href: sandboxLink(parent) }, parentName)],
        ["Created", ago(sandbox.created_at)],
      ],
      "inline",
    ),
  ];
}

/** @param {SandboxRecord} record @param {AbortSignal} signal */
function tabbed(record, signal) {
  const allowed = tabs.filter(({ entersGuest }) => session.mayChange || !entersGuest);
  const links = allowed.map(({ path, title }) =>
    h("a", { href: sandboxLink(record.id, path) }, title),
  );
  const content = h("div", { class: "tab", tabindex: -1 });
  let lifetime = new AbortController();

  function showTab() {
    const { path, query } = currentRoute();
    const tab = allowed.find((each) => each.path === (path[2] ?? "timeline"));
    links.forEach((link, index) => (link.ariaCurrent = allowed[index] === tab ? "page" : null));
    lifetime.abort();
    lifetime = new AbortController();
    if (content.contains(document.activeElement)) content.focus({ preventScroll: true });
    fill(
      content,
      tab?.draw(record, lifetime.signal, query) ?? empty("alert", "There is no such tab"),
    );
  }

  addEventListener("hashchange", showTab, { signal });
  signal.addEventListener("abort", () => lifetime.abort());
  showTab();
  return [h("nav", { class: "tabs", "aria-label": "Sandbox" }, links), content];
}

/** @param {string} id @param {AbortSignal} signal @returns {Promise<Child>} */
async function loadPage(id, signal) {
  const found = await readSandbox(id, signal).catch((error) => {
    if (!(error instanceof ApiError && error.status === 404)) throw error;
    const advice = session.caller?.operator ? " If it is another's, choose that tenant." : "";
    throw new Error(`The tenant “${session.tenant}” has no such sandbox.${advice}`);
  });
  signal.throwIfAborted();
  noteQuery({ tenant: session.tenant });
  const record = new SandboxRecord(found, signal);
  const top = h("div");
  const trouble = troubleBanner();
  const unloaded = h("div");
  record.watch(signal, () => {
    const { sandbox, trouble: error, loaded } = record;
    document.title = `${visible(nameOf(sandbox))} · Airlock`;
    const parentName = sandbox.parent_id && record.nameOf(sandbox.parent_id);
    redraw(top, [sandbox, parentName], () => summary(sandbox, parentName));
    const passes = loaded && error instanceof ApiError && error.mayPass;
    trouble.report(passes ? error : null);
    const isStuck = Boolean(error) && !passes;
    redraw(unloaded, isStuck, () => isStuck && failure(error, () => location.reload()));
  });
  return [top, trouble.element, unloaded, verdict(record, signal), tabbed(record, signal)];
}

/** @param {string} id @param {string} listLink @param {AbortSignal} signal */
export const sandboxPage = (id, listLink, signal) => [
  h("a", { class: "back", href: listLink }, "Sandboxes"),
  eventually(signal, () => loadPage(id, signal)),
];
