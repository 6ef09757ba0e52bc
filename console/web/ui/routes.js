// The console's addresses, which are all in the URL's fragment.

/** @returns {Route} */
export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path: path.split("/").filter(Boolean), query: new URLSearchParams(query.join("?")) };
}

/** @param {string} id @param {string} [tab] @param {Record<string, string>} [query] */
export function sandboxLink(id, tab = "timeline", query) {
  return `#/sandboxes/${id}/${tab}${query ? `?${new URLSearchParams(query)}` : ""}`;
}

/** @param {string} link */
export function go(link) {
  location.hash = link;
}

/** Changes the address, but neither the page nor the tab's history. @param {string} link */
export function noteAddress(link) {
  history.replaceState(null, "", link);
}
