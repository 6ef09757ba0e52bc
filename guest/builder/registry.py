"""Pulls an image with skopeo. This sandbox runs nothing else, so it may hold a login."""

import contextlib
import hashlib
import json
import os
import re
import socket
import threading
import time
from pathlib import Path
from typing import Any

from . import host, images
from .host import Work
from .programs import MEMORY, WORK, BuildError, run

PAUSES_SECONDS = (1, 2, 4)
FINAL_ANSWERS = re.compile(
    "unauthorized|authentication required|denied|unknown|not found|invalid|rejected|certificate"
)


def _copy_stream(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while block := source.recv(host.BLOCK_BYTES):
            target.sendall(block)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _forward(listener: socket.socket, address: tuple[str, int]) -> None:
    while True:
        near, _ = listener.accept()
        try:
            far = socket.create_connection(address)
        except OSError:
            near.close()
            continue
        for ends in ((near, far), (far, near)):
            threading.Thread(target=_copy_stream, args=ends, daemon=True).start()


def _set_up(request: Any) -> None:
    for name, text in request["files"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    MEMORY.mkdir(exist_ok=True)
    (MEMORY / "auth.json").write_text(json.dumps({"auths": request["logins"]}))
    os.environ["REGISTRY_AUTH_FILE"] = str(MEMORY / "auth.json")
    for port in request["loopback_ports"]:
        listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        arguments = (listener, (request["loopback_address"], port))
        threading.Thread(target=_forward, args=arguments, daemon=True).start()


def _skopeo(*arguments: str | Path) -> bytes:
    pauses = list(PAUSES_SECONDS)
    while True:
        try:
            return run("skopeo", "--tmpdir", WORK, *arguments)
        except BuildError as error:
            # Its line is `time="…" level=fatal msg="…"`.
            reason = re.sub(r'.*msg="|[\\"]', "", str(error))
            if not pauses or FINAL_ANSWERS.search(
                reason.rpartition("docker://")[2].partition(" ")[2]
            ):
                raise BuildError(f"cannot fetch the image: {reason}") from error
            host.say(f"Trying again, after: {reason}")
            time.sleep(pauses.pop(0))


def _inspect(reference: str) -> tuple[str, Any]:
    text = _skopeo("inspect", "--raw", f"docker://{reference}")
    return "sha256:" + hashlib.sha256(text).hexdigest(), json.loads(text)


def _download(repository: str, digest: str, manifest: Any) -> Work:
    if "manifests" in manifest:
        platforms = {
            one["digest"]: images.platform_of(one.get("platform", {}))
            for one in manifest["manifests"]
        }
        fitting = [one for one, platform in platforms.items() if platform == images.PLATFORM]
        if not fitting:
            raise BuildError(f"the image has no variant for {images.PLATFORM}")
        digest, manifest = _inspect(f"{repository}@{fitting[0]}")

    layout = WORK / "layout"
    (layout / "blobs/sha256").mkdir(parents=True)
    digests = [layer["digest"] for layer in manifest.get("layers", [])][: images.LAYERS_MAX]
    needed = {
        one for count, one in enumerate(digests, 1) if not images.recall_layer(digests[:count])
    }
    # skopeo fetches no blob that has a file already.
    for known in set(digests) - needed:
        images.blob_path(layout, known).touch()
    # A conversion to OCI's format would lose HEALTHCHECK, ONBUILD and SHELL.
    keeping = ["--preserve-digests"] if "config" in manifest else []
    source = f"docker://{repository}@{digest}"
    _skopeo("copy", "--quiet", "--remove-signatures", *keeping, source, f"oci:{layout}:image")
    return images.read_layout(layout, lambda blob: images.blob_path(layout, blob))


def pull(request: Any) -> Work:
    _set_up(request)
    name, _, pinned = request["reference"].partition("@")
    repository = re.sub(r":[^:/]*$", "", name)
    try:
        # skopeo refuses a tag beside a digest, which Docker ignores.
        digest, manifest = _inspect(f"{repository}@{pinned}" if pinned else name)
        # skopeo applies a policy on signatures only when it copies.
        key = ("image", repository, digest, request["files"].get("/etc/containers/policy.json", ""))
        if known := host.recall(*key):
            host.say("(cached)")
            return known
        return host.remember(_download(repository, digest, manifest), *key)
    except images.MALFORMED as error:
        raise BuildError("the image's manifest or configuration is malformed") from error
