"""The two things that the benchmarks compare: a real server, and the bare VMM under it."""

import contextlib
import http.client
import itertools
import json
import os
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

BUILD = Path(__file__).resolve().parent.parent / "build"
START_SECONDS_MAX = 120


class Server:
    """`airlock serve` on free loopback ports, and a client of it."""

    def __init__(self, data_dir: Path, accel: str) -> None:
        self.data_dir = data_dir
        flags = ["--data-dir", str(data_dir), "--accel", accel, "--warm", "0"]
        flags += ["--listen", "127.0.0.1:0", "--data-listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(
            [BUILD / "airlock", "serve", *flags],
            stderr=subprocess.PIPE,
            text=True,
            env={key: value for key, value in os.environ.items() if not key.startswith("AIRLOCK_")},
        )
        assert self.process.stderr
        if not any("listening on" in line for line in self.process.stderr):
            raise RuntimeError("the server did not start")
        printed = subprocess.check_output([BUILD / "airlock", "env", *flags[:2]], text=True)
        self.settings = dict(line.split()[1].split("=", 1) for line in printed.splitlines())
        self._address = urlsplit(self.settings["SPACE_API_URL"]).netloc

    def close(self) -> None:
        try:
            self.delete_all()
        finally:
            self.process.terminate()
            self.process.communicate()

    @contextlib.contextmanager
    def _send(
        self, method: str, path: str, body: object, accept: str
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {
            "Authorization": f"Bearer {self.settings['SPACE_API_TOKEN']}",
            "Idempotency-Key": str(uuid.uuid4()),
            "Content-Type": "application/json",
            "Prefer": f"wait={START_SECONDS_MAX}",
            "Accept": accept,
        }
        connection = http.client.HTTPConnection(self._address, timeout=2 * START_SECONDS_MAX)
        with contextlib.closing(connection):
            content = body if body is None or isinstance(body, Iterator) else json.dumps(body)
            connection.request(method, path, content, headers)
            response = connection.getresponse()
            if response.status >= http.HTTPStatus.BAD_REQUEST:
                raise RuntimeError(f"{method} {path}: {response.read().decode()}")
            yield response

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        with self._send(method, path, body, "application/json") as response:
            answer: dict[str, Any] = json.load(response)
        if "operation_id" in answer and answer["operation"]["state"] != "succeeded":
            raise RuntimeError(f"{method} {path}: {answer}")
        return answer

    def create(self, **fields: object) -> str:
        return str(self.call("POST", "/v1/sandboxes", {"template": "seed", **fields})["sandbox_id"])

    def upload(self, sandbox: str, block: bytes, count: int) -> None:
        path = f"/v1/sandboxes/{sandbox}/files?path=large"
        with self._send("PUT", path, itertools.repeat(block, count), "application/json") as answer:
            if json.load(answer)["bytes_written"] != len(block) * count:
                raise RuntimeError("the upload was cut short")

    def download(self, sandbox: str, block: bytes, count: int) -> None:
        with self._send("GET", f"/v1/sandboxes/{sandbox}/files?path=large", None, "*/*") as stream:
            if any(stream.read(len(block)) != block for _ in range(count)) or stream.read():
                raise RuntimeError("the download differs from the upload")

    def delete_all(self) -> None:
        for sandbox in self.call("GET", "/v1/sandboxes?limit=1000")["data"]:
            self.call("DELETE", f"/v1/sandboxes/{sandbox['id']}")

    def resident_mib(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def run_true(self, sandbox: str, argv: tuple[str, ...] = ("/bin/true",)) -> None:
        path = f"/v1/sandboxes/{sandbox}/commands"
        with self._send("POST", path, {"command": argv}, "text/event-stream") as stream:
            for line in stream:
                event = json.loads(line[5:]) if line.startswith(b"data:") else {}
                if event.get("type") == "process_exited" and event["exit_code"] == 0:
                    return
        raise RuntimeError("/bin/true failed")


class Floor:
    """`airlock-floor`, on the snapshot that a server's sandboxes of one size come from."""

    def __init__(self, server: Server, accel: str, memory_mib: int = 512) -> None:
        (image,) = (server.data_dir / "images").glob(f"base-*-1-{memory_mib}-20480")
        self._process = subprocess.Popen(
            [BUILD / "airlock-floor", accel, image, server.data_dir.parent / "floor"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self) -> None:
        self._process.communicate()

    def milliseconds(self, measurement: str) -> float:
        assert self._process.stdin
        assert self._process.stdout
        print(measurement, file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())


def milliseconds_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000
