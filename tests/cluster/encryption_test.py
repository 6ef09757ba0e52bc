"""What etcd and the bucket hold is of no use without the operator's key."""

import secrets

import pytest

from harness.api import unique
from harness.cluster import Node
from harness.cluster_checks import in_memory, remember, suspend_and_upload
from harness.sealing import KEY, Keyring, key_flags
from harness.waiting import wait_until


def test_nothing_is_stored_in_the_clear_and_the_key_can_be_rotated(site, workspace, new_cluster):
    cluster = new_cluster(2)
    a, b = cluster.nodes
    value = unique()
    sandbox = a.create(env={"SECRET": value})
    word = remember(sandbox)
    suspend_and_upload(sandbox)
    telling = [word.encode(), value.encode(), b'"version"']
    wait_until(lambda: sum("/current/" in name for name in cluster.objects()) == 1, "all rests")
    names = cluster.objects()
    plain = b"".join(cluster.read_object(name) for name in names)
    stored = b"".join(cluster.read_stored(name) for name in names)
    assert [(each in plain, each in stored) for each in telling] == [(True, False)] * 3
    key = (a.data_dir / "key").read_bytes().hex()
    assert key in cluster.etcd.entries("cluster")["cluster"]
    assert key.encode() not in b"".join(cluster.etcd.stored("").values())

    new, file = secrets.token_hex(32), f"{cluster.prefix}.key"
    record = cluster.etcd.stored("keyring")["keyring"]
    b.set_flags(**key_flags(workspace, name="second"))
    b.crash_and_restart()
    key_flags(workspace, "\ufeff# The new one\r", f" {new.upper()} \r", "\r", KEY, name=file)
    wait_until(
        lambda: "," in cluster.etcd.entries("known-keys/")["known-keys/a"], "one node has it"
    )
    a.crash_and_restart()
    assert cluster.etcd.stored("keyring")["keyring"] == record
    key_flags(workspace, KEY, new, name="second")
    wait_until(lambda: cluster.etcd.stored("keyring")["keyring"] != record, "it is rotated")
    for name in (file, "second"):
        key_flags(workspace, new, name=name)
    assert len(Keyring(cluster.etcd.stored("keyring")["keyring"], new).keys) == 2

    b.crash_and_restart()
    b.take(sandbox)
    sandbox.do("wake")
    assert in_memory(sandbox) == word
    (owner,) = cluster.etcd.stored("owners/").values()
    assert owner[:5] == b"\1\0\0\0\1"

    with pytest.raises(AssertionError, match="is the one that the uploads are encrypted with"):
        Node(cluster, "old-key", site.new_host(), cluster.flags | key_flags(workspace))
    keyless = {name: each for name, each in cluster.flags.items() if name != "encryption_key_file"}
    with pytest.raises(AssertionError, match="give --encryption-key-file"):
        Node(cluster, "no-key", site.new_host(), keyless)


def test_a_new_cluster_needs_a_key(site, new_cluster):
    cluster = new_cluster(0, encrypts=False)
    with pytest.raises(AssertionError, match="give --encryption-key-file"):
        Node(cluster, "a", site.new_host(), cluster.flags)
    assert not cluster.etcd.stored("")
