"""An etcd that has users and passwords."""

import base64

import pytest

from harness.cluster import Cluster
from harness.cluster_site import Etcd
from harness.tenants import api_for, api_with
from harness.waiting import wait_until
from harness.workspace import serve_arguments

PASSWORD = "a pass word"


@pytest.fixture
def etcd(site, workspace):
    """Once authentication is on, its user `airlock` may use only the keys below airlock/."""
    member = Etcd(site, workspace, "--bcrypt-cost=4")
    member.launch()
    member.await_ready()
    for name in ("root", "airlock"):
        member.call("auth/user/add", name=name, password=PASSWORD)
        member.call("auth/role/add", name=name)
        member.call("auth/user/grant", user=name, role=name)
    first, end = (base64.b64encode(key).decode() for key in (b"airlock/", b"airlock0"))
    permission = {"permType": "READWRITE", "key": first, "range_end": end}
    member.call("auth/role/grant", name="airlock", perm=permission)
    return member


def sign_in_flags(workspace, password):
    (file := workspace.root / "password").write_bytes(f"\ufeff{password}\r\n\r\n".encode())
    return {"etcd_user": "airlock", "etcd_password_file": file}


def test_nodes_sign_in_once_etcd_asks_and_again_when_their_tokens_end(site, workspace, etcd):
    cluster = Cluster(site, workspace, 2, [etcd], **sign_in_flags(workspace, PASSWORD))
    a, b = cluster.nodes
    etcd.call("auth/enable")
    assert api_with(b, api_for(a, "red").token).get("/v1/caller").status == 200
    root = etcd.call("auth/authenticate", name="root", password=PASSWORD)["token"]
    etcd.call("auth/user/changepw", {"Authorization": root}, name="airlock", password=PASSWORD)
    token = api_for(a, "blue").token
    assert api_with(b, token).get("/v1/caller").status == 200
    b.stop()
    cluster.await_down(b, seen_by=a)


def test_a_wrong_password_is_named_and_not_shown(site, workspace, etcd):
    etcd.call("auth/enable")
    flags = {"etcd": etcd.url, "object_store": "s3://airlock", "object_store_url": site.s3.url}
    flags |= site.loopback_flags() | sign_in_flags(workspace, "mistyped")
    log = workspace.root / "server-waiting.log"
    with log.open("wb") as written:
        workspace.spawn("serve", *serve_arguments(**flags), env=site.s3.env, stderr=written)
    wait_until(lambda: "invalid user ID or password" in log.read_text(), "it says why it waits")
    assert "mistyped" not in log.read_text()
