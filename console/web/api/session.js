// Who is signed in. It lasts as long as the browser's tab.

const tokenKey = "airlock.token";
const tenantKey = "airlock.tenant";

/** Emits `change` when the token changes, and `tenant` when an operator chooses another. */
class Session extends EventTarget {
  /** @type {Caller | null} */
  caller = null;
  /** Why the last token was given up. */
  complaint = "";
  #lifetime = new AbortController();

  /** Aborted when the token changes, so that nothing begun with one goes on with another. */
  get signal() {
    return this.#lifetime.signal;
  }

  get token() {
    return sessionStorage.getItem(tokenKey);
  }

  /** The tenant that an operator has chosen to act as. */
  get chosenTenant() {
    return sessionStorage.getItem(tenantKey);
  }

  get tenant() {
    return this.chosenTenant ?? this.caller?.tenant ?? "";
  }

  /** The server decides. This only hides what it would refuse. */
  get mayChange() {
    return this.caller?.role !== "auditor";
  }

  /** @param {string} token */
  signIn(token) {
    if (!/^[!-~]+$/.test(token)) return this.signOut("That is not a token.");
    sessionStorage.setItem(tokenKey, token);
    this.#startOver();
  }

  signOut(complaint = "") {
    this.complaint = complaint;
    sessionStorage.removeItem(tokenKey);
    this.#startOver();
  }

  /** @param {string} tenant */
  chooseTenant(tenant) {
    sessionStorage.setItem(tenantKey, tenant);
    this.dispatchEvent(new Event("tenant"));
  }

  #startOver() {
    this.caller = null;
    sessionStorage.removeItem(tenantKey);
    this.#lifetime.abort();
    this.#lifetime = new AbortController();
    this.dispatchEvent(new Event("change"));
  }
}

export const session = new Session();
