// Builds the page. A string only ever becomes a text node or an attribute's value.

// Control characters, and those that reorder the text around them.
const deceptive = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

/** Spells out the characters that could hide or disguise text. @param {string} text */
export function visible(text) {
  return text.replace(deceptive, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x20
      ? String.fromCharCode(0x2400 + code)
      : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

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
  const controls = () => [...parent.querySelectorAll("a, button, summary")];
  const focused = controls().findIndex((control) => control === document.activeElement);
  fill(parent, draw());
  if (focused < 0) return;
  const successor = controls()[focused] ?? controls().at(-1);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}
