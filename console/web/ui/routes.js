// The console's addresses, which are all in the URL's fragment.

import { session } from "../api/session.js";

/** @returns {Route} */
export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path: path.split("/").filter(Boolean), query: new URLSearchParams(query.join("?")) };
}

/** It names the tenant, so that it also works for an operator who has chosen another.
 * @param {string} id @param {string} [tab] @param {Record<string, string>} [query] */
export function sandboxLink(id, tab = "timeline", query) {
  return `#/sandboxes/${id}/${tab}?${new URLSearchParams({ tenant: session.tenant, ...query })}`;
}

/** @param {string} link */
export function go(link) {
  location.hash = link;
}

/** Changes the address, but neither the page nor the tab's history. @param {string} link */
export function noteAddress(link) {
  history.replaceState(null, "", link);
}

/** Changes some of the address's query. An empty value is left out.
 * @param {Record<string, string>} changes */
export function noteQuery(changes) {
  const { path, query } = currentRoute();
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  noteAddress(`#/${path.join("/")}${query.size ? `?${query}` : ""}`);
}
