"""The programs that the benchmarks run: servers, the bare VMM and the load client."""

import importlib
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from client import Client, wait_until

BUILD = Path(__file__).resolve().parent.parent / "build"
# The lab names its own copy.
AIRLOCK = Path(os.environ.get("AIRLOCK_TEST_BINARY") or BUILD / "airlock")
FREE_PORT = "127.0.0.1:0"
STOP_SECONDS_MAX = 120


def harness(name: str) -> Any:
    """A module of the tests' harness."""
    sys.path.append(str(BUILD.parent / "tests"))
    return importlib.import_module(f"harness.{name}")


def plain_environment(**more: str) -> dict[str, str]:
    """Nothing in it leads to the user's own server or settings."""
    own = ("AIRLOCK_", "SPACE_", "E2B_")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)} | more


def output_of(program: str | Path, *arguments: object, **variables: str) -> str:
    command = [str(word) for word in (program, *arguments)]
    ended = subprocess.run(
        command, capture_output=True, text=True, env=plain_environment(**variables), check=False
    )
    if ended.returncode != 0:
        reason = ended.stderr.strip()[-400:] or f"status {ended.returncode}"
        raise RuntimeError(f"{Path(program).name} failed: {reason}")
    return ended.stdout


def milliseconds_of(program: str | Path, *arguments: object) -> float:
    start = time.perf_counter()
    output_of(program, *arguments)
    return milliseconds_since(start)


def milliseconds_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


class Server:
    """A server on free loopback ports. Leaving it deletes what its `client` has made."""

    def __init__(self, command: Sequence[object], data_dir: Path, **variables: str) -> None:
        self.data_dir = data_dir
        self.log = data_dir.with_name(data_dir.name + ".log")
        flags = ["--data-dir", data_dir, "--listen", FREE_PORT, "--data-listen", FREE_PORT]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in (*command, *flags)],
                stderr=log,
                env=plain_environment(**variables),
                start_new_session=True,  # So that it can still delete its VMs after a Ctrl-C.
            )
        self.pid = self.process.pid
        try:
            wait_until(self._listens, "the server listens", 0.001)
            printed = output_of(AIRLOCK, "env", "--data-dir", data_dir)
        except BaseException:
            self.kill()
            raise
        self.settings = dict(shlex.split(line)[1].split("=", 1) for line in printed.splitlines())
        self.client = Client(self.settings["SPACE_API_URL"], self.settings["SPACE_API_TOKEN"])

    def _listens(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the server did not start: {self.log.read_text().strip()}")
        return "listening on" in self.log.read_text()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self.process.poll() is None:
                self.client.__exit__()
        finally:
            self.stop()

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(STOP_SECONDS_MAX)
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def base_image(self, memory_mib: int = 512) -> Path:
        (image,) = (self.data_dir / "images").glob(f"base-*-1-{memory_mib}-20480")
        return image


class Floor:
    """`airlock-floor`, on the snapshot that a server's sandboxes come from."""

    def __init__(self, host_flags: Sequence[str], image: Path, scratch: Path) -> None:
        self._log = scratch.with_name(scratch.name + ".log")
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [BUILD / "airlock-floor", *host_flags, image, scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def __enter__(self) -> "Floor":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def ask(self, request: str) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        print(request, file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        raise RuntimeError(f"airlock-floor failed: {self._log.read_text().strip()[-300:]}")

    def milliseconds(self, request: str) -> float:
        return float(self.ask(request)["ms"])


def run_load(client: Client, *flags: object) -> Any:
    """The figures of `airlock-load`, run with the client's token."""
    variables = {"SPACE_API_URL": client.url, "SPACE_API_TOKEN": client.token}
    return json.loads(output_of(BUILD / "airlock-load", *flags, **variables))
