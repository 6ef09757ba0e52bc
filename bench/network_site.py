"""Network namespaces with no route out, and the servers and clients of the network's rows.

a client's namespace ─ veth ─ the VMM's ─ Airlock's gateway ─┐
a client's namespace ─ veth ─ HAProxy ───────────────────────┴─ veth ─ nginx
"""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from client import wait_until
from programs import BUILD, Server, harness, output_of

ORIGIN_NAME = "origin.test"
ORIGIN_ADDRESS = "203.0.113.10"
GATEWAY_ADDRESS = "169.254.77.1"
CLIENT_ADDRESS = "169.254.77.2"  # The guest's. Its narrower route takes the answers from the guest.
GUEST_MTU = 32768
SECRET = "the-value-that-only-proxies-have"
LARGE_MIB = 32
STREAMS = 4
CONNECTIONS = 32

NGINX = """
daemon off; user root; worker_processes auto; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
  access_log off; sendfile on; keepalive_requests 1000000000; root .;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  scgi_temp_path temp; uwsgi_temp_path temp;
  server {{ listen 80; }}
  server {{
    listen 443 ssl http2; ssl_protocols TLSv1.3;
    ssl_certificate {pem}; ssl_certificate_key {pem};
    if ($http_authorization != "Bearer {secret}") {{ return 403; }}
    location /small {{ return 200 "ok"; }}
  }}
}}
"""

HAPROXY = """
global
  maxconn 1000
  tune.pipesize 1048576
  tune.bufsize 65536
  tune.h2.initial-window-size 4194304
defaults
  timeout connect 1m
  timeout client 1m
  timeout server 1m
listen plain
  mode tcp
  option splice-request
  option splice-response
  bind :80
  server origin {origin}:80
frontend intercepting
  mode http
  bind :443 ssl crt {pem} alpn h2,http/1.1
  http-request set-header Authorization "Bearer {secret}"
  use_backend two if {{ ssl_fc_alpn h2 }}
  default_backend one
backend one
  mode http
  http-reuse always
  server origin {origin}:443 {verified} alpn http/1.1
backend two
  mode http
  http-reuse always
  server origin {origin}:443 {verified} alpn h2
"""


def daemon_path(name: str) -> str:
    if found := shutil.which(name) or shutil.which(name, path=BUILD / name / "usr/sbin"):
        return found
    raise RuntimeError(f"{name} is missing")


