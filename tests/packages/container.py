"""A root folder that runs under runc, with no KVM and no way to change the host's settings."""

import json
import os
import shlex
import subprocess
import uuid
from pathlib import Path

from harness.settings import scaled

# Docker's defaults, what the jail needs, and what systemd needs. Not SYS_BOOT or SYS_MODULE.
CAPABILITIES = [
    f"CAP_{name}"
    for name in (
        *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
        *("NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
        *("NET_ADMIN", "SYS_ADMIN", "SYS_PTRACE"),
    )
]
TUN = {"type": "c", "major": 10, "minor": 200}
IDLE = ["bash", "-c", "sleep infinity & wait"]
ENVIRONMENT = [
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "DEBIAN_FRONTEND=noninteractive",
    "container=runc",
    f"AIRLOCK_BOOT_TIMEOUT={scaled(60)}",
]
PASSED_ON = ["AIRLOCK_DEBIAN_MIRROR", "CMAKE_BUILD_TYPE", "CXXFLAGS", "http_proxy"]


def bind(source, destination):
    return {"type": "bind", "source": str(source), "destination": destination, "options": ["bind"]}


def clean_debian(scratch, codename):
    """Returns an archive of a root with little but apt."""
    archive = scratch / f"{codename}.tar"
    mirror = os.environ.get("AIRLOCK_DEBIAN_MIRROR", "").split()
    options = ["--quiet", "--variant=apt", "--dpkgopt=force-unsafe-io"]
    if not archive.exists():
        subprocess.run(["mmdebstrap", *options, codename, archive, *mirror], check=True)
    return archive


class Container:
    """`bundle` holds the folder rootfs, which outlasts each start."""

    def __init__(self, bundle):
        self.bundle = bundle
        self.rootfs = bundle / "rootfs"
        self.mounts = []
        self.name = f"airlock-test-{uuid.uuid4().hex[:12]}"
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def runc(self, *arguments):
        return ["runc", "--root", self.bundle / "state", *arguments]

    def path(self, inside):
        return self.rootfs / Path(inside).relative_to("/")

    def spec(self, command, online):
        config = self.bundle / "config.json"
        config.unlink(missing_ok=True)
        subprocess.run(["runc", "spec", "--bundle", self.bundle], check=True)
        spec = json.loads(config.read_text())
        spec["root"]["readonly"] = False
        spec["process"] |= {
            "terminal": False,
            "args": command,
            "env": ENVIRONMENT + [f"{n}={os.environ[n]}" for n in PASSED_ON if n in os.environ],
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], CAPABILITIES),
            "noNewPrivileges": False,
            "rlimits": [],
        }
        for mount in spec["mounts"]:
            if mount["type"] == "cgroup":
                mount["options"].remove("ro")
        spec["mounts"] += [{"type": "tmpfs", "source": "tmpfs", "destination": "/run"}]
        spec["mounts"][-1]["options"] = ["mode=755"]
        spec["mounts"] += self.mounts
        linux = spec["linux"]
        kinds = ["pid", "ipc", "uts", "mount", "cgroup", *([] if online else ["network"])]
        linux["namespaces"] = [{"type": kind} for kind in kinds]
        linux["devices"] = [TUN | {"path": "/dev/net/tun", "fileMode": 0o666}]
        linux["resources"]["devices"].append(TUN | {"allow": True, "access": "rwm"})
        return spec

    def start(self, command=IDLE, *, online=False, env=()):
        """Online, for apt, it shares the host's network. Otherwise it has only loopback."""
        self.kill()
        spec = self.spec(command, online)
        spec["process"]["env"] += env
        (self.bundle / "config.json").write_text(json.dumps(spec))
        started = self.bundle / "pid"
        started.unlink(missing_ok=True)
        with (self.bundle / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self.runc("run", "--bundle", self.bundle, "--pid-file", started, self.name),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        while not started.exists():
            try:
                self.process.wait(0.1)
            except subprocess.TimeoutExpired:
                continue
            assert started.exists(), self.log()

    def log(self):
        return (self.bundle / "log").read_text(errors="replace")

    def signal(self, name):
        subprocess.run(self.runc("kill", self.name, name), check=True)

    def wait(self):
        return self.process.wait(scaled(300))

    def kill(self):
        if self.process and self.process.poll() is None:
            self.signal("KILL")
            self.wait()

    def attempt(self, script, *, user=None):
        if user:
            script = f"runuser -u {user} -- bash -ec {shlex.quote('cd; ' + script)}"
        return subprocess.run(
            self.runc("exec", self.name, "bash", "-e", "-o", "pipefail", "-c", script),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )

    def run(self, script, *, user=None):
        done = self.attempt(script, user=user)
        assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return done.stdout.strip()
