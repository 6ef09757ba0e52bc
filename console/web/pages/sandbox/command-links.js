// Names the commands that ran at some moment.

import { h } from "../../ui/dom.js";
import { sandboxLink } from "../../ui/routes.js";

const shownMax = 10;

/** Of many, the oldest are folded away.
 * @param {string} sandbox @param {Command[]} commands */
export function commandLinks(sandbox, commands) {
  const links = commands.map(({ id, line }) =>
    h(
      "a",
      { class: "mono line", href: sandboxLink(sandbox, "commands", { id }) },
      line.slice(0, 200),
    ),
  );
  const others = links.slice(0, -shownMax);
  const more = h("details", {}, h("summary", {}, `and ${others.length} more`), others);
  return [links.slice(-shownMax), others.length > 0 && more];
}
