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
    assert b"the network policy denied access to mirror.test" in denied.stderr
    assert b"`--allow mirror.test`" in denied.stderr
    assert build("--allow", "mirror.test").returncode == 0

    script = "cat /tmp/page; curl -s mirror.test || true"
    assert server.api.create(template="fetching").output_of(script) == "fetched"
    default = {"network_policy": policy({"domain": "mirror.test"})}
    server.api.request("PATCH", template.path, default).expect(200)
    assert server.api.create(template="fetching").output_of(script) == "fetchedfetched"


def test_a_failed_step_names_only_what_was_denied_during_it(island, workspace):
    server = workspace.serve()
    context = workspace.root / "context"
    context.mkdir()

    def failure_of(*steps):
        (context / "Dockerfile").write_text("\nRUN ".join(["FROM seed", *steps]))
        done = workspace.run("template", "build", "failing", context, env=server.settings)
        assert done.returncode == 1
        return done.stderr.decode()

    assert f"the network policy denied access to {PUBLIC}" in failure_of(f"curl -sS {PUBLIC}")
    assert "network policy" not in failure_of("curl -s mirror.test || true", "exit 7")
