// Moves files between the browser and a guest.

import { download } from "../../api/bytes.js";
import { request, sandboxPath } from "../../api/client.js";
import { counted } from "../../model/format.js";
import { openDialog } from "../../ui/dialog.js";
import { h, visible } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { announced } from "../../ui/notices.js";

/** @param {string} sandbox @param {string} path */
function transferPath(sandbox, path) {
  // JSON spells a byte that is not UTF-8 as NUL and two hex digits. A query has the byte itself.
  return `${sandboxPath(sandbox)}/files?path=${encodeURIComponent(path).replaceAll("%00", "%")}`;
}

/** A folder comes as a tar archive.
 * @param {string} sandbox @param {string} path @param {{isFolder?: boolean, small?: boolean}} look */
export function downloadButton(sandbox, path, { isFolder, small }) {
  const name = visible(path.slice(path.lastIndexOf("/") + 1)) + (isFolder ? ".tar" : "");
  const source = transferPath(sandbox, path) + (isFolder ? "&format=tar" : "");
  const onclick = () =>
    announced(`Downloading ${name}`, `Downloaded ${name}`, () => download(source, name));
  const attributes = { class: small && "quiet", "aria-label": `Download ${name}`, onclick };
  return h("button", attributes, icon("download"), !small && "Download");
}

/**
 * @param {string} sandbox @param {string} folder
 * @param {(name: string) => boolean} exists @param {() => Promise<unknown>} reload
 */
export function uploadButton(sandbox, folder, exists, reload) {
  /** @param {File[]} files */
  function upload(files) {
    const what = files.length === 1 ? files[0].name : counted(files.length, "file");
    announced(`Uploading ${what}`, `Uploaded ${what}`, async () => {
      try {
        for (const body of files) {
          const path = `${folder.replace(/\/$/, "")}/${body.name}`;
          await request(transferPath(sandbox, path), { method: "PUT", body });
        }
      } finally {
        await reload();
      }
    });
  }

  const picker = h("input", { type: "file", multiple: true, hidden: true });
  picker.addEventListener("change", () => {
    const files = [...(picker.files ?? [])];
    picker.value = "";
    const taken = files.map(({ name }) => name).filter(exists);
    if (!taken.length) return void (files.length && upload(files));
    openDialog({
      title: `Replace ${counted(taken.length, "file")}`,
      content: h("p", {}, `This folder already has ${taken.slice(0, 10).join(", ")}.`),
      verb: "Replace",
      destroys: true,
      submit: () => upload(files),
    });
  });
  return [picker, h("button", { onclick: () => picker.click() }, icon("upload"), "Upload")];
}
