// Builds the page. A string only ever becomes a text node or an attribute's value.

// Control characters, line breaks, and those that reorder the text around them.
const deceptive = /(?!\t)[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Spells out the characters that could hide or disguise text. @param {string} text */
export function visible(text) {
  return text.replace(deceptive, (character) => {
    if (character === "\n") return "↵";
    const code = character.charCodeAt(0);
    return code < 0x20
      ? String.fromCharCode(0x2400 + code)
      : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

/** Keeps the line breaks, which is only safe within a `pre`. @param {string} text */
export const multiline = (text) => new Text(text.split("\n").map(visible).join("\n"));

/** @param {Child} child @returns {(Node | string)[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === null || child === undefined || child === false) return [];
  return [child instanceof Node ? child : visible(String(child))];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>}
 *   [attributes] A function under `onclick` or the like is a listener.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name.slice("on".length), value);
    else if (value === true) made.setAttribute(name, "");
    else if (value || value === 0 || value === "") made.setAttribute(name, String(value));
  }
  made.append(...nodesOf(children));
  return made;
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodesOf(children));
}

/** @param {string} id One that index.html has. */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Element} parent */
const controlsIn = (parent) =>
  [...parent.querySelectorAll("a, button, summary")].filter((control) => control.checkVisibility());

/** Focuses the control with this index, or else the last, or else `parent`.
 * @param {Element} parent @param {number} index */
function focusWithin(parent, index) {
  const controls = controlsIn(parent);
  const successor = /** @type {HTMLElement} */ (controls[index] ?? controls.at(-1) ?? parent);
  if (successor === parent && successor.tabIndex < 0) successor.tabIndex = -1;
  successor.focus({ preventScroll: true });
}

/** Returns what gives the focus back, or puts it nearby if its holder has been redrawn since. */
export function rememberFocus() {
  /** @type {{place: Element, index: number}[]} */
  const trail = [];
  const focused = document.activeElement;
  for (let place = focused; focused && place; place = place.parentElement) {
    trail.push({ place, index: controlsIn(place).indexOf(focused) });
  }
  return () => {
    if (document.activeElement !== document.body) return;
    const nearest = trail.find(({ place }) => place.checkVisibility());
    if (nearest && nearest.place !== document.body) focusWithin(nearest.place, nearest.index);
  };
}

/** Keeps the keyboard's place if `change` removes it from `parent`.
 * @param {Element} parent @param {() => void} change */
export function keepingFocus(parent, change) {
  const restore = parent.contains(document.activeElement) ? rememberFocus() : null;
  change();
  restore?.();
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Fills `parent` only if `facts` have changed, and keeps the keyboard's place in it.
 * @param {Element} parent @param {unknown} facts @param {() => Child} draw
 */
export function redraw(parent, facts, draw) {
  const signature = JSON.stringify(facts);
  if (drawnFrom.get(parent) === signature) return;
  drawnFrom.set(parent, signature);
  keepingFocus(parent, () => fill(parent, draw()));
}
