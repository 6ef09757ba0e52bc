"""A pull, a build's steps and a template each have a network policy of their own."""

import contextlib
import socket
import socketserver
import threading

import pytest

from harness import images
from harness.images import Template
from harness.island import PUBLIC, Island, give_names, policy
from harness.tenants import api_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


class Page(socketserver.StreamRequestHandler):
    def handle(self):
        b"".join(iter(self.rfile.readline, b"\r\n"))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfetched")


@pytest.fixture
def island():
    with Island() as island:
        island.serve(socketserver.ThreadingTCPServer, (PUBLIC, 80), Page)
        yield island


def publish(island, registry):
    """Shows the registry at the public address too."""
    far = island.far_side(socket.create_server, (PUBLIC, 5000))

    def copy(source, target):
        with contextlib.suppress(OSError):
            while block := source.recv(65536):
                target.sendall(block)
            target.shutdown(socket.SHUT_WR)

    def relay():
        host, port = registry.address.split(":")
        while True:
            client, _ = far.accept()
            server = socket.create_connection((host, int(port)))
            for ends in ((client, server), (server, client)):
                threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=relay, daemon=True).start()


@pytest.mark.lab
def test_any_tenant_pulls_and_its_steps_reach_only_what_the_build_allows(island, workspace):
    registry = images.Registry(workspace, "registry")
    registry.push(images.write_layout(workspace.root / "image", [images.busybox_layer()]), "small")
    publish(island, registry)
    give_names(workspace, {"mirror.test": PUBLIC, "registry.test": PUBLIC})
    api = api_for(workspace.serve(), "red")
    text = """FROM registry.test:5000/small
    RUN ! wget -qO- registry.test:5000/v2/
    RUN wget -O /page mirror.test
    ADD http://mirror.test/added /"""
    context = images.write_files(workspace.root / "context", {"Dockerfile": text})
    template = Template(api, "fetching", snapshot=False)

    def build(*flags):
        words = ["template", "build", "fetching", context, "--insecure-registry", *flags]
        return workspace.run(*words, "--memory-mib=128", env=dict(api.settings))

    denied = build()
    assert denied.returncode == 1
    assert b"the network policy denied access to" in denied.stderr
    assert b"Build with `--allow " in denied.stderr
    allowed = build("--allow", "mirror.test:80")
    assert allowed.returncode == 0, allowed.stderr

    script = "cat /page /added; wget -qO- mirror.test 2>/dev/null || true"
    assert api.create(template="fetching").output_of(script) == "fetched" * 2
    default = {"network_policy": policy({"domain": "mirror.test"})}
    api.request("PATCH", template.path, default).expect(200)
    assert api.create(template="fetching").output_of(script) == "fetched" * 3


def test_a_private_registry_is_the_operators_alone(island, workspace):
    registry = images.Registry(workspace, "registry")
    layout = images.write_layout(workspace.root / "image", [images.tar(images.entry("file"))])
    registry.push(layout, "small")
    give_names(workspace, {"inside.test": "127.0.0.1"})
    server = workspace.serve()
    origin = images.from_registry(registry.address.replace("127.0.0.1", "inside.test") + "/small")
    fields = {"registry": {"insecure": True}}
    refused = Template(api_for(server, "red"), "app").attempt(origin, **fields)
    assert "the network policy denied access to inside.test" in refused["error"]
    assert "GET /v2/small/manifests" not in registry.log.read_text()
    Template(server.api, "app", snapshot=False).build(origin, **fields)


def test_a_failed_step_names_only_what_was_denied_during_it(island, workspace):
    template = Template(workspace.serve().api, "failing")

    def failure_of(*commands):
        steps = [{"run": {"command": command}} for command in commands]
        return template.attempt(images.from_template("seed"), *steps)["error"]

    assert f"`--allow {PUBLIC}`" in failure_of(f"curl -sS {PUBLIC}")
    assert "network policy" not in failure_of("curl -s mirror.test || true", "exit 7")
