"""The surroundings of test clusters: network namespaces with no route out, etcd, and S3."""

import base64
import contextlib
import json
import os
import subprocess
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

from harness.api import CLUSTER_NETWORK, unique
from harness.contract import ROOT
from harness.island import own_network, run_ip, unshare_network
from harness.sealing import Keyring, key_flags
from harness.waiting import DEADLINE_SECONDS, wait_until

TOOLS = ROOT / "build/cluster-tools/bin"
ETCD = os.environ.get("AIRLOCK_TEST_ETCD_BINARY", TOOLS / "etcd")
CLIENT = f"{CLUSTER_NETWORK}1"
SERVICES = f"{CLUSTER_NETWORK}2"
BUCKET = "airlock"


def _nft(rules):
    subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)


class Site:
    """While it is open, this thread and all that it starts are in the namespace of the bridge."""

    def __init__(self, workspace):
        self._workspace = workspace
        self._addresses = (f"{CLUSTER_NETWORK}{number}" for number in range(10, 255))
        self._ports = iter(range(20000, 30000))

    def __enter__(self):
        assert (TOOLS / "etcd").exists(), f"{TOOLS} is missing: run scripts/test"
        with contextlib.ExitStack() as stack:
            stack.enter_context(own_network())
            run_ip(
                "link set lo up",
                # Else it takes the lowest address of its ports, which changes as hosts come.
                "link add name hub address 02:00:00:00:00:01 type bridge",
                f"address add {CLIENT}/24 dev hub",
                f"address add {SERVICES}/24 dev hub",
            )
            # Rules are changed from this thread alone, which never sees the host's namespace.
            self._thread = stack.enter_context(ThreadPoolExecutor(1))
            self.call(run_ip, "link set hub up")
            self.s3 = S3(self, self._workspace)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def call(self, function, *arguments):
        return self._thread.submit(function, *arguments).result()

    def new_host(self):
        return Host(self, next(self._addresses), self._stack.enter_context(ThreadPoolExecutor(1)))

    def loopback_flags(self):
        """For a node that is alone, and so needs no host."""
        address = f"127.0.0.1:{self.new_port()}"
        return {
            "listen": address,
            "advertise": f"http://{address}",
            "node_name": "a",
            **key_flags(self._workspace),
        }

    def new_port(self):
        return next(self._ports)


class Host:
    """A network namespace on the bridge, which a thread of its own stays in."""

    def __init__(self, site, address, thread):
        self.address = address
        self._thread = thread
        self.call(unshare_network)
        port = f"to{address.rpartition('.')[2]}"
        site.call(
            run_ip,
            f"link add {port} type veth peer name eth0 netns {self.call(threading.get_native_id)}",
            f"link set {port} master hub up",
        )
        self.call(
            run_ip, "link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up"
        )

    def call(self, function, *arguments, **options):
        return self._thread.submit(function, *arguments, **options).result()

    def cut_off(self):
        """Drops all that passes between it and the other hosts or the services, but not a test."""
        spared = f"{{ {CLIENT}, {self.address}, 127.0.0.0/8 }}"
        self.call(
            _nft,
            f"""table ip cut {{
            chain in {{ type filter hook input priority 0; ip saddr != {spared} drop; }}
            chain out {{ type filter hook output priority 0; ip daddr != {spared} drop; }}
        }}""",
        )

    def reconnect(self):
        self.call(_nft, "table ip cut; delete table ip cut")


