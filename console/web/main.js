// Decides between the sign-in form and the console proper.

import { ApiError, getJson } from "./api/client.js";
import { session } from "./api/session.js";
import { shell } from "./pages/shell.js";
import { signInPage } from "./pages/sign-in.js";
import { element, fill } from "./ui/dom.js";
import { clearToasts, failure, loading } from "./ui/notices.js";
import { applyTheme } from "./ui/theme.js";
import { keepTimesFresh } from "./ui/values.js";

const linkStart = "#ticket=";

let lifetime = new AbortController();

/** Trades a link's ticket for a token. The browser's history keeps a ticket that is used up.
 * @param {string} [wanted] The address that was waiting for a sign-in. */
async function followLink(wanted) {
  const ticket = location.hash.slice(linkStart.length);
  history.replaceState(null, "", wanted || location.pathname);
  try {
    session.signIn((await getJson("/admin/api/v1/tokens:redeem", { json: { ticket } })).token);
  } catch (error) {
    session.signOut(`The link did not work: ${error instanceof Error ? error.message : error}`);
  }
}

async function start() {
  lifetime.abort();
  lifetime = new AbortController();
  const { signal } = lifetime;
  const app = element("app");
  const leftWork = clearToasts();
  if (!session.token) return fill(app, signInPage(session.complaint, leftWork));

  fill(app, loading());
  try {
    session.caller = await getJson("/v1/caller", { signal, tenant: null });
    fill(app, shell(signal));
  } catch (error) {
    const signedOut = error instanceof ApiError && error.status === 401;
    if (!signal.aborted && !signedOut) fill(app, failure(error, start));
  }
}

applyTheme();
keepTimesFresh();
session.addEventListener("change", start);
addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (!new URL(newURL).hash.startsWith(linkStart)) return;
  followLink(session.token ? "" : new URL(oldURL).hash);
});
if (location.hash.startsWith(linkStart)) followLink();
else start();
