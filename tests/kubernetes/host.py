"""Stands in for a node of Kubernetes: it has the unpacked image, and gives pods addresses."""

import contextlib
import json
import subprocess
import threading

from pod import Pod


class Host:
    def __init__(self, site, folder, archive):
        self._site = site
        self.folder = folder
        self.root = folder / "bundle/rootfs"
        self._names = {"localhost": "127.0.0.1"}
        self._pods = contextlib.ExitStack()
        self.image = self._unpack(archive)

    def _unpack(self, archive):
        def blob(reference):
            return json.loads(
                (layout / "blobs" / reference["digest"].replace(":", "/")).read_text()
            )

        layout = self.folder / "layout"
        layout.mkdir()
        subprocess.run(["tar", "-xf", archive, "-C", layout], check=True)
        [manifest] = json.loads((layout / "index.json").read_text())["manifests"]
        image = f"{layout}:{manifest['annotations']['org.opencontainers.image.ref.name']}"
        subprocess.run(["umoci", "unpack", "--image", image, self.root.parent], check=True)
        return blob(blob(manifest)["config"])["config"]

    def connect(self, name):
        """A new address under that name, and the path of its network namespace."""
        network = self._site.new_host()
        self._names[name] = network.address
        lines = [f"{address} {name}\n" for name, address in self._names.items()]
        (self.folder / "hosts").write_text("".join(lines))
        return network.address, f"/proc/{network.call(threading.get_native_id)}/ns/net"

    def pod(self, release, number=0):
        pod = Pod(release, number, self)
        self._pods.callback(pod.remove)
        return pod

    def remove_pods(self):
        self._pods.close()
