"""Forks rollouts with different seeds, hears by webhook as each ends, and prints what each cost.

It needs `airlock`, and a server on this host that was started with `--allow-private 127.0.0.1`.
"""

import base64
import hmac
import http.server
import json
import subprocess
import uuid
from typing import Any

ROLLOUTS = 3
TASK = "import os, random; random.seed(os.environ['SEED']); print(random.random())"


def airlock(*arguments: str) -> str:
    return subprocess.check_output(["airlock", *arguments], text=True).strip()


class Receiver(http.server.HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.key = b""
        # By sandbox, since an event can come twice.
        self.ended: dict[str, Any] = {}


class Handler(http.server.BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode()
        signature = b"v1," + base64.b64encode(hmac.digest(self.server.key, signed + body, "sha256"))
        is_true = hmac.compare_digest(signature, self.headers.get("webhook-signature", "").encode())
        if is_true:
            data = json.loads(body)["data"]
            self.server.ended[data["sandbox_id"]] = data
        self.send_response_only(204 if is_true else 401)
        self.end_headers()


def run_rollouts(prepared: str, label: str, receiver: Receiver) -> None:
    settings = ["-l", label, "-l", "seed={n}", "-e", "SEED={n}", "--lifetime", "10m"]
    rollouts = airlock("fork", prepared, "-n", str(ROLLOUTS), *settings).split()
    for rollout in rollouts:
        airlock("exec", "-d", rollout, "python3", "-c", TASK)
    while len(receiver.ended) < len(rollouts):
        receiver.handle_request()
    for rollout in rollouts:
        end = receiver.ended[rollout]
        result = airlock("logs", rollout, end["session_id"])
        print(f"seed {end['metadata']['seed']}: {result}, in {end['usage']['cpu_ms']} ms of CPU")


def main() -> None:
    label = f"run={uuid.uuid4()}"
    with Receiver() as receiver:
        url = f"http://127.0.0.1:{receiver.server_port}/"
        made = airlock("webhook", "create", url, "--type=command.exited", "-l", label, "--json")
        webhook = json.loads(made)
        receiver.key = base64.b64decode(webhook["secret"].removeprefix("whsec_"))
        prepared = airlock("create", "--lifetime", "10m")
        try:
            run_rollouts(prepared, label, receiver)
        finally:
            airlock("webhook", "rm", webhook["id"])
            airlock("rm", "-l", label)
            airlock("rm", prepared)
    print(airlock("usage", "-l", label, "--by", "label:seed"))


if __name__ == "__main__":
    main()
