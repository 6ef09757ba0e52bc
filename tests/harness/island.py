"""Two network namespaces with no route out: one for a test and Airlock, one for its servers."""

import contextlib
import ctypes
import os
import shlex
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

CLONE_NEWNET = 0x40000000
# A range set aside for documentation stands for the internet.
HOST = "203.0.113.1"
PUBLIC = "203.0.113.10"
OTHER_PUBLIC = "203.0.113.20"
HOST_V6 = "2001:db8::1"
PUBLIC_V6 = "2001:db8::10"

_libc = ctypes.CDLL(None, use_errno=True)


def run_ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def unshare_network():
    if _libc.unshare(CLONE_NEWNET) != 0:
        pytest.skip(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def own_network():
    """Puts this thread, and all that it starts, in a new namespace for a while."""
    with Path("/proc/thread-self/ns/net").open("rb") as home:
        unshare_network()
        try:
            yield
        finally:
            _libc.setns(home.fileno(), CLONE_NEWNET)


@contextlib.contextmanager
def network_of(pid):
    """Puts this thread, and all that it starts, in that process's namespace for a while."""
    with (
        Path("/proc/thread-self/ns/net").open("rb") as home,
        Path(f"/proc/{pid}/ns/net").open("rb") as other,
    ):
        assert _libc.setns(other.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            _libc.setns(home.fileno(), CLONE_NEWNET)


class Island:
    """While it is open, this thread and all that it starts are in the first namespace."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(own_network())
            self._far = stack.enter_context(ThreadPoolExecutor(1))
            self.far_side(unshare_network)
            far_thread = self.far_side(threading.get_native_id)
            run_ip(
                "link set lo up",
                f"link add near type veth peer name far netns {far_thread}",
                f"address add {HOST}/24 dev near",
                f"address add {HOST_V6}/64 dev near nodad",
                "link set near up",
            )
            addresses = [f"address add {each}/24 dev far" for each in (PUBLIC, OTHER_PUBLIC)]
            addresses.append(f"address add {PUBLIC_V6}/64 dev far nodad")
            self.far_side(run_ip, *addresses, "link set far up", "link set lo up")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def far_side(self, function, *arguments):
        """Calls it in the second namespace."""
        return self._far.submit(function, *arguments).result()

    def serve(self, kind, address, handler):
        """Starts a `socketserver` of that kind. It is on the far side unless it is on loopback."""
        if ":" in address[0]:
            kind = type(kind.__name__, (kind,), {"address_family": socket.AF_INET6})
        is_near = address[0] == "127.0.0.1"
        server = kind(address, handler) if is_near else self.far_side(kind, address, handler)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self._stack.callback(server.server_close)
        self._stack.callback(server.shutdown)
        return server


def give_names(workspace, addresses_by_name):
    """Makes the workspace's Airlock know these names, and ask no DNS server.

    Each has one address, or a list of them.
    """
    hosts = "".join(
        f"{address} {name}\n"
        for name, given in addresses_by_name.items()
        for address in ([given] if isinstance(given, str) else given)
    )
    # Nothing listens on the island's loopback, so a query for another type of record fails at once.
    files = {
        "hosts": hosts,
        "nsswitch.conf": "hosts: files\n",
        "resolv.conf": "nameserver 127.0.0.1\n",
    }
    _replace_etc_files(workspace, files)


def give_name_server(workspace, address):
    """Makes the workspace's Airlock ask that DNS server, and no other."""
    _replace_etc_files(
        workspace, {"nsswitch.conf": "hosts: dns\n", "resolv.conf": f"nameserver {address}\n"}
    )


def _replace_etc_files(workspace, texts_by_name):
    mounts = []
    for name, text in texts_by_name.items():
        (workspace.root / name).write_text(text)
        mounts.append(shlex.join(["mount", "--bind", str(workspace.root / name), f"/etc/{name}"]))
    script = " && ".join([*mounts, 'exec "$0" "$@"'])
    command = shlex.join(["unshare", "-m", "sh", "-c", script, str(workspace.binary)])
    workspace.binary = workspace.root / "airlock-with-names"
    workspace.binary.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    workspace.binary.chmod(0o755)


def policy(*allow, deny=(), default="deny"):
    return {"egress": {"default_action": default, "allow": list(allow), "deny": list(deny)}}
