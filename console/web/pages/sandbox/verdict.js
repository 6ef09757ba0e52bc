// Says why a sandbox does not run.

import { capitalized, inWords, localTime } from "../../model/format.js";
import { h, redraw } from "../../ui/dom.js";
import { banner } from "../../ui/notices.js";
import { sandboxLink } from "../../ui/routes.js";
import { code } from "../../ui/values.js";
import { commandLinks } from "./command-links.js";

/** @typedef {import("../../model/sandbox-record.js").SandboxRecord} SandboxRecord */

/** The states reached since it last ran: the last, and before it a failure. @param {SandboxRecord} record */
function endingsOf({ entries }) {
  const endings = [];
  for (let index = entries.length - 1; index >= 0; index--) {
    const { event } = entries[index];
    if (event.type !== "sandbox.state_reached") continue;
    if (event.data.state === "running") break;
    if (!endings.length || event.data.state === "failed") endings.unshift(event);
    if (event.data.state === "failed") break;
  }
  return endings;
}

/** The request that brought a state about. @param {SandboxRecord} record @param {HistoryEvent} ending */
function requestBehind({ entries }, ending) {
  const operation = entries.findLast(
    ({ event }) => event.link < ending.link && event.type === "sandbox.transition_began",
  )?.event.data.operation;
  return entries.findLast(
    ({ event }) => event.type === "sandbox.operation_queued" && event.data.operation === operation,
  )?.event;
}

/** @param {SandboxRecord} record @param {HistoryEvent} ending */
function causeOf(record, ending) {
  const { reason } = ending.data;
  if (reason) return [capitalized(reason.message), " (", code(reason.code), ")."];
  const request = requestBehind(record, ending);
  if (!request) return null;
  const { by } = request.data;
  return by === "client" ? ["Asked for by ", code(request.principal), "."] : `${inWords(by)}.`;
}

/** @param {SandboxRecord} record @param {HistoryEvent} failure */
function suspectsOf(record, failure) {
  const running = record.runningAt(failure.link - 1);
  const last = [...record.commands.values()].findLast(
    ({ started }) => started && started.link < failure.link,
  );
  const suspects = running.length ? running : last ? [last] : [];
  const lead = running.length ? "Running then:" : "Its last command:";
  return (
    suspects.length > 0 && h("div", { class: "suspects" }, lead, commandLinks(record.id, suspects))
  );
}

/** @param {SandboxRecord} record @param {HistoryEvent} ending */
function explain(record, ending) {
  const { state } = ending.data;
  const moment = sandboxLink(record.id, "timeline", { link: String(ending.link) });
  const time = h("a", { href: moment }, localTime(ending.time).slice(0, -4));
  return [
    h("p", {}, h("strong", {}, inWords(state)), " at ", time, ". ", causeOf(record, ending)),
    state === "failed" && suspectsOf(record, ending),
  ];
}

/** @param {SandboxRecord} record @param {AbortSignal} signal */
export function verdict(record, signal) {
  const place = h("section", { "aria-label": "Why it does not run" });
  record.watch(signal, () => {
    const endings = record.loaded ? endingsOf(record) : [];
    const draw = () =>
      banner(
        endings[0].data.state === "failed" ? "bad" : "plain",
        endings.map((ending) => explain(record, ending)),
      );
    redraw(place, endings, () => endings.length > 0 && draw());
  });
  return place;
}
