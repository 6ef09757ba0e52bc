"""Runs in a guest, and keeps named data on its disk, in a tmpfs and in its own memory.

It takes a request at a time from a FIFO, so a copy of the guest can be asked just as the original.
"""

import hashlib
import json
import mmap
import os
import random
from pathlib import Path

REQUESTS, ANSWERS = "/dev/shm/requests", "/dev/shm/answers"
FOLDERS = {"disk": Path.home() / "held", "tmpfs": Path("/dev/shm/held")}
in_process = {}


def data_of(seed, length):
    return bytes(length) if seed is None else random.Random(seed).randbytes(length)


def digest_of(data):
    return hashlib.md5(data).hexdigest()


def overwrite(buffer, offset, data):
    buffer.extend(bytes(max(offset - len(buffer), 0)))
    buffer[offset : offset + len(data)] = data


def write(place, name, offset, length, seed):
    data = data_of(seed, length)
    if place == "process":
        overwrite(in_process.setdefault(name, bytearray()), offset, data)
        return
    with os.fdopen(os.open(FOLDERS[place] / name, os.O_WRONLY | os.O_CREAT), "wb") as file:
        file.seek(offset)
        file.write(data)


def delete(place, name):
    if place == "process":
        del in_process[name]
    else:
        (FOLDERS[place] / name).unlink()


def digest_past_cache(path):
    digest = hashlib.md5()
    with (
        os.fdopen(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file,
        mmap.mmap(-1, 2**20) as aligned,
    ):
        while count := file.readinto(aligned):
            digest.update(aligned[:count])
            if count < len(aligned):
                break
    return digest.hexdigest()


def digests():
    return {
        "process": {name: digest_of(data) for name, data in in_process.items()},
        "tmpfs": {path.name: digest_of(path.read_bytes()) for path in FOLDERS["tmpfs"].iterdir()},
        "cache": {path.name: digest_of(path.read_bytes()) for path in FOLDERS["disk"].iterdir()},
        "disk": {path.name: digest_past_cache(path) for path in FOLDERS["disk"].iterdir()},
    }


def serve():
    for folder in FOLDERS.values():
        folder.mkdir(exist_ok=True)
    for fifo in (REQUESTS, ANSWERS):
        os.mkfifo(fifo)
    print("ready", flush=True)
    verbs = {verb.__name__: verb for verb in (write, delete, digests)}
    while True:
        calls = json.loads(Path(REQUESTS).read_text())
        try:
            answer = {"results": [verbs[verb](*arguments) for verb, *arguments in calls]}
        except OSError as error:
            answer = {"error": repr(error)}
        Path(ANSWERS).write_text(json.dumps(answer))


if __name__ == "__main__":
    serve()
