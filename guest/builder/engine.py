"""Docker's daemon, for the BuildKit in it. Its storage stays on the disk, as the tenant's cache."""

import contextlib
import hashlib
import http.client
import io
import json
import os
import socket
import subprocess
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import drive, host, layers, runc
from .host import File, Work
from .programs import MEMORY, BuildError

SOCKET = "/run/docker.sock"
STAND_IN_REPOSITORY = "airlock.invalid/base"
SETTINGS = {
    "bridge": "none",
    "iptables": False,
    "ip-forward": False,
    "storage-driver": "overlay2",
    "log-level": "error",
    "builder": {"gc": {"enabled": True, "defaultKeepStorage": "10GB"}},
}


def tar_of(files: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as writer:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            writer.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def image_files(tag: str, config: Any, layer_digests: list[str]) -> dict[str, bytes]:
    """What `docker load` needs beside the layers, which are named by their digests."""
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in layer_digests]}
    document = {"os": "linux", "architecture": "amd64", "config": config, "rootfs": rootfs}
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": layer_digests}]
    return {
        "config.json": json.dumps(document).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }


def _call(method: str, path: str, body: bytes | None = None) -> bytes:
    with contextlib.closing(http.client.HTTPConnection("docker")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(SOCKET)
        connection.request(method, path, body)
        response = connection.getresponse()
        answer = response.read()
    if response.status >= http.HTTPStatus.MULTIPLE_CHOICES or answer.startswith(b'{"errorDetail"'):
        raise BuildError(f"Docker has refused: {answer[:500].decode(errors='replace')}")
    return answer


def _inspect(image: str) -> tuple[Any, list[tuple[str, Path]]]:
    """Returns the image's `config`, and each layer's digest and folder, lowest first."""
    found = json.loads(_call("GET", f"/images/{image}/json"))
    places = found["GraphDriver"]["Data"] or {}
    names = [*reversed(places.get("LowerDir", "").split(":")), places.get("UpperDir")]
    folders = [Path(name) for name in names if name]
    return found["Config"], list(zip(found["RootFS"].get("Layers", []), folders, strict=True))


class Engine:
    def __init__(self) -> None:
        self._lent: dict[Path, File] = {}

    def lend(self, image: Work) -> str:
        """Shows an image of the host's to Docker without copying it, and returns its name there.

        Docker gets a tiny stand-in for each layer, and the real one is mounted over that.
        """
        names = [layer["digest"] for layer in image["layers"]]
        # An overlay cannot have a layer twice. The upper copy hides the lower, which stays empty.
        names = [f".wh.{one}" if one in names[at + 1 :] else one for at, one in enumerate(names)]
        stand_ins = [tar_of({one: b""}) for one in names]
        digests = [hashlib.sha256(stand_in).hexdigest() for stand_in in stand_ins]
        identity = hashlib.sha256(json.dumps([digests, image["value"]]).encode()).hexdigest()
        name = f"{STAND_IN_REPOSITORY}:{identity[:32]}"
        files = image_files(name, image["value"], digests)
        _call(
            "POST",
            "/images/load?quiet=1",
            tar_of(files | dict(zip(digests, stand_ins, strict=True))),
        )
        for layer, one, (_, folder) in zip(image["layers"], names, _inspect(name)[1], strict=True):
            if one == layer["digest"]:
                drive.mount(layer, folder)
            self._lent[folder] = layer
        return name

    def allow_as_base(self, image: str, tag: str) -> str:
        _call("POST", f"/images/{image}/tag?repo={STAND_IN_REPOSITORY}&tag={tag}")
        return f"{STAND_IN_REPOSITORY}:{tag}"

    def folders_of(self, image: str) -> tuple[Any, list[Path]]:
        config, listed = _inspect(image)
        return config, [folder for _, folder in listed]

    def store(self, image: str) -> Work:
        """Hands the host those of the image's layers that it lacks."""
        config, listed = _inspect(image)
        stack: list[File] = []
        for digest, folder in listed:
            if folder in self._lent:
                stack.append(self._lent[folder])
                continue
            layer = host.recall("layer", digest) or host.remember(
                Work(layers=layers.store_folder(folder), value=None), "layer", digest
            )
            stack += layer["layers"]
        return Work(layers=stack, value=config)


def _await_daemon(daemon: "subprocess.Popen[bytes]", log: Path) -> None:
    while daemon.poll() is None:
        with contextlib.suppress(OSError):
            _call("GET", "/_ping")
            return
        time.sleep(0.1)
    raise BuildError(f"Docker cannot start: {log.read_text(errors='replace')[-500:]}")


@contextlib.contextmanager
def running(request: Any) -> Iterator[Engine]:
    MEMORY.mkdir(exist_ok=True)
    settings, log = MEMORY / "daemon.json", MEMORY / "daemon.log"
    settings.write_text(json.dumps(SETTINGS))
    environment = os.environ | request["trust"] | runc.install(request)
    environment |= {"BUILDKIT_STEP_LOG_MAX_SIZE": "-1", "BUILDKIT_STEP_LOG_MAX_SPEED": "-1"}
    with log.open("wb") as output:
        argv = ["dockerd", "--config-file", str(settings)]
        daemon = subprocess.Popen(argv, stdout=output, stderr=output, env=environment)
    try:
        _await_daemon(daemon, log)
        # No build uses another's copy of a context.
        _call("POST", '/build/prune?all=true&filters={"type":["source.local"]}')
        yield Engine()
        # The cache keeps their layers for as long as it has room.
        _call("POST", "/images/prune")
    finally:
        daemon.terminate()
        daemon.wait()
