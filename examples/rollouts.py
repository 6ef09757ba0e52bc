"""Forks rollouts with different seeds, which read one dataset and share a cache of packages. It
hears by webhook as each ends, prints what each cost, and removes the run by its label.

It needs `airlock`, and a server on this host that was started with `--allow-private 127.0.0.1`.
"""

import base64
import contextlib
import hmac
import http.server
import json
import subprocess
import uuid
from typing import Any

ROLLOUTS = 3
TASK = """
import os, random, sys, zipfile
# The first to need the package puts it into the cache, as pip would with PIP_CACHE_DIR=/cache.
seed, package = os.environ["SEED"], "/cache/scoring.zip"
if not os.path.exists(package):
    with zipfile.ZipFile(package + seed, "w") as draft:
        draft.writestr("scoring.py", "def score(line): return int(line) ** 2")
    try:
        os.link(package + seed, package)
    except FileExistsError:
        pass
sys.path.append(package)
from scoring import score
print(score(random.Random(seed).choice(open("/data/numbers").readlines())))
"""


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


def prepare(run: str, clean_up: contextlib.ExitStack) -> str:
    dataset, cache = f"dataset-{run}", f"cache-{run}"
    for volume in (dataset, cache):
        airlock("volume", "create", volume)
        clean_up.callback(airlock, "volume", "rm", volume)
    airlock("run", "-v", f"{dataset}:/data", "--", "sh", "-c", "seq 1000 > /data/numbers")
    mounts = ["-v", f"{dataset}:/data:ro", "-v", f"{cache}:/cache"]
    prepared = airlock("create", *mounts, "--lifetime", "10m")
    clean_up.callback(airlock, "rm", prepared)
    return prepared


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
    run = uuid.uuid4().hex
    label = f"run={run}"
    with Receiver() as receiver:
        url = f"http://127.0.0.1:{receiver.server_port}/"
        made = airlock("webhook", "create", url, "--type=command.exited", "-l", label, "--json")
        webhook = json.loads(made)
        receiver.key = base64.b64decode(webhook["secret"].removeprefix("whsec_"))
        with contextlib.ExitStack() as clean_up:
            clean_up.callback(airlock, "webhook", "rm", webhook["id"])
            prepared = prepare(run, clean_up)
            clean_up.callback(airlock, "rm", "-l", label)
            run_rollouts(prepared, label, receiver)
    print(airlock("usage", "-l", label, "--by", "label:seed"))


if __name__ == "__main__":
    main()
