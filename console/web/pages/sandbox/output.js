// The end of a command's output, followed as it grows.

import { fromBase64 } from "../../api/bytes.js";
import { follow } from "../../api/event-stream.js";
import { outputIdBase, outputPath, recentOffset } from "../../api/output.js";
import { batched } from "../../api/waiting.js";
import { bytes } from "../../model/format.js";
import { PlainText } from "../../model/plain-text.js";
import { fill, h, multiline } from "../../ui/dom.js";
import { checkbox } from "../../ui/fields.js";
import { banner, failure } from "../../ui/notices.js";
import { openScreen } from "../../ui/screen.js";
import { code } from "../../ui/values.js";

const shownBytesMax = 256 * 1024;

/** @typedef {{channel: string, end: number, bytes: Uint8Array}} Chunk */

/** Forgets the oldest pieces while the rest fill the view. Returns those.
 * @template {{bytes: {length: number}}} Piece @param {Piece[]} pieces */
function trim(pieces) {
  let first = pieces.length;
  for (let kept = 0; first > 0 && kept < shownBytesMax;) kept += pieces[--first].bytes.length;
  return pieces.splice(0, first);
}

/** Returns what appends chunks, and says whether older ones had to go.
 * @param {HTMLElement} place @param {boolean} isTerminal */
function textWriter(place, isTerminal) {
  const text = h("pre", { class: "output", tabindex: 0, role: "log", "aria-label": "Output" });
  place.append(text);
  /** @type {Record<string, PlainText>} */
  const channels = { stdout: new PlainText(isTerminal), stderr: new PlainText(isTerminal) };
  /** @type {(Chunk & {span: HTMLElement})[]} */
  const shown = [];
  const append = (/** @type {string} */ channel, /** @type {string} */ plain) =>
    text.appendChild(h("span", { class: channel }, multiline(plain)));
  return (/** @type {Chunk[]} */ chunks, /** @type {boolean} */ isOver) => {
    const follows = text.scrollHeight - text.scrollTop - text.clientHeight < 40;
    for (const chunk of chunks) {
      shown.push({
        ...chunk,
        span: append(chunk.channel, channels[chunk.channel].take(chunk.bytes)),
      });
    }
    for (const [channel, plain] of isOver ? Object.entries(channels) : []) {
      const rest = plain.finish();
      if (rest) append(channel, rest);
    }
    const forgotten = trim(shown);
    for (const { span } of forgotten) span.remove();
    if (follows) text.scrollTop = text.scrollHeight;
    return forgotten.length > 0;
  };
}

/** @param {TerminalSize} size */
const drawnSize = ({ columns, rows }) => ({
  cols: Math.min(columns, 500),
  rows: Math.min(rows, 200),
});

/** Draws each piece of output at the size that the terminal had then.
 * @param {HTMLElement} place @param {Command} command @param {AbortSignal} signal */
async function screenWriter(place, { created, resizes }, signal) {
  const screen = place.appendChild(h("div", { class: "screen recorded" }));
  const terminal = await openScreen(screen, signal, drawnSize(created.data.command.terminal));
  let applied = 0;
  return (/** @type {Chunk[]} */ chunks) => {
    for (const { end, bytes: all } of chunks) {
      const start = end - all.length;
      let drawn = 0;
      for (; applied < resizes.length && resizes[applied].offset < end; applied++) {
        const { cols, rows } = drawnSize(resizes[applied].size);
        const cut = Math.max(resizes[applied].offset - start, drawn);
        terminal.write(all.subarray(drawn, cut), () => terminal.resize(cols, rows));
        drawn = cut;
      }
      terminal.write(all.subarray(drawn));
    }
    return false;
  };
}

/** @param {string} sandbox @param {Command} command @param {boolean} asText
 * @param {AbortSignal} signal */
function followedOutput(sandbox, command, asText, signal) {
  const { id, created, ended } = command;
  const cutNote = banner("info", `This is the last ${bytes(shownBytesMax)} or so. `, [
    code("airlock logs"),
    " prints all that is kept.",
  ]);
  const place = h("div", { class: "output-view" }, cutNote);
  cutNote.hidden = true;

  async function read() {
    const { terminal } = created.data.command;
    const write = asText
      ? textWriter(place, Boolean(terminal))
      : await screenWriter(place, command, signal);
    const path = outputPath(sandbox, id);
    // If the search fails, following either works from the start or says what is wrong.
    const start = ended
      ? Math.max(ended.data.output.length - shownBytesMax, 0)
      : await recentOffset(path, shownBytesMax, signal).catch(() => 0);
    cutNote.hidden = start === 0;
    /** @type {Chunk[]} */
    const waiting = [];
    let isOver = false;
    const flush = batched(50, () => {
      if (signal.aborted) return;
      const skipped = trim(waiting).length > 0;
      if (write(waiting.splice(0), isOver) || skipped) cutNote.hidden = false;
      place.classList.toggle("ended", isOver);
    });
    await follow(path, {
      signal,
      after: String(outputIdBase + start),
      isOver: () => isOver,
      take: ({ type, data_base64, reason }, _, eventId) => {
        if (data_base64)
          waiting.push({
            channel: type,
            end: Number(eventId) - outputIdBase,
            bytes: fromBase64(data_base64),
          });
        if (type === "resync_required" && reason !== "output_expired") cutNote.hidden = false;
        if (type === "closed") isOver = true;
        flush();
      },
    });
  }

  read().catch((error) => signal.aborted || fill(place, failure(error)));
  return place;
}

/** @param {string} sandbox @param {Command} command @param {AbortSignal} signal */
export function outputView(sandbox, command, signal) {
  if (!command.created.data.command.terminal) return followedOutput(sandbox, command, true, signal);
  const place = h("div");
  let reading = new AbortController();
  const show = (/** @type {boolean} */ asText) => {
    reading.abort();
    reading = new AbortController();
    fill(
      place,
      followedOutput(sandbox, command, asText, AbortSignal.any([signal, reading.signal])),
    );
  };
  show(false);
  const toggle = checkbox("Plain text", { onchange: ({ target }) => show(target.checked) });
  const hint = h("small", {}, "Also has what was overwritten.");
  return [h("div", { class: "toolbar output-choice" }, toggle, hint), place];
}
