// Browses a guest's files.

import { ApiError, getJson, request, sandboxPath } from "../../api/client.js";
import { bytes, count, localTime } from "../../model/format.js";
import { fill, h, multiline } from "../../ui/dom.js";
import { searchBox } from "../../ui/fields.js";
import { icon } from "../../ui/icons.js";
import { banner, empty, eventually, reportFailure } from "../../ui/notices.js";
import { sandboxLink } from "../../ui/routes.js";
import { pagedTable } from "../../ui/table.js";
import { downloadButton, uploadButton } from "./file-transfers.js";
import { whileRunning } from "./while-running.js";

const viewedBytesMax = 256 * 1024;
const listedEntriesMax = 10_000;

/** @param {FileEntry} entry */
const isFolder = (entry) => entry.file_type === "directory";

/** @param {string} sandbox @param {string} path */
function breadcrumbs(sandbox, path) {
  const names = path.split("/").filter(Boolean);
  const crumb = (/** @type {string} */ name, /** @type {number} */ depth) => {
    const href = sandboxLink(sandbox, "files", { path: `/${names.slice(0, depth).join("/")}` });
    return [depth > 1 && "/", h("a", { href }, name)];
  };
  return h("nav", { class: "crumbs mono", "aria-label": "Path" }, ["/", ...names].map(crumb));
}

/** @param {number} mode */
const permissions = (mode) =>
  [..."rwxrwxrwx"].map((letter, index) => (mode & (0o400 >> index) ? letter : "-")).join("");

/** @param {string} sandbox @returns {import("../../ui/table.js").Column<FileEntry>[]} */
const columns = (sandbox) => [
  {
    title: "Name",
    look: "wide",
    cell: (entry) => [
      icon(isFolder(entry) ? "folder" : entry.symlink_target ? "link" : "file"),
      h("a", { href: sandboxLink(sandbox, "files", { path: entry.path }) }, entry.name),
      entry.symlink_target && h("small", {}, ` → ${entry.symlink_target}`),
    ],
  },
  { title: "Size", look: "number", cell: (entry) => !isFolder(entry) && bytes(entry.size_bytes) },
  { title: "Mode", look: "mono", cell: (entry) => permissions(entry.mode) },
  { title: "Modified", cell: (entry) => localTime(entry.modified_at).slice(0, -4) },
  {
    title: "Actions",
    look: "controls",
    cell: (entry) =>
      downloadButton(sandbox, entry.path, {
        isFolder: isFolder(entry),
        isLink: Boolean(entry.symlink_target),
        small: true,
      }),
  },
];

/** @param {string} sandbox @param {string} path @param {AbortSignal} signal */
async function folderView(sandbox, path, signal) {
  /** @type {FileEntry[]} */
  let entries = [];
  const table = pagedTable("Files", (entry) => entry.path, columns(sandbox));
  const partialNote = h("div");
  const draw = () => {
    const matches = search.matcher();
    table.show(
      entries.filter(({ name }) => matches(() => [name])),
      empty("folder", entries.length ? "No name matches" : "This folder is empty"),
    );
  };
  const search = searchBox("Search this folder", draw);
  const load = async () => {
    ({ entries } = await getJson(`${sandboxPath(sandbox)}/files:list`, { json: { path }, signal }));
    entries.sort((one, other) => Number(isFolder(other)) - Number(isFolder(one)));
    const isPartial = entries.length >= listedEntriesMax;
    fill(partialNote, isPartial && banner("info", `These are the first ${count(entries.length)}.`));
    draw();
  };
  await load();
  const exists = (/** @type {string} */ name) => entries.some((entry) => entry.name === name);
  const reload = () => load().catch((error) => signal.aborted || Promise.reject(error));
  const upload = uploadButton(sandbox, path, exists, reload);
  const toolbar = h(
    "div",
    { class: "toolbar" },
    breadcrumbs(sandbox, path),
    search.element,
    h("button", { onclick: () => reportFailure(reload()) }, "Refresh"),
    upload,
  );
  return [toolbar, partialNote, table.element];
}

/** @param {string} sandbox @param {string} path @param {AbortSignal} signal */
async function fileView(sandbox, path, signal) {
  const json = { path, length: viewedBytesMax + 1 };
  const response = await request(`${sandboxPath(sandbox)}/files:read`, { json, signal });
  const content = new Uint8Array(await response.arrayBuffer());
  const text = new TextDecoder().decode(content.subarray(0, viewedBytesMax));
  const toolbar = h("div", { class: "toolbar" }, breadcrumbs(sandbox, path));
  toolbar.append(downloadButton(sandbox, path, {}));
  if (!text || text.includes("\0")) {
    const notice = empty("file", text ? "This file is not text" : "This file is empty");
    return [toolbar, h("div", { class: "card" }, notice)];
  }
  const attributes = { class: "card file", tabindex: 0, role: "region", "aria-label": "Content" };
  return [
    toolbar,
    content.length > viewedBytesMax &&
      banner("info", `This is the first ${bytes(viewedBytesMax)}.`),
    h("pre", attributes, multiline(text.replaceAll("\r\n", "\n"))),
  ];
}

/** @param {string} sandbox @param {string} wanted @param {AbortSignal} signal */
async function pathView(sandbox, wanted, signal) {
  const json = { path: wanted };
  const { entry } = await getJson(`${sandboxPath(sandbox)}/files:stat`, { json, signal });
  const path = entry.path.replace(/\/\.$/, "") || "/";
  if (isFolder(entry)) return folderView(sandbox, path, signal);
  try {
    return await fileView(sandbox, path, signal);
  } catch (error) {
    const linksToFolder = entry.symlink_target && error instanceof ApiError && error.status === 400;
    if (!linksToFolder) throw error;
    return folderView(sandbox, path, signal);
  }
}

/**
 * @param {import("../../model/sandbox-record.js").SandboxRecord} record
 * @param {AbortSignal} tabSignal @param {URLSearchParams} query
 */
export const filesTab = (record, tabSignal, query) =>
  whileRunning(record, tabSignal, (signal) =>
    eventually(signal, () => pathView(record.id, query.get("path") || ".", signal)),
  );
