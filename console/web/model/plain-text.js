// Turns a stream of output into text, wherever its chunks happen to be cut.

/* eslint-disable no-control-regex */

// Colours, and what grep and tput send along with them. Any other code is left to be seen.
const colourCodes = /\x1b\[[\d;:]*m|\x1b\[[012]?K|\x1b\(B/g;
const movesToAnotherLine = /\x1b\[[\d;]*[ABEFHdf]/g;
const terminalCodes =
  /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|\x1b[ -/]*[0-Z\\^-~]|\x07/g;
const unfinishedCode = /\x1b(\[[0-?]{0,64}[ -/]?|\][^\x07\x1b\n]{0,1024}\x1b?|[ -/])?$/;

export class PlainText {
  #decoder = new TextDecoder();
  #heldBack = "";
  /** @type {"text" | "newline" | "return"} What the last character was. */
  #last = "newline";

  /** @param {boolean} isTerminal Whether to drop every code, and not only colours. */
  constructor(isTerminal) {
    this.isTerminal = isTerminal;
  }

  /** @param {Uint8Array} bytes */
  take(bytes) {
    const text = this.#heldBack + this.#decoder.decode(bytes, { stream: true });
    this.#heldBack = unfinishedCode.exec(text)?.[0] ?? "";
    const whole = text.slice(0, text.length - this.#heldBack.length);
    const bare = this.isTerminal
      ? whole.replace(movesToAnotherLine, "\r").replace(terminalCodes, "")
      : whole.replace(colourCodes, "");
    return bare.replace(/[\r\n]|[^\r\n]+/g, (piece) => this.#breakLines(piece));
  }

  /** Returns what was still waiting for its end. */
  finish() {
    const rest = this.#heldBack + this.#decoder.decode();
    this.#heldBack = "";
    return rest;
  }

  /** A carriage return starts a new line, so that nothing is hidden by being overwritten.
   * @param {string} piece */
  #breakLines(piece) {
    const last = this.#last;
    if (piece === "\r") {
      if (last === "text") this.#last = "return";
      return last === "text" ? "\n" : "";
    }
    this.#last = piece === "\n" ? "newline" : "text";
    return piece === "\n" && last === "return" ? "" : piece;
  }
}
