"""Carries out one task for the host. See docs/internals/builds.md."""

import importlib
import os
import sys

from . import drive, host
from .programs import WORK, BuildError, remove

# Each is imported only for its task, since that takes long in an emulated guest.
MODULES = {
    "pack": "layers",
    "merge": "layers",
    "load": "images",
    "pull": "registry",
    "build": "dockerfile",
    "compose": "compose",
}


def main(task: str) -> None:
    os.environ.update(PATH="/usr/sbin:/usr/bin", HOME="/root", LC_ALL="C.UTF-8")
    if task == "drive":
        drive.serve()
        return
    request = host.connect()
    remove(WORK)
    WORK.mkdir(parents=True)
    try:
        result = getattr(importlib.import_module(f".{MODULES[task]}", __package__), task)(request)
    except BuildError as error:
        remove(WORK)
        host.tell("fail", text=str(error))
    else:
        remove(WORK)
        host.tell("end", **result)


main(sys.argv[1])
