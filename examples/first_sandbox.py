#!/usr/bin/env python3
"""Creates a sandbox, runs a command in it, streams the output, and deletes the sandbox.

With a server running:

    eval "$(airlock env)"
    python3 examples/first_sandbox.py [CMD...]
"""

import base64
import json
import os
import sys
import uuid
from http.client import HTTPResponse
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import urljoin
from urllib.request import Request, urlopen


def send(request: Request) -> HTTPResponse:
    try:
        response: HTTPResponse = urlopen(request, timeout=60)
    except HTTPError as refusal:
        body = json.load(refusal)
        # The data plane nests its errors; the management API does not.
        error = body.get("error", body)
        sys.exit(f"{error['code']}: {error['message']}")
    except URLError as failure:
        sys.exit(f"Cannot reach {request.full_url}: {failure.reason}")
    return response


def call(method: str, path: str, body: object = None) -> Any:
    headers = {
        "Authorization": f"Bearer {os.environ['SPACE_API_TOKEN']}",
        "Content-Type": "application/json",
        # A request that is sent again under the same key takes effect only once.
        "Idempotency-Key": str(uuid.uuid4()),
        # Where there is an operation, the answer waits up to 30 seconds for its end.
        "Prefer": "wait=30",
    }
    data = None if body is None else json.dumps(body).encode()
    url = urljoin(os.environ["SPACE_API_URL"], path)
    with send(Request(url, data, headers, method=method)) as response:
        return json.load(response)


def wait_for(operation_id: str) -> None:
    while True:
        operation = call("GET", f"/v1/operations/{operation_id}")
        if operation["state"] == "succeeded":
            return
        if operation["state"] not in ("queued", "running"):
            sys.exit(f"{operation['kind']} {operation['state']}: {operation['terminal_error']}")


def run(sandbox_id: str, argv: list[str]) -> int:
    """Copies the command's output to ours, and returns its exit code."""
    attach = call("POST", f"/v1/sandboxes/{sandbox_id}/commands", {"command": argv})["attach"]
    url = urljoin(os.environ["SPACE_DATA_PLANE_URL"], attach["events_url"])
    channels = {"stdout": sys.stdout.buffer, "stderr": sys.stderr.buffer}

    # Opening the stream is what starts the command.
    with send(Request(url, headers={"Authorization": f"Bearer {attach['token']}"})) as stream:
        for line in stream:
            if not line.startswith(b"data:"):
                continue
            event = json.loads(line.removeprefix(b"data:"))
            if channel := channels.get(event["type"]):
                channel.write(base64.b64decode(event["data_base64"]))
                channel.flush()
            elif event["type"] == "process_exited":
                return int(event["exit_code"])
    sys.exit("The stream ended before the command did.")


def main() -> int:
    for name in ("SPACE_API_URL", "SPACE_DATA_PLANE_URL", "SPACE_API_TOKEN"):
        if name not in os.environ:
            sys.exit(f'{name} is not set. Start a server, then run: eval "$(airlock env)"')

    template = os.environ.get("SPACE_TEMPLATE", "seed:latest")
    created = call("POST", "/v1/sandboxes", {"template": template})
    sandbox_id = created["sandbox_id"]
    try:
        wait_for(created["operation_id"])
        print(f"Created {sandbox_id}", file=sys.stderr)
        return run(sandbox_id, sys.argv[1:] or ["python3", "-c", "print(6 * 7)"])
    finally:
        wait_for(call("DELETE", f"/v1/sandboxes/{sandbox_id}")["operation_id"])
        print(f"Deleted {sandbox_id}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
