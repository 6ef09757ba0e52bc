// Moves files between the browser and a guest.

import { download } from "../../api/bytes.js";
import { ApiError, request, sandboxPath } from "../../api/client.js";
import { session } from "../../api/session.js";
import { counted } from "../../model/format.js";
import { openDialog } from "../../ui/dialog.js";
import { h, visible } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { announced, reportFailure } from "../../ui/notices.js";

/** @param {string} sandbox @param {string} path */
function transferPath(sandbox, path) {
  // JSON spells a byte that is not UTF-8 as NUL and two hex digits. A query has the byte itself.
  return `${sandboxPath(sandbox)}/files?path=${encodeURIComponent(path).replaceAll("%00", "%")}`;
}

/** @param {string} sandbox @param {string} path @param {string | null} tenant */
const exists = (sandbox, path, tenant) =>
  request(`${sandboxPath(sandbox)}/files:stat`, { json: { path }, tenant }).then(
    () => true,
    () => false,
  );

/** A folder, or a link to one, comes as a tar archive.
 * @param {string} sandbox @param {string} path
 * @param {{isFolder?: boolean, isLink?: boolean, small?: boolean}} look */
export function downloadButton(sandbox, path, { isFolder, isLink, small }) {
  const name = visible(path.slice(path.lastIndexOf("/") + 1));
  const label = isFolder ? `${name}.tar` : name;
  async function fetchIt() {
    const inside = `${path}/.`;
    const linksToFolder = isLink && (await exists(sandbox, inside, session.chosenTenant));
    if (!isFolder && !linksToFolder) return download(transferPath(sandbox, path), name);
    return download(`${transferPath(sandbox, isFolder ? path : inside)}&format=tar`, `${name}.tar`);
  }
  const onclick = () => announced(`Downloading ${label}`, `Downloaded ${label}`, fetchIt);
  const attributes = { class: small && "quiet", "aria-label": `Download ${label}`, onclick };
  return h("button", attributes, icon("download"), !small && "Download");
}

/** @param {File[]} files */
const namesOf = (files) => (files.length === 1 ? files[0].name : counted(files.length, "file"));

/**
 * @param {string} sandbox @param {string} folder
 * @param {(name: string) => boolean} isListed @param {() => Promise<unknown>} reload
 */
export function uploadButton(sandbox, folder, isListed, reload) {
  const tenant = session.chosenTenant;

  /** Returns false if the name is taken. @param {File} body @param {boolean} replace */
  async function put(body, replace) {
    // This only spares sending a file in vain. The listing may be old, so the server decides.
    if (!replace && isListed(body.name)) return false;
    const path = `${folder.replace(/\/$/, "")}/${body.name}`;
    const target = transferPath(sandbox, path) + (replace ? "" : "&replace=false");
    try {
      await request(target, { method: "PUT", body, tenant });
      return true;
    } catch (error) {
      // A sandbox that does not run is a conflict too.
      const conflicts = !replace && error instanceof ApiError && error.code === "conflict";
      if (conflicts && (await exists(sandbox, path, tenant))) return false;
      throw error;
    }
  }

  /** @param {File[]} taken */
  function offerToReplace(taken) {
    const names = taken.slice(0, 10).map(({ name }) => name);
    openDialog({
      title: `Replace ${counted(taken.length, "file")}`,
      content: h("p", {}, `${folder} already has ${names.join(", ")}.`),
      verb: "Replace",
      destroys: true,
      submit: () => upload(taken, true),
    });
  }

  /** @param {File[]} files @param {boolean} replace */
  function upload(files, replace) {
    const { signal } = session;
    async function putAll() {
      /** @type {File[]} */
      const sent = [];
      try {
        for (const file of files) if (await put(file, replace)) sent.push(file);
      } finally {
        // The upload has not failed if only the listing has.
        if (!signal.aborted) await reportFailure(reload());
      }
      const taken = files.filter((file) => !sent.includes(file));
      if (taken.length && !signal.aborted) offerToReplace(taken);
      return sent;
    }
    announced(
      `Uploading ${namesOf(files)}`,
      (sent) => (sent.length ? { tone: "good", text: `Uploaded ${namesOf(sent)}` } : null),
      putAll,
    );
  }

  const picker = h("input", { type: "file", multiple: true, hidden: true });
  picker.addEventListener("change", () => {
    const files = [...(picker.files ?? [])];
    picker.value = "";
    if (files.length) upload(files, false);
  });
  return [picker, h("button", { onclick: () => picker.click() }, icon("upload"), "Upload")];
}
