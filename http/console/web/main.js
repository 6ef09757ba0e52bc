// Decides between the sign-in form and the console proper.

import { ApiError, getJson } from "./api/client.js";
import { session } from "./api/session.js";
import { shell } from "./pages/shell.js";
import { signInPage } from "./pages/sign-in.js";
import { element, fill } from "./ui/dom.js";
import { failure, loading } from "./ui/notices.js";
import { applyTheme } from "./ui/theme.js";
import { keepTimesFresh } from "./ui/values.js";

let lifetime = new AbortController();

/** Takes a link's token out of the address bar and the tab's history. */
function adoptLinkedToken() {
  if (!location.hash.startsWith("#token=")) return false;
  const token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
  session.signIn(token);
  return true;
}

async function start() {
  lifetime.abort();
  lifetime = new AbortController();
  const { signal } = lifetime;
  const app = element("app");
  if (!session.token) return fill(app, signInPage(session.complaint));

  fill(app, loading());
  try {
    session.caller = await getJson("/v1/caller", { signal, asOwnTenant: true });
    fill(app, shell(signal));
  } catch (error) {
    const signedOut = error instanceof ApiError && error.status === 401;
    if (!signal.aborted && !signedOut) fill(app, failure(error, start));
  }
}

applyTheme();
keepTimesFresh();
session.addEventListener("change", start);
addEventListener("hashchange", adoptLinkedToken);
if (!adoptLinkedToken()) start();
