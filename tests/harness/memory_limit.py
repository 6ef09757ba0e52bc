"""A cgroup of a test's own, whose limit on memory binds all of its servers' VMs."""

import contextlib
import os
import re
import shlex
from pathlib import Path

import pytest

from harness.api import unique
from harness.guest import MIB
from harness.vms import CGROUPS, remove_cgroups


class MemoryLimit:
    """Leave it after the workspace, since only an empty cgroup can be removed."""

    def __init__(self, mib):
        self._is_v2 = (CGROUPS / "cgroup.controllers").exists()
        name = f"limited-{unique()[:8]}"
        if self._is_v2:
            self._group = CGROUPS / name
        else:
            own = re.search(r":memory:/(.*)", Path("/proc/self/cgroup").read_text())
            self._group = CGROUPS / "memory" / (own[1] if own else "") / name
        limit = self._group / ("memory.max" if self._is_v2 else "memory.limit_in_bytes")
        if not os.access(self._group.parent, os.W_OK):
            pytest.skip("this user cannot make a cgroup")
        self._group.mkdir()
        if not limit.exists():
            self._group.rmdir()
            pytest.skip("a new cgroup gets no memory controller here")
        limit.write_text(str(mib * MIB))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for folder, _folders, _files in os.walk(self._group, topdown=False):
            remove_cgroups([Path(folder)])

    def serve(self, workspace, **flags):
        if self._is_v2:
            return workspace.serve(cgroup_parent=f"{self._group.name}/vms", **flags)
        # In v1 the VMs' cgroups lie below the server's own.
        procs, binary = (shlex.quote(str(path)) for path in (self._procs, workspace.binary))
        workspace.binary = workspace.root / "airlock-in-cgroup"
        workspace.binary.write_text(f'#!/bin/sh\necho $$ > {procs} && exec {binary} "$@"\n')
        workspace.binary.chmod(0o755)
        return workspace.serve(**flags)

    @property
    def _procs(self):
        return self._group / "cgroup.procs"

    def kills(self):
        """How many processes the kernel has killed for memory, in the cgroups that still exist."""
        total = 0
        for file in self._group.rglob("memory.events" if self._is_v2 else "memory.oom_control"):
            with contextlib.suppress(FileNotFoundError):
                total += int(re.search(r"^oom_kill (\d+)", file.read_text(), re.MULTILINE)[1])
        return total
