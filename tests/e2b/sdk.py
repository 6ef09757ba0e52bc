"""Which of E2B's SDKs is under test, and how it finds a server."""

from importlib.metadata import version
from pathlib import Path

import e2b
import pytest

AGE = Path(e2b.__file__).parent.parent.name.removeprefix("python-")

needs_new_sdk = pytest.mark.skipif(AGE == "old", reason=f"e2b {version('e2b')} lacks this call")


def point_sdk_at(server, monkeypatch):
    """As `eval "$(airlock env)"` does."""
    for name, value in server.settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("no_proxy", "*")


def native_id(sandbox):
    digits = sandbox.sandbox_id
    return "sbx_" + "-".join([digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])


def output_of(sandbox, command, **options):
    return sandbox.commands.run(command, **options).stdout
