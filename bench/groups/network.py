"""Guests' bytes: beside HAProxy, and what they cost the control thread beside 0.1.0."""

import contextlib
import functools
import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from client import wait_until
from groups.tracking import OLD_BINARY
from network_site import (
    ORIGIN_ADDRESS,
    ORIGIN_NAME,
    SECRET,
    NetworkSite,
    Route,
    trusting,
)
from processes import main_thread_cpu_seconds
from programs import AIRLOCK, Server, output_of, plain_environment
from rig import Rig
from rows import Row, Target, take_turns

POLICY = {"egress": {"default_action": "deny", "allow": [{"ip": ORIGIN_ADDRESS}]}}
PORT = 8000
PORT_MIB = 128
GUEST_SITE = f"""
import http.server, socketserver
class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\nContent-Length: {PORT_MIB * 2**20}\\r\\n\\r\\n")
        for _ in range({PORT_MIB}):
            self.wfile.write(bytes(2**20))
    def do_PUT(self):
        for _ in range({PORT_MIB}):
            assert len(self.rfile.read(2**20)) == 2**20
        self.wfile.write(b"HTTP/1.0 204 Read\\r\\n\\r\\n")
socketserver.ThreadingTCPServer(("127.0.0.1", {PORT}), Site).serve_forever()
"""
PROBE = f"import socket; print(socket.socket().connect_ex(('127.0.0.1', {PORT})))"


def rounds_of(rig: Rig) -> int:
    return max(rig.sizes.rounds // 3, 1)


def beside_haproxy(rig: Rig, site: NetworkSite) -> Iterator[Row]:
    mib, seconds = rig.sizes.written_mib, rig.sizes.load_seconds / 2
    with rig.server() as server:
        client = server.client
        client.call("PUT", "/v1/secrets/TOKEN", {"value": SECRET, "hosts": [ORIGIN_NAME]})
        sandbox = client.create(network_policy=POLICY, secrets=[{"name": "TOKEN"}])
        placeholder = client.run(sandbox, ("printenv", "TOKEN")).decode().strip()
        routes = (site.route_through(server, placeholder), site.haproxy)

        def row(name: str, unit: str, least: float, rate: Callable[..., float], *of: object) -> Row:
            measures = [functools.partial(rate, route, *of) for route in routes]
            take_turns(1, *measures)
            ours, theirs = take_turns(rounds_of(rig), *measures)
            return Row(name, unit, ours, theirs, "HAProxy", Target(least, at_least=True))

        yield row("Plain egress", "MiB/s", 0.9, Route.mib_per_second, "http", "1.1", 4 * mib)
        for version in ("1.1", "2"):
            name = f"Intercepted HTTP/{version}"
            yield row(f"{name}, bytes", "MiB/s", 0.7, Route.mib_per_second, "https", version, mib)
            yield row(
                f"{name}, requests", "requests/s", 0.7, Route.requests_per_second, version, seconds
            )


def transfer(url: str, *flags: object) -> int:
    report = ("-o", "/dev/null", "-w", "%{size_download} %{size_upload}")
    usual = ("-sS", "--fail", "--insecure", "--noproxy", "*")
    sizes = output_of("curl", *usual, *report, *flags, url).split()
    if sum(map(int, sizes)) != PORT_MIB * 2**20:
        raise RuntimeError(f"{url} came short: {' '.join(sizes)}")
    return PORT_MIB


@dataclass
class Traffic:
    """Ways to send bytes through a server with one sandbox. Each returns how many MiB it sent."""

    rig: Rig
    site: NetworkSite
    program: Path
    server: Server

    def __post_init__(self) -> None:
        client = self.server.client
        self.sandbox = client.create(network_policy=POLICY)
        client.start(self.sandbox, "python3", "-c", GUEST_SITE)
        probe = ("python3", "-c", PROBE)
        wait_until(lambda: client.run(self.sandbox, probe) == b"0\n", "the guest listens")
        port = f"/v1/sandboxes/{self.sandbox}/ports/{PORT}"
        client.call("POST", f"{port}/open", {"visibility": "public"})
        self.url = f"{client.url}{port}/proxy/"
        self.route = self.site.route_through(self.server)

    def egress(self) -> int:
        self.route.mib_per_second("http", "1.1", self.rig.sizes.written_mib)
        return self.rig.sizes.written_mib

    def download(self) -> int:
        return transfer(self.url)

    def upload(self) -> int:
        zeros = self.rig.scratch / "zeros"
        with zeros.open("wb") as file:
            file.truncate(PORT_MIB * 2**20)
        return transfer(f"{self.url}zeros", "-T", zeros)

    def forwarded(self) -> int:
        with subprocess.Popen(
            [self.program, "port-forward", self.sandbox, f":{PORT}"],
            stdout=subprocess.PIPE,
            text=True,
            env=plain_environment(**self.server.settings),
        ) as forward:
            try:
                assert forward.stdout
                address = forward.stdout.readline().removeprefix("Forwarding from ").split(" ")[0]
                return transfer(f"http://{address}/")
            finally:
                forward.terminate()

    def control_milliseconds_per_gib(self, send: Callable[["Traffic"], int]) -> float:
        before = main_thread_cpu_seconds(self.server.pid)
        mib = send(self)
        return (main_thread_cpu_seconds(self.server.pid) - before) * 1000 * 1024 / mib


def control_thread(rig: Rig, site: NetworkSite) -> Iterator[Row]:
    programs, notes = [AIRLOCK], []
    if os.environ.get(OLD_BINARY):
        programs.append(Path(os.environ[OLD_BINARY]))
    else:
        notes.append(f"set {OLD_BINARY} to Airlock 0.1.0, which scripts/test-upgrade builds")
    plain = {
        "egress": Traffic.egress,
        "downloads from a port": Traffic.download,
        "uploads to a port": Traffic.upload,
        "`airlock port-forward`": Traffic.forwarded,
    }
    secure = {"downloads from a port through TLS": Traffic.download}
    for flags, ways in (((), plain), (("--tls-cert", site.pem, "--tls-key", site.pem), secure)):
        with contextlib.ExitStack() as stack:
            subjects = [
                Traffic(rig, site, each, stack.enter_context(rig.server(program=each, more=flags)))
                for each in programs
            ]
            for what, send in ways.items():
                measures = [
                    functools.partial(each.control_milliseconds_per_gib, send) for each in subjects
                ]
                ours, *theirs = take_turns(rig.sizes.long_rounds, *measures)
                name = f"The control thread's CPU for {what}"
                floor = theirs[0] if theirs else ()
                yield Row(name, "ms/GiB", ours, floor, "0.1.0", Target(0.05), notes)


def guests_bytes(rig: Rig) -> Iterator[Row]:
    # The site has no route to where images come from.
    for program in (AIRLOCK, os.environ.get(OLD_BINARY) or AIRLOCK):
        output_of(program, "doctor", "--build-images", *rig.host_flags)
    with NetworkSite(rig.new_path()) as site, trusting(site.pem):
        yield from control_thread(rig, site)
        yield from beside_haproxy(rig, site)
