"""A temporary folder in which tests run `airlock`. Closing it ends all that they started."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness.contract import ROOT
from harness.server import Server
from harness.settings import ACCEL, VMM, scaled
from harness.vms import (
    has_ended,
    kill_each,
    kill_processes_in,
    processes_in,
    reapers_of,
    remove_cgroups,
    vm_cgroups_in,
)
from harness.waiting import DEADLINE_SECONDS, wait_until

BINARY = Path(os.environ.get("AIRLOCK_TEST_BINARY", ROOT / "build/airlock"))
FREE_PORT = "127.0.0.1:0"
# The server's defaults, in seconds.
TIMEOUTS = {"boot_timeout": 60, "admission_timeout": 30, "request_timeout": 30}


def serve_arguments(**flags):
    flags = {"data_dir": "data", "listen": FREE_PORT, "data_listen": FREE_PORT, "warm": 0, **flags}
    flags |= {name: scaled(flags[name]) for name in TIMEOUTS if name in flags}
    return [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]


class Workspace:
    def __init__(self, root=None):
        self.root = root or Path(tempfile.mkdtemp(prefix="airlock-test-")).resolve()
        self.temp = self.root / "tmp"
        self.temp.mkdir(parents=True, exist_ok=True)
        self.binary = BINARY
        self.account = {}
        self._processes = []
        # Nothing may lead a test to the developer's own server or data, or unasked to KVM.
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SPACE_", "E2B_", "AIRLOCK_", "AWS_"))
            and not name.lower().endswith("_proxy")
        } | {
            **{f"AIRLOCK_{name.upper()}": str(scaled(value)) for name, value in TIMEOUTS.items()},
            "AIRLOCK_VMM": VMM,
            "AIRLOCK_ACCEL": ACCEL,
            "AIRLOCK_WARM": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_SHARED_CREDENTIALS_FILE": str(self.root / "aws-credentials"),
            "TMPDIR": str(self.temp),
            "XDG_DATA_HOME": str(self.root / "share"),
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # Some VMs die with their server, and others start until it is dead: look before and after.
        cgroups = vm_cgroups_in(self.root)
        # Once a test's mount namespace has gone, its VMs' files no longer show their paths.
        found = processes_in(self.root)
        reapers = []
        for process in self._processes:
            if process.poll() is None:
                reapers += reapers_of(process.pid)
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        cgroups |= vm_cgroups_in(self.root)
        wait_until(lambda: all(map(has_ended, reapers)), "the servers' reapers have finished")
        kill_each(found)
        kill_processes_in(self.root)
        remove_cgroups(cgroups)
        shutil.rmtree(self.root)

    def spawn(self, *arguments, program=None, env=None, **streams):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [program or self.binary, *arguments],
            cwd=self.root,
            env=self.env | (env or {}),
            start_new_session=True,
            **(pipes | streams | self.account),
        )
        self._processes.append(process)
        return process

    def run(self, *arguments, stdin=b"", **options):
        # A build is slow in an emulated guest, so only the test's own limit holds for it.
        seconds = None if arguments[:2] == ("template", "build") else DEADLINE_SECONDS
        process = self.spawn(*arguments, stdin=subprocess.PIPE, **options)
        stdout, stderr = process.communicate(stdin, seconds)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def serve(self, *, data_dir="data", env=None, **flags):
        return Server(self, serve_arguments(data_dir=data_dir, **flags), data_dir, env)

    def serve_with_tls(self, **flags):
        """Returns what `airlock env` prints, since Server speaks only plain HTTP."""
        self.spawn("serve", *serve_arguments(**flags), stderr=subprocess.DEVNULL)
        env = ("env", "--data-dir", "data")
        wait_until(lambda: self.run(*env).returncode == 0, "the server listens")
        lines = self.run(*env).stdout.decode().splitlines()
        return dict(line.split()[1].split("=", 1) for line in lines)

    def log_tails(self):
        for log in sorted(self.root.glob("server-*.log")):
            yield log.name, "\n".join(log.read_text(errors="replace").splitlines()[-30:])
