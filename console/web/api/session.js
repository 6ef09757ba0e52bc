// Who is signed in. It lasts as long as the browser's tab.

const tokenKey = "airlock.token";
const tenantKey = "airlock.tenant";

/** Emits `change` when the token or the tenant does. */
class Session extends EventTarget {
  /** @type {Caller | null} */
  caller = null;
  /** Why the last token was given up. */
  complaint = "";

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
    this.chooseTenant(null);
  }

  signOut(complaint = "") {
    this.complaint = complaint;
    this.caller = null;
    sessionStorage.removeItem(tokenKey);
    this.chooseTenant(null);
  }

  /** @param {string | null} tenant */
  chooseTenant(tenant) {
    if (tenant) sessionStorage.setItem(tenantKey, tenant);
    else sessionStorage.removeItem(tenantKey);
    this.dispatchEvent(new Event("change"));
  }
}

export const session = new Session();