class Etcd:
    """A member of etcd. With `tls`, which is the context for asking it, it serves HTTPS."""

    def __init__(self, site, workspace, *arguments, tls=None):
        self.name = f"etcd-{unique()[:8]}"
        self.url = f"{'https' if tls else 'http'}://{SERVICES}:{site.new_port()}"
        self.peer_url = f"http://127.0.0.1:{site.new_port()}"
        self.process = None
        self._workspace = workspace
        self._arguments = arguments
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )

    def launch(self, members=None):
        peers = ",".join(f"{each.name}={each.peer_url}" for each in members or [self])
        with (self._workspace.root / f"{self.name}.log").open("ab") as log:
            self.process = self._workspace.spawn(
                *("--name", self.name, "--data-dir", self.name, "--initial-cluster", peers),
                *("--listen-client-urls", self.url, "--advertise-client-urls", self.url),
                *("--listen-peer-urls", self.peer_url),
                *("--initial-advertise-peer-urls", self.peer_url),
                *self._arguments,
                program=ETCD,
                stdout=log,
                stderr=log,
            )

    def await_ready(self):
        def answers():
            assert self.process.poll() is None, f"etcd has ended; see {self.name}.log"
            with contextlib.suppress(OSError):
                return self.revision()

        wait_until(answers, "etcd answers")

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def outage(self):
        self.kill()
        try:
            yield
        finally:
            self.launch()
            self.await_ready()

    def call(self, path, headers=None, **message):
        body = json.dumps(message).encode()
        request = urllib.request.Request(f"{self.url}/v3/{path}", body, headers or {})
        with self._opener.open(request, timeout=DEADLINE_SECONDS) as answer:
            return json.load(answer)

    def _range(self, prefix):
        first = f"airlock/{prefix}".encode()
        bounds = [base64.b64encode(key).decode() for key in (first, first + b"\xff")]
        return self.call("kv/range", key=bounds[0], range_end=bounds[1])

    def revision(self):
        """It rises by one with each write."""
        return int(self._range("cluster")["header"]["revision"])

    def lasting_pairs(self):
        """Those that have no lease, as `kv/put` takes them."""
        pairs = [each for each in self._range("")["kvs"] if "lease" not in each]
        return [{"key": each["key"], "value": each.get("value", "")} for each in pairs]

    def stored(self, prefix):
        """The values as etcd has them."""
        return {
            base64.b64decode(each["key"]).decode().removeprefix("airlock/"): base64.b64decode(
                each.get("value", "")
            )
            for each in self._range(prefix).get("kvs", [])
        }

    def keyring(self):
        """None if the cluster does not encrypt."""
        record = self.stored("keyring").get("keyring")
        return record and Keyring(record)

    def entries(self, prefix):
        stored, keyring = self.stored(prefix), self.keyring()
        return {
            key: (keyring.open(f"etcd {key}", value) if keyring else value).decode()
            for key, value in stored.items()
            if key != "keyring"
        }


class S3:
    """SeaweedFS with one bucket. It checks signatures."""

    url = f"http://{SERVICES}:8333"

    def __init__(self, site, workspace):
        self._site = site
        self.env = {"AWS_ACCESS_KEY_ID": unique()[:20], "AWS_SECRET_ACCESS_KEY": unique()}
        key_id, secret = self.env.values()
        folder = workspace.root / "seaweed"
        folder.mkdir()
        identity = {
            "name": "airlock",
            "credentials": [{"accessKey": key_id, "secretKey": secret}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        # It puts sockets with fixed names in /tmp, so it gets a /tmp of its own.
        script = 'exec 3<"$0" && mount --bind seaweed /tmp && exec /proc/self/fd/3 "$@"'
        with (workspace.root / "seaweed.log").open("ab") as log:
            self.process = workspace.spawn(
                *("--mount", "sh", "-c", script, TOOLS / "weed", "server", "-dir=/tmp"),
                *("-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024"),
                *("-master.peers=none", "-volume.max=64", "-volume.minFreeSpace=100MiB"),
                *("-s3", f"-s3.ip.bind={SERVICES}", "-s3.config=/tmp/s3.json"),
                "-s3.port.iceberg=0",
                program="unshare",
                env={"TMPDIR": "/tmp"},
                stdout=log,
                stderr=log,
            )

        def has_bucket():
            assert self.process.poll() is None, (workspace.root / "seaweed.log").read_text()
            with contextlib.suppress(subprocess.CalledProcessError):
                return self.request("PUT", "", b"") is not None

        wait_until(has_bucket, "S3 has a bucket")
        self.request("PUT", "/first", b"This makes it allot its volumes.")

    def request(self, method, path, body=None, headers=()):
        options = ["--silent", "--show-error", "--fail", "--noproxy", "*", "--request", method]
        options += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", ":".join(self.env.values())]
        for header in ("x-amz-content-sha256: UNSIGNED-PAYLOAD", *headers):
            options += ["--header", header]
        if body is not None:
            options += ["--header", "Content-Type: application/octet-stream", "--data-binary", "@-"]
        command = ["curl", *options, f"{self.url}/{BUCKET}{path}"]
        return subprocess.run(command, input=body, capture_output=True, check=True).stdout

    def names(self, prefix):
        names = []
        while True:
            after = f"&start-after={names[-1]}" if names else ""
            query = f"list-type=2&prefix={prefix}{after}".replace("/", "%2F")
            page = ElementTree.fromstring(self.request("GET", f"/?{query}"))
            names += [key.text for key in page.iterfind("{*}Contents/{*}Key")]
            if page.findtext("{*}IsTruncated") != "true":
                return names

    @contextlib.contextmanager
    def outage(self):
        """Refuses every connection to it. That is quicker to undo than a kill."""
        rule = "tcp dport 8333 reject with tcp reset"
        table = f"table ip outage {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"
        self._site.call(_nft, table)
        try:
            yield
        finally:
            self._site.call(_nft, "delete table ip outage")
