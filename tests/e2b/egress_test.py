"""What a sandbox made through the SDK can reach. It runs in namespaces with no route out."""

import http.server
import socketserver
import subprocess
import sys

import pytest

from harness.island import OTHER_PUBLIC, PUBLIC, Island, give_names

# In a process of its own, since the SDK's threads stay in the namespace that they were made in.
START = f"""
from e2b import ALL_TRAFFIC, Sandbox

def show_reach():
    probe = "for h in {PUBLIC} {OTHER_PUBLIC} mirror.test; do curl -sm 20 $h && echo $h; done; :"
    print(*sandbox.commands.run(probe).stdout.split())

sandbox = Sandbox.create("seed")
show_reach()
"""
CHANGES = f"""
for network in (
    dict(deny_out=["203.0.113.0/24"], allow_out=["{OTHER_PUBLIC}"]),
    dict(deny_out=[ALL_TRAFFIC], allow_out=["mirror.test"]),
    dict(),
):
    sandbox.update_network(network)
    show_reach()
sandbox = Sandbox.create("seed", allow_internet_access=False)
show_reach()
print(sandbox.get_info().allow_internet_access)
"""


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def island():
    with Island() as island:
        for address in (PUBLIC, OTHER_PUBLIC):
            island.serve(socketserver.ThreadingTCPServer, (address, 80), Page)
        yield island


def run_program(workspace, program, **flags):
    give_names(workspace, {"mirror.test": PUBLIC})
    environment = workspace.env | workspace.serve(**flags).settings
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


@pytest.mark.parametrize(("ceiling", "reached"), [("None", ""), (OTHER_PUBLIC, OTHER_PUBLIC)])
def test_the_operators_ceiling_holds(island, workspace, ceiling, reached):
    assert run_program(workspace, START, egress_ceiling=ceiling).strip() == reached


def test_public_addresses_are_reached_unless_the_sandbox_opts_out(island, workspace):
    printed = run_program(workspace, START + CHANGES)
    everything = f"{PUBLIC} {OTHER_PUBLIC} mirror.test"
    assert printed.splitlines() == [
        everything,
        OTHER_PUBLIC,
        "mirror.test",  # Not its address, since that is then the request's host.
        everything,
        "",
        "False",
    ]
