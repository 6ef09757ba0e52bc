"""The image under runc, as the chart's pods describe it. No pod gets /dev/kvm."""

import json
import signal
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from control_plane import make_certificate

from harness.cluster_site import CLIENT
from harness.settings import scaled

LEAN = {"accel": "emulation", "settings": {"warm": 0, "allow-private": [f"{CLIENT}/32"]}}
# For each capability of the chart's, what shows that it is missing.
NEEDS = {
    "CHOWN": "cannot hand disk.ext4 to its VM",
    "DAC_OVERRIDE": "Permission denied",
    "KILL": "gave up waiting until the readinessProbe passes",
    "MKNOD": "no network namespace",
    "NET_ADMIN": "cannot make a tap device",
    "NET_RAW": "cannot open the VM's gate",
    "SETGID": "no network namespace",
    "SETUID": "no network namespace",
    "SYS_ADMIN": "no network namespace",
    "SYS_PTRACE": "curl: ",
}


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\ngreetings")


@pytest.fixture
def neighbour(host):
    """The URL of a web server on the pods' network."""
    with HTTPServer((CLIENT, 0), Greeter) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{CLIENT}:{server.server_port}"
        server.shutdown()


def live_a_jailed_life(pod, neighbour):
    pod.airlock("create", "--name", "one", "--allow", CLIENT)
    assert pod.inspect("one")["isolation"]["level"] == "full"
    assert pod.airlock("exec", "one", "curl", "-sS", f"-m{scaled(20)}", neighbour) == "greetings"
    copy = pod.airlock("fork", "one")
    for action in ("suspend", "wake", "kill", "start"):
        pod.airlock(action, "one")
    pod.airlock("backup", "/tmp/backup")
    pod.airlock("rm", "one", copy)


def test_a_jailed_pod_serves_within_its_limit(release, host, neighbour):
    release.install(**LEAN, resources={"limits": {"memory": "4Gi"}})
    pod = host.pod(release).launch().await_ready()
    assert pod.container["securityContext"]["capabilities"]["add"] == list(NEEDS)
    live_a_jailed_life(pod, neighbour)
    for port in ("api", "data"):
        assert pod.get("/v1/sandboxes", release.token, port)[0] == 200
        assert pod.get("/v1/sandboxes", None, port)[0] == 401
    capacity = json.loads(pod.get("/v1/capacity", release.token)[1])
    assert capacity["host"]["memory_mib_max"] == round(0.8 * 4096)


@pytest.mark.parametrize("capability", NEEDS)
def test_it_needs_each_of_its_capabilities(release, host, neighbour, capability):
    release.install(**LEAN)
    pod = host.pod(release)
    pod.container["securityContext"]["capabilities"]["add"].remove(capability)
    with pytest.raises((AssertionError, TimeoutError), match=NEEDS[capability]):
        live_a_jailed_life(pod.launch().await_ready(), neighbour)


@pytest.mark.parametrize("jail", [True, False])
def test_sandboxes_outlive_their_pod(release, host, jail):
    release.install(**LEAN, jail=jail)
    pod = host.pod(release).launch().await_ready()
    pod.airlock("create", "--name", "one")
    assert pod.inspect("one")["isolation"]["level"] == ("full" if jail else "none")
    pod.airlock("exec", "one", "sh", "-c", "echo memory >/dev/shm/note; echo disk >note; sync")

    assert pod.stop() == 0
    pod.launch().await_ready()
    assert pod.airlock("exec", "one", "cat", "/dev/shm/note") == "memory"

    pod.stop(signal.SIGKILL)
    pod.launch().await_ready()
    pod.airlock("start", "one")
    assert pod.airlock("exec", "one", "cat", "note") == "disk"


def test_the_default_pod_refuses_to_serve_without_kvm_and_jails_once_it_may_emulate(release, host):
    release.install()
    pod = host.pod(release).launch()
    assert pod.await_exit() == 78
    assert "KVM" in pod.log

    pod.container["args"].remove("--require-isolation")
    pod.container["args"][pod.container["args"].index("--accel=kvm")] = "--accel=tcg"
    pod.launch().await_ready().airlock("create", "--name", "one")
    assert pod.inspect("one")["isolation"]["level"] == "full"


def test_a_pod_takes_a_certificate_and_a_token_from_secrets(release, host, tmp_path):
    token = "alk_" + "5" * 32
    release.add_secret("mine", {"token": f"{token}\n"})
    name = f"DNS:*.airlock-nodes.{release.namespace}.svc"
    release.add_secret("tls", make_certificate(tmp_path, name))
    release.install(**LEAN, tls={"existingSecret": "tls"}, token={"existingSecret": "mine"})
    pod = host.pod(release).launch().await_ready()
    assert pod.container["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
    assert pod.get("/v1/sandboxes", token)[0] == 200
    assert pod.airlock("run", "--", "echo", "hello") == "hello"
