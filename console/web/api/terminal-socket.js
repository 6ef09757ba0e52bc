// A terminal session's WebSocket, which goes on from where it was after a lost connection.

import { endOfSession } from "../model/messages.js";
import { fromBase64, toBase64 } from "./bytes.js";
import { ApiError, getJson, sandboxPath } from "./client.js";
import { outputPath, recentOffset } from "./output.js";
import { sleep } from "./waiting.js";

const inputBytesMax = 64 * 1024;
const replayedBytes = 256 * 1024;
const undrawnBytesMax = 4 * 1024 * 1024;

export class TerminalSocket {
  /** @type {WebSocket | null} Set while it is attached. */
  #socket = null;
  #outputOffset = 0;
  #undrawnBytes = 0;
  #sequence = 0;
  #ended = false;
  /** What has been typed, and is not yet known to have arrived. */
  #unconfirmed = new Uint8Array();
  /** How much of that the last frame has carried. */
  #sentBytes = 0;
  /** @type {number | null} Where that begins in the shell's input. */
  #inputOffset = null;
  #awaitsReply = false;
  #isCatchingUp = false;

  /**
   * @param {import("@xterm/xterm").Terminal} terminal
   * @param {(tone: Tone, status: string) => void} report
   */
  constructor(terminal, report) {
    this.terminal = terminal;
    this.report = report;
  }

  /** Skips all but the last screens of a session that has been running.
   * @param {string} sandbox @param {string} id @param {AbortSignal} signal */
  async skipOldOutput(sandbox, id, signal) {
    // If the search fails, attaching either works from the start or says what is wrong.
    this.#outputOffset = await recentOffset(outputPath(sandbox, id), replayedBytes, signal).catch(
      () => 0,
    );
  }

  /** Returns when the session has ended.
   * @param {string} sandbox @param {string} id @param {AbortSignal} signal */
  async run(sandbox, id, signal) {
    const path = `${sandboxPath(sandbox)}/sessions/${encodeURIComponent(id)}:attach`;
    while (!this.#ended && !signal.aborted) {
      try {
        await this.#attach(await getJson(path, { method: "POST", signal }), signal);
      } catch (error) {
        if (!(error instanceof ApiError && error.mayPass)) throw error;
      }
      if (this.#ended) return;
      this.report("warn", "Waiting for the sandbox. Keys are kept");
      do await sleep(500, signal);
      while (this.#undrawnBytes > 0 && !signal.aborted);
    }
  }

  /** @param {Uint8Array} bytes */
  type(bytes) {
    const joined = new Uint8Array(this.#unconfirmed.length + bytes.length);
    joined.set(this.#unconfirmed);
    joined.set(bytes, this.#unconfirmed.length);
    this.#unconfirmed = joined;
    this.#sendInput();
  }

  // New keys go after whatever the shell has had, since others may type into it too. Only a repeat
  // names its offset, which an empty frame has asked for before the first key.
  #sendInput() {
    if (!this.#socket || this.#awaitsReply || this.#unconfirmed.length === 0) return;
    const offset = this.#sentBytes > 0 ? this.#inputOffset : undefined;
    if (this.#inputOffset !== null && this.#sentBytes === 0) {
      this.#sentBytes = Math.min(this.#unconfirmed.length, inputBytesMax);
    }
    const data_base64 = toBase64(this.#unconfirmed.subarray(0, this.#sentBytes));
    this.#awaitsReply = true;
    this.#send({ type: "input", seq: ++this.#sequence, offset, data_base64 });
  }

  /** @param {number | null} offset Null if the shell takes no more. */
  #confirmInput(offset) {
    this.#unconfirmed = this.#unconfirmed.slice(offset === null ? Infinity : this.#sentBytes);
    this.#inputOffset = offset;
    this.#sentBytes = 0;
    this.#awaitsReply = false;
    this.#sendInput();
  }

  sendSize() {
    this.#send({ type: "resize", cols: this.terminal.cols, rows: this.terminal.rows });
  }

  /** @param {object} frame */
  #send(frame) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(frame));
  }

  /** @param {{url: string, token: string}} attach @param {AbortSignal} signal */
  #attach({ url, token }, signal) {
    const origin = location.origin.replace(/^http/, "ws");
    const socket = new WebSocket(`${origin}${url}?output_offset=${this.#outputOffset}`);
    const close = () => socket.close();
    signal.addEventListener("abort", close);
    return new Promise((resolve, reject) => {
      /** @type {any} */
      let last = {};
      socket.onopen = () => socket.send(JSON.stringify({ type: "attach", token }));
      socket.onmessage = ({ data }) => this.#take(socket, (last = JSON.parse(data)));
      socket.onclose = ({ code }) => {
        signal.removeEventListener("abort", close);
        // Input for a sandbox that sleeps is refused with details, and can be sent again.
        const mayPass = last.retryable || (this.#socket && last.details);
        this.#socket = null;
        if (code === 1008 && !mayPass) reject(new Error(last.message));
        else resolve(undefined);
      };
    });
  }

  /** @param {WebSocket} socket @param {any} frame */
  #take(socket, frame) {
    if (frame.type === "attached") {
      this.#socket = socket;
      this.#sequence = 0;
      this.#awaitsReply = false;
      if (this.#unconfirmed.length === 0) this.report("good", "Connected");
      this.#isCatchingUp = this.#unconfirmed.length > 0;
      this.sendSize();
      this.#sendInput();
    } else if (frame.type === "input_accepted") {
      if (this.#isCatchingUp && !this.#ended) this.report("good", "Connected");
      this.#isCatchingUp = false;
      this.#confirmInput(frame.offset);
    } else if (frame.type === "error" && frame.code === "input_not_supported") {
      this.#confirmInput(null);
    } else if (frame.type === "stdout") {
      const bytes = fromBase64(frame.data_base64);
      this.#outputOffset = frame.offset;
      this.#undrawnBytes += bytes.length;
      this.terminal.write(bytes, () => (this.#undrawnBytes -= bytes.length));
      // A page cannot stop reading a socket, so a flood is held back by leaving it.
      if (this.#undrawnBytes > undrawnBytesMax) socket.close();
    } else if (frame.type === "process_exited") {
      this.#ended = true;
      this.report("plain", frame.reason ? endOfSession(frame.reason) : `Exited ${frame.exit_code}`);
    } else if (frame.type === "closed" && frame.reason === "revoked") {
      this.#ended = true;
      this.report("plain", "Revoked");
    }
  }
}
