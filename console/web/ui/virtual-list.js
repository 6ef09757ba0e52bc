// A list box of any length, which draws only the rows in view.

import { h } from "./dom.js";

const rowHeight = 36;
const spareRows = 6;

/**
 * @template Item
 * @param {string} label
 * @param {(item: Item) => Child} drawRow
 * @param {(item: Item) => void} choose
 */
export function virtualList(label, drawRow, choose) {
  /** @type {Item[]} */
  let items = [];
  let selected = -1;
  /** @type {Map<Item, HTMLElement>} */
  let rows = new Map();
  const canvas = h("div");
  const list = h("div", { class: "virtual", role: "listbox", tabindex: 0, "aria-label": label });
  list.append(canvas);

  function draw() {
    const first = Math.max(Math.floor(list.scrollTop / rowHeight) - spareRows, 0);
    const shown = items.slice(first, first + list.clientHeight / rowHeight + 2 * spareRows);
    const makeRow = (/** @type {Item} */ item) =>
      h("div", { role: "option", onclick: () => choose(item) }, drawRow(item));
    const kept = new Map(shown.map((item) => [item, rows.get(item) ?? makeRow(item)]));
    for (const [item, row] of rows) if (!kept.has(item)) row.remove();
    rows = kept;
    [...rows.values()].forEach((row, offset) => {
      const index = first + offset;
      row.id = `option-${index}`;
      row.ariaSelected = String(index === selected);
      row.ariaPosInSet = String(index + 1);
      row.ariaSetSize = String(items.length);
      Object.assign(row.style, { top: `${index * rowHeight}px`, height: `${rowHeight}px` });
      if (canvas.children[offset] !== row)
        canvas.insertBefore(row, canvas.children[offset] ?? null);
    });
    list.setAttribute("aria-activedescendant", `option-${selected}`);
  }

  function reveal() {
    const top = selected * rowHeight;
    list.scrollTop = Math.min(Math.max(list.scrollTop, top + rowHeight - list.clientHeight), top);
    draw();
  }

  list.addEventListener("scroll", draw);
  list.addEventListener("keydown", (event) => {
    const page = Math.floor(list.clientHeight / rowHeight);
    const all = items.length;
    const steps = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -all,
      End: all,
    };
    const step = steps[/** @type {keyof typeof steps} */ (event.key)];
    if (!step) return;
    event.preventDefault();
    choose(items[Math.min(Math.max(selected + step, 0), all - 1)]);
  });
  new ResizeObserver(reveal).observe(list);

  return {
    element: list,
    /**
     * The view keeps up with the selection, unless the user has scrolled away from that.
     * @param {Item[]} all @param {number} index The one that is selected.
     */
    show(all, index) {
      const top = selected * rowHeight - list.scrollTop;
      const wasInView = selected < 0 || (top > -rowHeight && top < list.clientHeight);
      const moved = index !== selected;
      items = all;
      selected = index;
      canvas.style.height = `${all.length * rowHeight}px`;
      if (moved && wasInView) reveal();
      else draw();
    },
    reveal,
  };
}
