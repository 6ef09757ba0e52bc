// A table that draws one page of its rows, and of those only the ones that have changed.

import { count } from "../model/format.js";
import { fill, h, keepingFocus, redraw } from "./dom.js";
import { loading } from "./notices.js";

const rowsPerPage = 50;

/**
 * @template Item
 * @typedef {{title: string, look?: string, cell: (item: Item) => Child}} Column
 */

/**
 * @template Item
 * @param {string} label
 * @param {(item: Item) => string} keyOf
 * @param {Column<Item>[]} columns
 */
export function pagedTable(label, keyOf, columns) {
  /** @type {Item[]} */
  let items = [];
  /** @type {Map<string, HTMLElement>} */
  let rows = new Map();
  let page = 0;

  const body = h("tbody");
  const titles = columns.map(({ title, look }) =>
    h("th", { scope: "col", class: look }, h("span", {}, title)),
  );
  const head = h("thead", {}, h("tr", {}, titles));
  const table = h("table", { "aria-label": label, hidden: true }, head, body);
  const notice = h("div", {}, loading());
  const range = h("span", { "aria-live": "polite" });
  const previous = h("button", { onclick: () => draw(page - 1) }, "Previous");
  const next = h("button", { onclick: () => draw(page + 1) }, "Next");
  const pager = h("footer", { class: "pager", hidden: true }, range, previous, next);

  /** @param {Item[]} shown */
  function drawRows(shown) {
    const kept = new Map(shown.map((item) => [keyOf(item), rows.get(keyOf(item)) ?? h("tr")]));
    for (const [key, row] of rows) if (!kept.has(key)) row.remove();
    rows = kept;
    [...kept.values()].forEach((row, index) => {
      const item = shown[index];
      redraw(row, item, () =>
        columns.map(({ cell, look }) => h("td", { class: look }, cell(item))),
      );
      // Moving a row would take the focus from it.
      if (body.children[index] !== row) body.insertBefore(row, body.children[index] ?? null);
    });
  }

  /** @param {number} wanted */
  function draw(wanted) {
    const lastPage = Math.max(Math.ceil(items.length / rowsPerPage) - 1, 0);
    page = Math.min(Math.max(wanted, 0), lastPage);
    const start = page * rowsPerPage;
    const end = Math.min(start + rowsPerPage, items.length);
    drawRows(items.slice(start, end));
    table.hidden = items.length === 0;
    pager.hidden = lastPage === 0;
    previous.ariaDisabled = String(page === 0);
    next.ariaDisabled = String(page === lastPage);
    const words = `${count(start + 1)}–${count(end)} of ${count(items.length)}`;
    redraw(range, words, () => words);
  }

  const element = h("div", { class: "card table" }, table, notice, pager);
  return {
    element,
    /** @param {Item[]} all @param {HTMLElement} [ifNone] */
    show(all, ifNone) {
      items = all;
      if (all.length || !ifNone) fill(notice);
      else if (!ifNone.isEqualNode(notice.firstChild)) fill(notice, ifNone);
      keepingFocus(element, () => draw(page));
    },
    rewind: () => draw(0),
  };
}
