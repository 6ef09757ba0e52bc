"""Uses E2B's SDK on a sandbox that `E2B_API_URL` does not own. A test runs it with its id."""

import sys
import urllib.request

from e2b import Sandbox

sandbox = Sandbox.connect(sys.argv[1], timeout=600)
assert sandbox.commands.run("echo hello").stdout == "hello\n"

large = "x" * 300_000
sandbox.files.write("/tmp/large", large)
assert sandbox.files.read("/tmp/large") == large

reader = sandbox.commands.run("head -1", background=True, stdin=True)
sandbox.commands.send_stdin(reader.pid, "typed\n")
assert reader.wait().stdout == "typed\n"

with urllib.request.urlopen(sandbox.download_url("/tmp/large")) as download:
    assert download.read().decode() == large

sandbox.create_snapshot(name=f"tour-{sandbox.sandbox_id}")
copy = Sandbox.create(f"tour-{sandbox.sandbox_id}")
assert copy.files.exists("/tmp/large")
assert copy.kill()
assert Sandbox.delete_snapshot(f"tour-{sandbox.sandbox_id}")

sandbox.pause()
assert not sandbox.is_running()
assert sandbox.connect().files.exists("/tmp/large")
