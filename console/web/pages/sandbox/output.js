// The end of a command's output, followed as it grows.

import { fromBase64 } from "../../api/bytes.js";
import { sandboxPath } from "../../api/client.js";
import { follow } from "../../api/event-stream.js";
import { batched } from "../../api/waiting.js";
import { bytes } from "../../model/format.js";
import { fill, h } from "../../ui/dom.js";
import { banner, failure } from "../../ui/notices.js";
import { openScreen } from "../../ui/screen.js";
import { code } from "../../ui/values.js";

const shownBytesMax = 256 * 1024;
const outputIdBase = 2 ** 52;
// eslint-disable-next-line no-control-regex
const colourCodes = /\x1b\[[\d;]*m/g;

/** @typedef {{channel: string, bytes: Uint8Array}} Chunk */

/** Forgets the oldest pieces while the rest fill the view. Returns those.
 * @template {{bytes: {length: number}}} Piece @param {Piece[]} pieces */
function trim(pieces) {
  let first = pieces.length;
  for (let kept = 0; first > 0 && kept < shownBytesMax;) kept += pieces[--first].bytes.length;
  return pieces.splice(0, first);
}

/** Returns what appends chunks, and says whether older ones had to go. @param {HTMLElement} place */
function textWriter(place) {
  const text = h("pre", { class: "output", tabindex: 0, role: "log", "aria-label": "Output" });
  place.append(text);
  /** @type {Record<string, TextDecoder>} */
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  /** @type {(Chunk & {span: HTMLElement})[]} */
  const shown = [];
  return (/** @type {Chunk[]} */ chunks) => {
    const follows = text.scrollHeight - text.scrollTop - text.clientHeight < 40;
    for (const chunk of chunks) {
      const decoded = decoders[chunk.channel].decode(chunk.bytes, { stream: true });
      // A carriage return starts a new line, so that nothing is hidden by being overwritten.
      const plain = decoded.replace(colourCodes, "").replace(/\r\n?/g, "\n");
      shown.push({ ...chunk, span: text.appendChild(h("span", { class: chunk.channel }, plain)) });
    }
    const forgotten = trim(shown);
    for (const { span } of forgotten) span.remove();
    if (follows) text.scrollTop = text.scrollHeight;
    return forgotten.length > 0;
  };
}

/** @param {HTMLElement} place @param {{columns: number, rows: number}} size @param {AbortSignal} signal */
async function screenWriter(place, { columns, rows }, signal) {
  const screen = place.appendChild(h("div", { class: "screen recorded" }));
  const size = { cols: Math.min(columns, 500), rows: Math.min(rows, 200) };
  const terminal = await openScreen(screen, signal, size);
  return (/** @type {Chunk[]} */ chunks) => {
    for (const chunk of chunks) terminal.write(chunk.bytes);
    return false;
  };
}

/** @param {string} sandbox @param {Command} command @param {AbortSignal} signal */
export function outputView(sandbox, { id, created, ended }, signal) {
  const cutNote = banner("info", `This is the last ${bytes(shownBytesMax)} or so. `, [
    code("airlock logs"),
    " prints all that is kept.",
  ]);
  const place = h("div", { class: "output-view" }, cutNote);
  const start = Math.max((ended?.data.output.length ?? 0) - shownBytesMax, 0);
  cutNote.hidden = start === 0;

  async function read() {
    const { terminal } = created.data.command;
    const write = terminal ? await screenWriter(place, terminal, signal) : textWriter(place);
    /** @type {Chunk[]} */
    const waiting = [];
    let isOver = false;
    const flush = batched(50, () => {
      if (signal.aborted) return;
      const skipped = trim(waiting).length > 0;
      if (write(waiting.splice(0)) || skipped) cutNote.hidden = false;
      place.classList.toggle("ended", isOver);
    });
    await follow(`${sandboxPath(sandbox)}/sessions/${id}/output`, {
      signal,
      after: String(outputIdBase + start),
      isOver: () => isOver,
      take: ({ type, data_base64, reason }) => {
        if (data_base64) waiting.push({ channel: type, bytes: fromBase64(data_base64) });
        if (type === "resync_required" && reason !== "output_expired") cutNote.hidden = false;
        if (type === "closed") isOver = true;
        flush();
      },
    });
  }

  read().catch((error) => signal.aborted || fill(place, failure(error)));
  return place;
}
