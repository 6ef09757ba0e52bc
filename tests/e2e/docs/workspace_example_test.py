"""The whole story: own template, upload, allowed mirror, tests, web server, terminal, download."""

import functools
import http.server
import os
import socketserver
import zipfile

import pytest

from harness.console import Console
from harness.contract import ROOT
from harness.island import PUBLIC, Island, give_names
from harness.settings import scaled

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def make_index(folder):
    """A package index with one made-up wheel."""
    package = folder / "inflection"
    package.mkdir(parents=True)
    info = "inflection-1.0.dist-info"
    with zipfile.ZipFile(package / "inflection-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("inflection.py", "titleize = str.title\n")
        wheel.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: inflection\nVersion: 1.0\n"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)


def test_an_agent_can_work_in_a_sandbox(workspace):
    path = f"{workspace.binary.parent}:{os.environ['PATH']}"
    with Island() as island:
        index = make_index(workspace.root / "index")
        island.serve(socketserver.ThreadingTCPServer, (PUBLIC, 80), index)
        give_names(workspace, {"mirror.test": PUBLIC})
        server = workspace.serve()

        workspace.binary = ROOT / "examples/workspace/run"
        env = {**server.settings, "PATH": path}
        console = Console(workspace, "results", "http://mirror.test/", env=env)
        # With an empty cache, the builder's root is built first, in silence.
        console.expect("<h1>Hello From A Sandbox</h1>", seconds=scaled(600))
        console.expect("$ ")
        console.type("tty > results/terminal.txt; exit\r")
        assert console.wait() == 0, console.shown

        results = workspace.root / "results"
        assert (results / "tests.txt").read_text().endswith("OK\n")
        assert (results / "terminal.txt").read_text().startswith("/dev/pts/")
        assert server.api.sandbox_ids() == []
