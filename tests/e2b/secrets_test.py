"""Secrets and network settings, as the SDK sees them."""

import e2b
import pytest

from harness.api import unique
from harness.route_walk import send
from harness.tenants import api_for
from harness.vault import secrets_of, set_secret
from sdk import native_id, needs_new_sdk

pytestmark = needs_new_sdk


@pytest.fixture
def member(server, monkeypatch):
    api = api_for(server, f"t{unique()}")
    monkeypatch.setenv("E2B_API_KEY", api.settings["E2B_API_KEY"])
    return api


def test_a_secret_is_made_changed_listed_and_destroyed(member):
    secret = e2b.Secret
    made = secret.create("My-Key", "first", {"owner": "ann"})
    assert (made.name, made.version, made.metadata) == ("my-key", 1, {"owner": "ann"})
    assert secret.fill(made) == secret.fill("my-key") == "${e2b.secrets.my-key}"
    with pytest.raises(e2b.SecretException, match="already"):
        secret.create("my-key", "second")

    changed = secret.update(made.secret_id, "second")
    assert (changed.version, changed.metadata) == (2, {"owner": "ann"})
    assert secret.update("my-key", "third", {}).metadata == {}

    hidden = secret.create("hidden", "value", randomized_placeholder=True)
    assert secret.fill(hidden).startswith("${e2b.secrets.v2.")
    assert secret.get_info("hidden").placeholder == hidden.placeholder
    assert secret.get_info("hidden", include_placeholder=False).placeholder is None

    pages = secret.list(limit=1)
    names = [[each.name for each in pages.next_items()] for _ in range(2)]
    assert (names, pages.has_next) == ([["hidden"], ["my-key"]], False)

    assert [secret.destroy("hidden"), secret.destroy("hidden")] == [True, False]
    assert not secret.exists("hidden")
    with pytest.raises(e2b.SecretNotFoundException):
        secret.update("hidden", "value")
    again = secret.create("hidden", "value", randomized_placeholder=True)
    assert again.placeholder != hidden.placeholder


def test_a_secret_that_has_hosts_keeps_them(member, create):
    set_secret(member, "TOKEN", "first", "a.test")
    assert e2b.Secret.update("token", "second").version == 2
    assert secrets_of(member)["TOKEN"]["hosts"] == ["a.test"]
    rule = {"transform": {"headers": {"Authorization": e2b.Secret.fill("token")}}}
    with pytest.raises(e2b.SandboxException, match="cannot widen"):
        create(network={"rules": {"b.test": [rule]}})


def test_details_show_the_rules_without_what_is_secret(server, member):
    hidden = e2b.Secret.create("hidden", "value", randomized_placeholder=True)
    headers = {"Plain": "literal", "Hidden": e2b.Secret.fill(hidden)}
    network = {
        "rules": {"A.test": [{"transform": {"headers": headers}}]},
        "dns_servers": [],
    }
    sandbox = e2b.Sandbox.create("seed", network=network)
    shown = sandbox.get_info().network
    assert shown["rules"] == {"a.test": [{"transform": {"headers": {"Plain": "literal"}}}]}
    assert shown["dns_servers"] == []

    tenant = member.get("/v1/caller").expect(200)["tenant"]
    key = {"X-API-Key": api_for(server, tenant, "auditor").token}
    for path in (f"/sandboxes/{sandbox.sandbox_id}", "/secrets"):
        status, text = send(member, "GET", path, headers=key)
        assert status == 200
        assert not [word for word in headers.values() if word in text]

    sandbox.update_network({})
    assert not {"rules", "dns_servers"} & sandbox.get_info().network.keys()
    assert not list(server.data_dir.glob(f"secrets/{native_id(sandbox)}/network_*"))
    sandbox.kill()
