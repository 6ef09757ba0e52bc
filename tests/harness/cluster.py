"""Nodes that share an etcd and a bucket, each in a network namespace of its own."""

import copy
import hashlib
import json
import shutil
import signal
import string
from subprocess import CalledProcessError

from harness.api import unique
from harness.cluster_checks import once_moved
from harness.cluster_site import BUCKET, SERVICES, Etcd
from harness.sealing import key_flags
from harness.server import Server
from harness.settings import scaled
from harness.vms import kill_processes_in, remove_cgroups, vm_cgroups_in
from harness.waiting import at_once, wait_until
from harness.workspace import serve_arguments

LEASE_SECONDS = scaled(4)
NODES = "/admin/api/v1/nodes"


class Node(Server):
    def __init__(self, cluster, name, host, flags):
        self.name = name
        self.host = host
        self.url = f"http://{host.address}:8080"
        self._cluster = cluster
        own = {"node_name": name, "advertise": self.url, "listen": f"{host.address}:8080"}
        data_dir = f"{cluster.prefix}-{name}"
        arguments = serve_arguments(data_dir=data_dir, **own, **flags)
        super().__init__(cluster.workspace, arguments, data_dir, cluster.s3.env)

    def _spawn(self, *arguments, **options):
        return self.host.call(super()._spawn, *arguments, **options)

    def set_flags(self, **flags):
        """For its next start."""
        given = [f"--{name.replace('_', '-')}=" for name in flags]
        kept = [each for each in self._arguments if not each.startswith(tuple(given))]
        self._arguments = kept + [f"{a}{b}" for a, b in zip(given, flags.values(), strict=True)]

    @property
    def is_alive(self):
        return self.process.poll() is None

    def run(self, *arguments, **options):
        """Runs a client's command against this node."""
        return self._workspace.run(*arguments, env=self.settings, **options)

    def view(self, sandbox):
        """The same sandbox, asked through this node."""
        seen = copy.copy(sandbox)
        seen.api = self.api
        return seen

    def create(self, **fields):
        """A new sandbox that this node owns, wherever it was placed at first."""
        sandbox = self.api.create(**fields)
        if self._cluster.owner_of(sandbox) is not self:
            self.take(sandbox)
            sandbox.await_state("running")
        return sandbox

    def take(self, sandbox):
        path = f"/admin/api/v1/sandboxes/{sandbox.id}:move"
        once_moved(lambda: self.api.post(path, {"node": self.name})).expect(200)

    def cut_off(self):
        self.host.cut_off()

    def reconnect(self):
        self.host.reconnect()

    def kill_with_vms(self):
        """As a power cut would, but for the page cache."""
        cgroups = vm_cgroups_in(self.data_dir)
        self.stop(signal.SIGKILL)
        kill_processes_in(self.data_dir)
        remove_cgroups(cgroups)

    def lose_disk(self):
        self.kill_with_vms()
        shutil.rmtree(self.data_dir)


class Cluster:
    def __init__(self, site, workspace, size=3, etcd=None, encrypts=True, **flags):
        """`etcd` is a list of members that run. Without it, the cluster gets one of its own."""
        self.workspace = workspace
        self.prefix = f"cluster-{unique()[:8]}"
        self.s3 = site.s3
        self.etcd = etcd[0] if etcd else Etcd(site, workspace)
        if not etcd:
            self.etcd.launch()
            self.etcd.await_ready()
        # Nothing listens at the first, so every node has to go on to the next.
        absent = f"{self.etcd.url.partition(':')[0]}://{SERVICES}:{site.new_port()}"
        self.flags = {
            "etcd": ",".join([absent, *(member.url for member in etcd or [self.etcd])]),
            "object_store": f"s3://{BUCKET}/{self.prefix}",
            "object_store_url": self.s3.url,
            "allow_plain_http": "true",
            "lease": LEASE_SECONDS,
            "on_exit": "keep",
            **(key_flags(workspace, name=f"{self.prefix}.key") if encrypts else {}),
            **flags,
        }
        hosts = {name: site.new_host() for name in string.ascii_lowercase[:size]}
        self.nodes = at_once(lambda name: Node(self, name, hosts[name], self.flags), hosts)
        self.await_all_up()

    def owner_of(self, sandbox):
        (record,) = (
            text for key, text in self.etcd.entries("owners/").items() if sandbox.id in key
        )
        return next(node for node in self.nodes if node.name == json.loads(record)["node"])

    def objects(self, prefix=""):
        names = self.s3.names(f"{self.prefix}/{prefix}")
        return [name.removeprefix(f"{self.prefix}/") for name in names]

    def read_object(self, name):
        stored, keyring = self.read_stored(name), self.etcd.keyring()
        return keyring.open(f"s3 {name}", stored) if keyring else stored

    def read_uploads(self, sandbox):
        """Its manifests and history, by name. A newer manifest may replace one at any time."""

        def listed():
            return {name for name in self.objects("sandboxes/") if sandbox.id in name}

        while True:
            names = listed()
            try:
                return {name: self.read_object(name) for name in names}
            except CalledProcessError:
                if names <= listed():
                    raise

    def write_object(self, name, content):
        """Encrypts it, so that only a check against its parent can tell."""
        keyring = self.etcd.keyring()
        self.write_stored(name, keyring.seal(f"s3 {name}", content) if keyring else content)

    def read_stored(self, name):
        return self.s3.request("GET", f"/{self.prefix}/{name}")

    def write_stored(self, name, content):
        digest = f"x-amz-meta-sha256: {hashlib.sha256(content).hexdigest()}"
        self.s3.request("PUT", f"/{self.prefix}/{name}", content, [digest])

    def states_seen_by(self, node):
        """Empty while the node cannot tell."""
        try:
            answer = node.api.get(NODES)
        except ConnectionError:
            return {}
        members = answer.json["data"] if answer.status == 200 else []
        return {member["name"]: member["state"] for member in members}

    def await_all_up(self):
        all_up = {node.name: "up" for node in self.nodes}
        wait_until(
            lambda: all(self.states_seen_by(node) == all_up for node in self.nodes),
            "each node sees all the others up",
        )

    def await_down(self, node, seen_by):
        wait_until(lambda: self.states_seen_by(seen_by)[node.name] == "down", "its lease has ended")

    def forget(self, node, through):
        self.await_down(node, seen_by=through)
        through.api.post(f"{NODES}/{node.name}:forget").expect(200)

    def heal(self):
        for node in self.nodes:
            node.reconnect()
            if not node.is_alive:
                node.start()
        for node in self.nodes:
            if self.states_seen_by(node).get(node.name) == "draining":
                node.api.post(f"{NODES}/{node.name}:resume").expect(200)
        self.await_all_up()
