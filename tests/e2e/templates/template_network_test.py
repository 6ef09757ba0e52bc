"""A build and a template each have a network policy of their own."""

import socketserver

import pytest

from harness.images import Template
from harness.island import PUBLIC, Island, give_names, policy


class Page(socketserver.StreamRequestHandler):
    def handle(self):
        b"".join(iter(self.rfile.readline, b"\r\n"))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfetched")


@pytest.fixture
def island():
    with Island() as island:
        island.serve(socketserver.ThreadingTCPServer, (PUBLIC, 80), Page)
        yield island


def test_steps_reach_only_what_the_build_allows(island, workspace):
    give_names(workspace, {"mirror.test": PUBLIC})
    server = workspace.serve()
    context = workspace.root / "context"
    context.mkdir()
    (context / "Dockerfile").write_text("FROM seed\nRUN curl -sS mirror.test -o /tmp/page\n")
    template = Template(server.api, "fetching", snapshot=False)

    def build(*flags):
        return workspace.run("template", "build", "fetching", context, *flags, env=server.settings)

    denied = build()
    assert denied.returncode == 1
    assert b"Could not resolve host" in denied.stderr
    assert build("--allow", "mirror.test").returncode == 0

    script = "cat /tmp/page; curl -s mirror.test || true"
    assert server.api.create(template="fetching").output_of(script) == "fetched"
    default = {"network_policy": policy({"domain": "mirror.test"})}
    server.api.request("PATCH", template.path, default).expect(200)
    assert server.api.create(template="fetching").output_of(script) == "fetchedfetched"
