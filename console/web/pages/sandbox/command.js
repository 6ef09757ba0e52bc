// One command, with its output.

import { request, sandboxPath } from "../../api/client.js";
import { session } from "../../api/session.js";
import { localTime } from "../../model/format.js";
import { outcomeOfCommand, runTimeOf } from "../../model/narrate.js";
import { h, multiline, redraw } from "../../ui/dom.js";
import { announced, empty, loading } from "../../ui/notices.js";
import { sandboxLink } from "../../ui/routes.js";
import { badge, code, facts } from "../../ui/values.js";
import { outputView } from "./output.js";

/** @param {string} sandbox @param {string} id */
export function killButton(sandbox, id, label = "Kill") {
  const path = `${sandboxPath(sandbox)}/processes/${encodeURIComponent(id)}:kill`;
  const kill = () => request(path, { method: "POST" });
  return h("button", { onclick: () => announced("Killing", "Killed the process", kill) }, label);
}

/** @param {string} sandbox @param {Command} command */
function commandFacts(sandbox, command) {
  const { id, line, created, started, ended } = command;
  const { tone, text } = outcomeOfCommand(command);
  const { user, cwd } = created.data.command;
  const moment = sandboxLink(sandbox, "timeline", { link: String(created.link) });
  return [
    h(
      "header",
      {},
      h("pre", {}, multiline(line)),
      badge(tone, text),
      session.mayChange && started && !ended && killButton(sandbox, id),
    ),
    facts(
      [
        ["Given", h("a", { href: moment }, localTime(created.time))],
        ["By", code(created.principal)],
        ["Took", runTimeOf(command)],
        ["User", user],
        ["Folder", cwd],
        ["Reason", (ended?.data.error ?? ended?.data.end.reason)?.message],
        ["Session", code(id)],
      ],
      "inline",
    ),
  ];
}

/** @param {Command} command */
function whyNoOutput({ started, ended, outputExpired }) {
  if (outputExpired) return "The output has expired";
  if (ended && !ended.data.end) return "It never ran";
  return started || ended ? "" : "It has not started";
}

/**
 * @param {import("../../model/sandbox-record.js").SandboxRecord} record
 * @param {string} id @param {AbortSignal} signal
 */
export function commandView(record, id, signal) {
  const about = h("div", { class: "command" });
  const output = h("div", {}, loading());
  let reading = new AbortController();
  record.watch(signal, () => {
    if (!record.loaded) return;
    const command = record.commands.get(id);
    if (command) redraw(about, command, () => commandFacts(record.id, command));
    const obstacle = command ? whyNoOutput(command) : "No such command so far";
    redraw(output, obstacle, () => {
      reading.abort();
      reading = new AbortController();
      if (obstacle || !command) return empty("prompt", obstacle);
      return outputView(record.id, command, AbortSignal.any([signal, reading.signal]));
    });
  });
  return [
    h("a", { class: "back", href: sandboxLink(record.id, "commands") }, "All commands"),
    h("div", { class: "card" }, about, output),
  ];
}