@dataclass(frozen=True)
class Route:
    """The way from a client's namespace through one proxy to the origin."""

    namespace: int  # A thread that is in it.
    address: str  # What the client dials.
    token: str = "placeholder"

    def _run(self, program: str, *arguments: object) -> str:
        header = f"Authorization: Bearer {self.token}"
        return output_of("nsenter", "-t", self.namespace, "-n", program, "-H", header, *arguments)

    def mib_per_second(self, scheme: str, version: str, mib: int) -> float:
        count = max(mib // LARGE_MIB, 1)
        flags = [
            "-sS",
            "--fail",
            "--fail-early",
            "--connect-timeout",
            "20",
            "--insecure",
            "--noproxy",
            "*",
            f"--http{version}",
        ]
        flags += [
            "--connect-to",
            f"::{self.address}:",
            "--parallel",
            "--parallel-max",
            str(STREAMS),
        ]
        if version != "2":
            flags.append("--parallel-immediate")
        report = ("-o", "/dev/null", "-w", "%{http_version}:%{size_download} ")
        url = f"{scheme}://{ORIGIN_NAME}/large?[1-{count}]"
        start = time.perf_counter()
        answers = self._run("curl", *flags, *report, url).split()
        seconds = time.perf_counter() - start
        if answers != [f"{version}:{LARGE_MIB * 2**20}"] * count:
            raise RuntimeError(f"{url} gave these versions and sizes: {' '.join(answers)}")
        return count * LARGE_MIB / seconds

    def requests_per_second(self, version: str, seconds: float) -> float:
        shape = ("-c", CONNECTIONS // 8, "-m", 8) if version == "2" else ("-c", CONNECTIONS, "--h1")
        times = ("--warm-up-time", "500ms", "-D", f"{round(seconds * 1000)}ms")
        target = (f"--connect-to={self.address}:443", f"https://{ORIGIN_NAME}/small")
        text = self._run("h2load", *shape, *times, *target)
        is_whole = " 0 failed, 0 errored" in text and " 0 3xx, 0 4xx, 0 5xx" in text
        succeeded = re.search(r" ([1-9]\d*) succeeded", text)
        if not succeeded or not is_whole or (version == "2" and "protocol: h2" not in text):
            raise RuntimeError(f"h2load's requests failed: {text[-700:]}")
        return int(succeeded[1]) / seconds


class NetworkSite:
    """While it is open, this thread and the servers that it starts can reach only the origin."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.pem = folder / "origin.pem"  # A key, and its certificate, also for 127.0.0.1.
        self._stack = contextlib.ExitStack()
        self._islands = harness("island")

    def __enter__(self) -> "NetworkSite":
        if os.geteuid() != 0:
            raise RuntimeError("its network namespaces need root")
        with self._stack:
            self._write_files()
            island = self._stack.enter_context(self._islands.Island())
            island.far_side(self._start, "nginx", "-p", self._folder, "-c", "nginx.conf")
            self._await_listener(ORIGIN_ADDRESS)
            self._start("haproxy", "-db", "-f", "haproxy.conf")
            self._await_listener("127.0.0.1")
            self.haproxy = Route(self._client_beside(threading.get_native_id()), GATEWAY_ADDRESS)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def route_through(self, server: Server, token: str = "") -> Route:
        """Its packets come to the gateway of the server's only VM as the guest's own do."""
        here = Path("/proc/thread-self/ns/net").readlink()
        pids = harness("vms").processes_in(server.data_dir)
        jailed = [pid for pid in pids if Path(f"/proc/{pid}/ns/net").readlink() != here]
        if not jailed:
            raise RuntimeError("the VM has no network namespace; see `airlock doctor`")
        return Route(self._client_beside(jailed[0]), ORIGIN_ADDRESS, token)

    def _write_files(self) -> None:
        self._folder.mkdir()
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-")
        names = f"subjectAltName=DNS:{ORIGIN_NAME},IP:127.0.0.1"
        subject = ("-subj", f"/CN={ORIGIN_NAME}", "-addext", names)
        self.pem.write_text(output_of("openssl", "req", "-x509", *key, *subject))
        (self._folder / "large").write_bytes(os.urandom(LARGE_MIB * 2**20))
        verified = f"ssl verify required ca-file {self.pem} sni str({ORIGIN_NAME})"
        values = {"pem": self.pem, "secret": SECRET, "origin": ORIGIN_ADDRESS, "verified": verified}
        (self._folder / "nginx.conf").write_text(NGINX.format_map(values))
        (self._folder / "haproxy.conf").write_text(HAPROXY.format_map(values))

    def _start(self, name: str, *arguments: object) -> None:
        command = [daemon_path(name), *map(str, arguments)]
        # Linux may share the cores out by session, and Airlock has one of its own.
        process = subprocess.Popen(command, cwd=self._folder, start_new_session=True)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)

    @staticmethod
    def _await_listener(address: str) -> None:
        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex((address, 80)) == 0

        wait_until(listens, f"{address} listens")

    def _client_beside(self, pid: int) -> int:
        """Makes a namespace whose packets all go to that of `pid`. Returns a thread in it."""
        holder = self._stack.enter_context(ThreadPoolExecutor(1))
        holder.submit(self._islands.unshare_network).result()
        mtu = f"mtu {GUEST_MTU}"
        holder.submit(
            self._islands.run_ip,
            f"link add out {mtu} type veth peer name client {mtu} netns {pid}",
            f"address add {CLIENT_ADDRESS} peer {GATEWAY_ADDRESS} dev out",
            "link set out up",
            f"route add default via {GATEWAY_ADDRESS}",
        ).result()
        ip = ("nsenter", "-t", pid, "-n", "ip")
        output_of(*ip, "address", "add", GATEWAY_ADDRESS, "peer", CLIENT_ADDRESS, "dev", "client")
        output_of(*ip, "link", "set", "client", "up")
        return holder.submit(threading.get_native_id).result()


@contextlib.contextmanager
def trusting(pem: Path) -> Iterator[None]:
    """This program, and those that it starts meanwhile, trust that certificate alone."""
    before = os.environ.pop("SSL_CERT_FILE", None)
    os.environ["SSL_CERT_FILE"] = str(pem)
    try:
        yield
    finally:
        del os.environ["SSL_CERT_FILE"]
        if before is not None:
            os.environ["SSL_CERT_FILE"] = before
