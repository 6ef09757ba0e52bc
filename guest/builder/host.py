"""The dialogue with the host: a line of JSON each way, which a file's bytes may follow."""

import json
import os
import socket
from pathlib import Path
from typing import Any, TypedDict

from .programs import BuildError

BLOCK_BYTES = 256 * 1024


class File(TypedDict):
    """A layer or an upload that the host lends to this task."""

    slot: int
    bytes: int
    digest: str


class Work(TypedDict):
    """The result of a task, or an entry of the cache. An image's value is its `config`."""

    layers: list[File]
    value: Any


_link = socket.socket(fileno=os.dup(0))
_input = _link.makefile("rb")


def connect() -> Any:
    """Returns the request, and keeps other programs off the link."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return json.loads(_input.readline())


def tell(what: str, **fields: Any) -> None:
    _link.sendall(json.dumps({"what": what, **fields}).encode() + b"\n")


def ask(what: str, **fields: Any) -> Any:
    tell(what, **fields)
    return json.loads(_input.readline())


def say(line: str) -> None:
    tell("say", text=line.encode(errors="replace").decode())


def recall(*key: str) -> Work | None:
    work: Work | None = ask("recall", key=key)
    return work


def remember(work: Work, *key: str) -> Work:
    tell("remember", key=key, **work)
    return work


def find_base(name: str, *, may_be_template: bool) -> Work:
    answer = ask("base", name=name, may_be_template=may_be_template)
    if "error" in answer:
        raise BuildError(answer["error"])
    return Work(layers=answer["layers"], value=answer["value"])


def fetch(file: File, target: Path) -> Path:
    tell("fetch", slot=file["slot"])
    with target.open("wb") as copy:
        for start in range(0, file["bytes"], BLOCK_BYTES):
            copy.write(_input.read(min(BLOCK_BYTES, file["bytes"] - start)))
    return target


def store(layer: Path) -> File:
    tell("store", bytes=layer.stat().st_size)
    with layer.open("rb") as content:
        _link.sendfile(content)
    stored: File = json.loads(_input.readline())
    return stored
