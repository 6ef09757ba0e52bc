// Bytes on their way between the API and the browser.

import { request } from "./client.js";

/** @param {string} text */
export function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

/** @param {Uint8Array} bytes */
export function toBase64(bytes) {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

/** @param {BlobPart} content @param {string} name */
export function save(content, name) {
  // A blob has the console's origin, so it must never have a type that a browser renders.
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** A plain link could not carry the token. @param {string} path @param {string} name */
export async function download(path, name) {
  const response = await request(path);
  const content = await response.blob().catch(() => {
    throw new Error("The download was cut off, so nothing was saved.");
  });
  save(content, name);
}
