// The commands that a sandbox was given, and a way to give it another.

import { ApiError, freshKey, request, sandboxPath } from "../../api/client.js";
import { acceptEvents, eventsOf } from "../../api/event-stream.js";
import { session } from "../../api/session.js";
import { bytes, localTime, shortPrincipal } from "../../model/format.js";
import { outcomeOfCommand, runTimeOf } from "../../model/narrate.js";
import { h } from "../../ui/dom.js";
import { searchBox } from "../../ui/fields.js";
import { empty, reportFailure } from "../../ui/notices.js";
import { go, sandboxLink } from "../../ui/routes.js";
import { pagedTable } from "../../ui/table.js";
import { badge } from "../../ui/values.js";
import { commandView } from "./command.js";

/** @typedef {import("../../model/sandbox-record.js").SandboxRecord} SandboxRecord */

const rowsMax = 10;

/** Returns the session's id.
 * @param {string} sandbox @param {string} script @param {string} key */
async function startCommand(sandbox, script, key) {
  // Asking for the stream is what starts it. Leaving the stream does not end it.
  const response = await request(`${sandboxPath(sandbox)}/commands`, {
    json: { command: ["/bin/sh", "-c", script] },
    key,
    headers: acceptEvents,
  });
  if (response.headers.get("Content-Type")?.includes("json")) {
    return (await response.json()).session_id;
  }
  for await (const { data } of eventsOf(response)) return data.command.session_id;
  throw new Error("The server gave no answer.");
}

/** @param {SandboxRecord} record @param {AbortSignal} signal */
function runForm(record, signal) {
  const label = "Run a shell command";
  // An input would join the lines of a paste.
  const script = h("textarea", { class: "mono", rows: 1, placeholder: label, "aria-label": label });
  Object.assign(script, { required: true, spellcheck: false });
  const run = h("button", { class: "primary" }, "Run");
  // The same text keeps its key, since a try whose answer was lost may have started it.
  let key = freshKey();
  script.addEventListener("input", () => {
    key = freshKey();
    script.rows = Math.min(script.value.split("\n").length, rowsMax);
  });
  script.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    script.form?.requestSubmit();
  });
  async function start() {
    try {
      const id = await startCommand(record.id, script.value, key);
      if (!signal.aborted) go(sandboxLink(record.id, "commands", { id }));
    } catch (error) {
      if (error instanceof ApiError && !error.mayPass) key = freshKey();
      throw error;
    }
  }
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (run.ariaDisabled) return;
    run.ariaDisabled = "true";
    await reportFailure(start());
    run.ariaDisabled = null;
  };
  return h("form", { class: "run", onsubmit }, script, run);
}

/** @param {string} sandbox @returns {import("../../ui/table.js").Column<Command>[]} */
const columns = (sandbox) => [
  {
    title: "Command",
    look: "wide mono",
    cell: ({ id, line }) =>
      h("a", { href: sandboxLink(sandbox, "commands", { id }) }, line.slice(0, 300) || "''"),
  },
  {
    title: "Result",
    cell: (command) => {
      const { tone, text } = outcomeOfCommand(command);
      return badge(tone, text);
    },
  },
  { title: "By", look: "capped", cell: ({ created }) => shortPrincipal(created.principal) },
  { title: "Given", cell: ({ created }) => localTime(created.time).slice(0, -4) },
  { title: "Took", look: "number", cell: runTimeOf },
  {
    title: "Output",
    look: "number",
    cell: ({ ended }) => ended?.data.output && bytes(ended.data.output.length),
  },
];

/** @param {SandboxRecord} record @param {AbortSignal} signal @param {URLSearchParams} query */
export function commandsTab(record, signal, query) {
  const chosen = query.get("id");
  if (chosen) return commandView(record, chosen, signal);

  const table = pagedTable("Commands", ({ id }) => id, columns(record.id));
  const form = runForm(record, signal);
  const draw = () => {
    form.hidden = !session.mayChange || record.sandbox.state !== "running";
    if (!record.loaded) return;
    const matches = search.matcher();
    table.show(
      [...record.commands.values()].filter(({ line, id }) => matches(() => [line, id])).reverse(),
      record.commands.size
        ? empty("prompt", "No command matches")
        : empty("prompt", "No commands yet", "Each one is kept here with its output."),
    );
  };
  const search = searchBox("Search commands", draw);
  record.watch(signal, draw);
  return [h("div", { class: "toolbar" }, search.element, form), table.element];
}
