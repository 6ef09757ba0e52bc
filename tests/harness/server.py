"""A running `airlock serve`."""

import contextlib
import shlex
import signal

from harness.api import Api, unique
from harness.vms import memory_bytes_of, processes_in
from harness.waiting import DEADLINE_SECONDS, wait_until


class Server:
    def __init__(self, workspace, arguments, data_dir, env=None):
        """Starts `airlock serve ARGUMENTS`, which must lead it to `data_dir` and to loopback."""
        self.data_dir = workspace.root / data_dir
        self.log = workspace.root / f"server-{unique()[:8]}.log"
        self.settings = {}
        self.api = Api(self.settings)
        self._workspace = workspace
        self._arguments = arguments
        self._env = env
        self.start()

    def start(self, env=None):
        """Returns once the server is ready. Its ports are new, and `api` follows them."""
        self._env = env or self._env
        with self.log.open("ab") as log:
            self.process = self._spawn(
                "serve", *self._arguments, env=self._env, stdout=log, stderr=log
            )
        wait_until(self._is_ready, "the server is ready")

    def _spawn(self, *arguments, **options):
        return self._workspace.spawn(*arguments, **options)

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text(errors="replace")
        printed = self._workspace.run("env", "--data-dir", self.data_dir)
        if printed.returncode != 0:
            return False
        for line in printed.stdout.decode().splitlines():
            _export, assignment = shlex.split(line)
            name, _, value = assignment.partition("=")
            self.settings[name] = value
        with contextlib.suppress(ConnectionError):
            answer = self.api.get("/readyz")
            # Anything else is a failure, which the server would go on retrying until the deadline.
            assert answer.status == 200 or answer.body.startswith(b"preparing"), answer
            return answer.status == 200
        return False

    def stop(self, how=signal.SIGKILL):
        """Signals the server alone, not its VMs, and returns its exit code."""
        self.process.send_signal(how)
        return self.process.wait(DEADLINE_SECONDS)

    def crash_and_restart(self):
        self.stop()
        self.start()

    def vm_folder(self, sandbox):
        return self.data_dir / "sandboxes" / sandbox.id

    def vm_pids(self, sandbox=None):
        return processes_in(self.vm_folder(sandbox) if sandbox else self.data_dir / "sandboxes")

    def memory_bytes(self):
        return memory_bytes_of(self.process.pid)
