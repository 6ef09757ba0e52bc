"""The flags of a cluster, and a server whose services are not as they say."""

import signal
import socket

import pytest

from harness.cluster_site import S3
from harness.waiting import DEADLINE_SECONDS, wait_until
from harness.workspace import serve_arguments

# These tests run inside the site's namespace, where nothing listens on loopback at this port.
ABSENT = "http://127.0.0.1:1"
NO_KEY = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
WHOLE = {
    "etcd": ABSENT,
    "object_store": "s3://airlock/x",
    "object_store_url": ABSENT,
    "advertise": "http://127.0.0.1:2",
}


@pytest.mark.parametrize(
    ("flags", "env", "complaint"),
    [
        ({"etcd": None}, {}, "give --encryption-key-file"),
        ({"etcd": None, "takeover": "auto"}, {}, "need --etcd"),
        ({"etcd": None, "object_store": None}, {}, "need --object-store"),
        ({"encryption_key_file": __file__}, {}, "keys of 64 hex digits"),
        ({"restore": "true"}, {}, "--restore is for a host with no --etcd"),
        ({"upload_interval": -1}, {}, "--upload-interval"),
        ({"etcd": "127.0.0.1:1"}, {}, "must be a URL with no path"),
        ({"object_store": None}, {}, "--etcd needs --object-store"),
        ({"object_store": "airlock"}, {}, "must be s3://BUCKET"),
        ({"object_store": "s3://airlock/../x"}, {}, "must be s3://BUCKET"),
        ({"advertise": None}, {}, "--etcd needs --advertise"),
        ({"advertise": "http://0.0.0.0:8080"}, {}, "that others can reach"),
        ({"node_name": "a/b"}, {}, "cannot name a node"),
        ({"takeover": "always"}, {}, "--takeover"),
        ({"lease": 1}, {}, "--lease"),
        ({"etcd_ca": "absent.pem"}, {}, "absent.pem"),
        ({"etcd_cert": __file__}, {}, "both --etcd-cert and --etcd-key"),
        ({"etcd_ca": __file__}, {}, "must be https"),
        ({}, {"AWS_SECRET_ACCESS_KEY": ""}, "AWS_SECRET_ACCESS_KEY"),
        ({"etcd_user": "airlock"}, {}, "both --etcd-user and --etcd-password-file"),
        ({"etcd_user": "airlock", "etcd_password_file": __file__}, {}, "on one line"),
        ({}, NO_KEY, "needs a key"),
        ({}, NO_KEY | {"AWS_ROLE_ARN": "arn"}, "AWS_WEB_IDENTITY_TOKEN_FILE"),
        ({}, NO_KEY | {"AWS_PROFILE": "work"}, "has no key for the profile work"),
        ({}, NO_KEY | {"AWS_SHARED_CREDENTIALS_FILE": "/"}, "needs a key"),
        ({}, NO_KEY | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": S3.url}, "must be https"),
        ({}, {"AWS_REGION": "eu west"}, "AWS_REGION"),
    ],
)
def test_bad_or_partial_settings_are_refused(site, workspace, flags, env, complaint):
    given = {name: value for name, value in (WHOLE | flags).items() if value is not None}
    refused = workspace.run("serve", *serve_arguments(**given), env=site.s3.env | env)
    assert refused.returncode in (2, 78)
    assert complaint in refused.stderr.decode()
    assert not (workspace.root / "data").exists()


def test_a_server_that_waits_for_etcd_says_so_and_ends_on_a_signal(site, workspace):
    log = workspace.root / "server-waiting.log"
    with log.open("wb") as written, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(workspace.root / "notify"))
        manager.settimeout(DEADLINE_SECONDS)
        env = site.s3.env | {"NOTIFY_SOCKET": manager.getsockname()}
        server = workspace.spawn("serve", *serve_arguments(**WHOLE), env=env, stderr=written)
        assert manager.recv(4096) == b"READY=1\nSTATUS=waiting for etcd"
    wait_until(lambda: f"etcd is unavailable: {ABSENT}" in log.read_text(), "it says why it waits")
    server.send_signal(signal.SIGTERM)
    assert server.wait(DEADLINE_SECONDS) == 0


def test_a_node_does_not_start_without_its_cluster(cluster):
    node = cluster.nodes[2]
    assert node.stop(signal.SIGTERM) == 0
    refused = cluster.workspace.run("serve", *serve_arguments(data_dir=node.data_dir))
    assert refused.returncode == 78
    assert b"give --etcd" in refused.stderr
