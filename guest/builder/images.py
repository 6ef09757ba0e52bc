"""Reads OCI layouts, and the archives of `docker save`."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import host, layers
from .host import File, Work
from .programs import WORK, BuildError, extract

DOCUMENT_BYTES_MAX = 4 << 20
LAYERS_MAX = 256
INDEX_DEPTH_MAX = 4
PLATFORM = "linux/amd64"
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


def digest_of(file: Path) -> str:
    with file.open("rb") as content:
        return "sha256:" + hashlib.file_digest(content, "sha256").hexdigest()


def read_document(file: Path) -> Any:
    if file.stat().st_size > DOCUMENT_BYTES_MAX:
        raise BuildError("the image's manifest or configuration is too large")
    return json.loads(file.read_bytes())


def blob_path(layout: Path, digest: str) -> Path:
    if not re.fullmatch("sha256:[0-9a-f]{64}", digest):
        raise BuildError("the image has a digest that is not SHA-256")
    return layout / "blobs/sha256" / digest.removeprefix("sha256:")


def _checked_blob(layout: Path, digest: str) -> Path:
    file = blob_path(layout, digest)
    if not file.is_file():
        raise BuildError(f"the image lacks its blob {digest}; no URL is followed")
    if digest_of(file) != digest:
        raise BuildError(f"the blob {digest} does not match its digest")
    return file


def platform_of(document: Any) -> str:
    return f"{document.get('os', 'linux')}/{document.get('architecture', 'amd64')}"


def recall_layer(digests: list[str]) -> Work | None:
    """A layer takes the owners of folders from those below it, so they are part of its key."""
    return host.recall("layer", *digests)


def assemble(config: Any, digests: list[str], archive_of: Callable[[str], Path]) -> Work:
    if platform_of(config) != PLATFORM:
        raise BuildError(
            f"the image is for {platform_of(config)[:40]}, and a sandbox is {PLATFORM}"
        )
    if len(digests) > LAYERS_MAX:
        raise BuildError(f"an image may have at most {LAYERS_MAX} layers")
    stack: list[File] = []
    for count, digest in enumerate(digests, 1):
        layer = recall_layer(digests[:count])
        host.say(f"Layer {count} of {len(digests)}{' (cached)' if layer else ''}")
        if not layer:
            layer = layers.convert(archive_of(digest), stack)
            host.remember(layer, "layer", *digests[:count])
        stack = ([] if layer["value"] else stack) + layer["layers"]
    return Work(layers=stack, value=config.get("config") or {})


def _images_in(layout: Path, index: Any, depth: int = 0) -> dict[str, tuple[Any, Any]]:
    """The manifest and the configuration of each image, without attestations and signatures."""
    found: dict[str, tuple[Any, Any]] = {}
    for listed in index["manifests"] if depth < INDEX_DEPTH_MAX else []:
        # `docker save` lists every platform, but has only those that were pulled.
        if not blob_path(layout, listed["digest"]).exists():
            continue
        document = read_document(_checked_blob(layout, listed["digest"]))
        if "manifests" in document:
            found |= _images_in(layout, document, depth + 1)
        elif all(re.search(r"\btar\b", one["mediaType"]) for one in document["layers"]):
            config = read_document(_checked_blob(layout, document["config"]["digest"]))
            found[document["config"]["digest"]] = document, config
    return found


def read_layout(layout: Path, archive_of: Callable[[str], Path]) -> Work:
    found = list(_images_in(layout, read_document(layout / "index.json")).values())
    if len(found) > 1:
        found = [image for image in found if platform_of(image[1]) == PLATFORM]
    if len(found) != 1:
        raise BuildError(f"the layout must hold one image for {PLATFORM}, and holds {len(found)}")
    manifest, config = found[0]
    return assemble(config, [layer["digest"] for layer in manifest["layers"]], archive_of)


def _read_saved(folder: Path) -> Work:
    listed = read_document(folder / "manifest.json")
    if len(listed) != 1:
        raise BuildError(f"the archive must hold one image, and holds {len(listed)}")
    files = [folder / name for name in listed[0]["Layers"]]
    digests = [digest_of(file) for file in files]
    by_digest = dict(zip(digests, files, strict=True))
    return assemble(read_document(folder / listed[0]["Config"]), digests, by_digest.__getitem__)


def load(request: Any) -> Work:
    folder = extract(host.fetch(request["archive"], WORK / "archive"), WORK / "image")
    (WORK / "archive").unlink()
    try:
        if (folder / "oci-layout").exists():
            return read_layout(folder, lambda digest: _checked_blob(folder, digest))
        if (folder / "manifest.json").exists():
            return _read_saved(folder)
    except (*MALFORMED, FileNotFoundError) as error:
        raise BuildError("the image's manifest or configuration is malformed") from error
    raise BuildError("the archive is neither from `docker save` nor an OCI layout")
