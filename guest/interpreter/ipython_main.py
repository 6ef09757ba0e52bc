"""The process of a Python kernel: IPython's, with variables for each cell and richer results."""

import contextlib
import importlib
import json
import os
import random
import sys
from pathlib import Path
from typing import Any

from .rich_results import added_fields

OPTIONS = [
    "--HistoryManager.enabled=False",
    "--InteractiveShell.colors=NoColor",
    # The other modes parse the source of every frame, which takes seconds for a large library.
    "--InteractiveShell.xmode=Plain",
]


def identity() -> bytes:
    """Differs between all sandboxes that come from one snapshot."""
    return Path("/proc/sys/kernel/random/boot_id").read_bytes()


class CellSetting:
    """Prepares the process for each cell, and tidies up after it."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._identity = identity()
        self._hidden: dict[str, str | None] = {}

    def enter(self) -> None:
        self.leave()  # An interrupt may have cut the last one short.
        self._reseed_if_cloned()
        variables = self._kernel.get_parent("shell")["metadata"]
        os.environ.update(variables["lasting"])
        self._hidden = {name: os.environ.get(name) for name in variables["passing"]}
        os.environ.update(variables["passing"])

    def leave(self) -> None:
        for name, value in self._hidden.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._hidden = {}

    def _reseed_if_cloned(self) -> None:
        if (current := identity()) == self._identity:
            return
        self._identity = current
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()


def add_rich_results(formatter: Any) -> None:
    plain_format = formatter.format

    def rich_format(value: object, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        data, metadata = plain_format(value, *arguments, **options)
        # An odd value must not cost the user its ordinary forms.
        with contextlib.suppress(Exception):
            metadata["airlock"] = added_fields(value)
        return data, metadata

    formatter.format = rich_format


def allow_any_string(session: Any) -> None:
    """Jupyter drops a message that has half a surrogate pair, which JSON can escape."""
    plain_pack = session.pack

    def pack(message: object) -> bytes:
        try:
            return bytes(plain_pack(message))
        except UnicodeEncodeError:
            return json.dumps(message, default=str).encode()

    session.pack = pack


def main() -> None:
    # Nobody can attach a debugger, and importing one is much of the time to start.
    hidden: Any = None
    sys.modules["debugpy"] = hidden
    application = importlib.import_module("ipykernel.kernelapp").IPKernelApp.instance()
    application.initialize(sys.argv[1:] + OPTIONS)
    del sys.modules["debugpy"]

    # By default, output is dropped when its reader falls behind.
    publisher = application.iopub_thread
    no_drop = importlib.import_module("zmq").XPUB_NODROP
    publisher.schedule(lambda: publisher.socket.setsockopt(no_drop, 1))

    setting = CellSetting(application.kernel)
    application.shell.events.register("pre_execute", setting.enter)
    application.shell.events.register("post_execute", setting.leave)
    add_rich_results(application.shell.display_formatter)
    allow_any_string(application.session)
    application.start()


main()
