// A shell in the sandbox.

import { freshKey, getJson, sandboxPath } from "../../api/client.js";
import { TerminalSocket } from "../../api/terminal-socket.js";
import { localTime, shortPrincipal } from "../../model/format.js";
import { messageOf } from "../../model/messages.js";
import { fill, h, redraw } from "../../ui/dom.js";
import { empty } from "../../ui/notices.js";
import { go, noteAddress, sandboxLink } from "../../ui/routes.js";
import { openScreen } from "../../ui/screen.js";
import { badge } from "../../ui/values.js";
import { killButton } from "./command.js";
import { whileRunning } from "./while-running.js";

/** @typedef {import("../../model/sandbox-record.js").SandboxRecord} SandboxRecord */

const loginShell = ["/bin/sh", "-c", 'exec "${SHELL:-/bin/sh}" -l'];
const joinableMax = 10;
const typingPauseMilliseconds = 2000;

/** @param {import("@xterm/xterm").Terminal} terminal @param {TerminalSocket} socket @param {boolean} joins */
function sendInput(terminal, socket, joins) {
  // Old output holds questions to the terminal. Answered again, they would be typed into the shell.
  let muted = joins;
  for (const type of ["keydown", "paste", "beforeinput"]) {
    terminal.element?.addEventListener(type, () => (muted = false), { capture: true });
  }
  const encoder = new TextEncoder();
  terminal.onData((text) => muted || socket.type(encoder.encode(text)));
  terminal.onBinary((text) => socket.type(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
}

/**
 * A shell has the size that it was last told, so each of its windows tells its own again when its
 * user comes back to it.
 * @param {import("@xterm/xterm").Terminal} terminal @param {TerminalSocket} socket
 */
function sendSize(terminal, socket) {
  terminal.onResize(() => socket.sendSize());
  terminal.textarea?.addEventListener("focus", () => socket.sendSize());
  let lastKey = -Infinity;
  const onKey = (/** @type {KeyboardEvent} */ { key, timeStamp }) => {
    if (key === "Enter" || timeStamp - lastKey > typingPauseMilliseconds) socket.sendSize();
    lastKey = timeStamp;
  };
  terminal.element?.addEventListener("keydown", onKey, { capture: true });
}

/** @param {string} sandbox @param {{id: string | null}} shell Gets its id once it has one.
 * @param {AbortSignal} signal */
function liveTerminal(sandbox, shell, signal) {
  const status = h("span", { role: "status" }, badge("busy", "Connecting"));
  const controls = h("div", { class: "actions" });
  const screen = h("div", { class: "screen" });
  const report = (/** @type {Tone} */ tone, /** @type {string} */ text) =>
    fill(status, badge(tone, text));

  async function run() {
    const terminal = await openScreen(screen, signal);
    const socket = new TerminalSocket(terminal, report);
    const joins = Boolean(shell.id);
    sendInput(terminal, socket, joins);
    sendSize(terminal, socket);
    const json = { command: loginShell, size: { cols: terminal.cols, rows: terminal.rows } };
    const path = `${sandboxPath(sandbox)}/terminal-sessions`;
    const id = shell.id ?? (await getJson(path, { json, key: freshKey(), signal })).id;
    shell.id = id;
    noteAddress(sandboxLink(sandbox, "terminal", { id }));
    fill(controls, killButton(sandbox, id, "End session"));
    terminal.focus();
    if (joins) await socket.skipOldOutput(sandbox, id, signal);
    await socket.run(sandbox, id, signal);
  }

  const onclick = () => go(sandboxLink(sandbox, "terminal"));
  run()
    .catch((error) => report("bad", messageOf(error)))
    .then(() => fill(controls, h("button", { onclick }, "Close")));
  const hint = h(
    "small",
    {},
    "Output is recorded. ",
    h("kbd", {}, "Ctrl+M"),
    " leaves the terminal.",
  );
  return h("div", { class: "card terminal-card" }, h("header", {}, status, hint, controls), screen);
}

/** @param {SandboxRecord} record @param {AbortSignal} signal @param {() => void} open */
function invitation(record, signal, open) {
  const others = h("div", { class: "stack" });
  const joinLink = (/** @type {Command} */ { id, created }) =>
    h(
      "a",
      { href: sandboxLink(record.id, "terminal", { id }) },
      `Join the one that ${shortPrincipal(created.principal)} opened at ${localTime(created.time).slice(0, -4)}`,
    );
  record.watch(signal, () => {
    const running = record
      .runningAt(Infinity)
      .filter(({ created }) => created.data.command.terminal);
    redraw(others, running, () => running.slice(-joinableMax).map(joinLink));
  });
  const button = h("button", { class: "primary", onclick: open }, "Open a terminal");
  const advice = "A shell runs on when you leave this page, until it exits or you end it.";
  return h("div", { class: "card" }, empty("prompt", "Terminal", advice, [button, others]));
}

/** @param {SandboxRecord} record @param {AbortSignal} tabSignal @param {URLSearchParams} query */
export function terminalTab(record, tabSignal, query) {
  const shell = { id: query.get("id") };
  const draw = (/** @type {AbortSignal} */ signal) => {
    const place = h("div");
    const open = () => fill(place, liveTerminal(record.id, shell, signal));
    if (shell.id) open();
    else fill(place, invitation(record, signal, open));
    return place;
  };
  return whileRunning(record, tabSignal, draw, () => Boolean(shell.id));
}
