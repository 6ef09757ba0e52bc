"""Uses E2B's SDK on a sandbox that `E2B_API_URL` does not own. A test gives both its ids."""

import os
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

counting = "i=0; until [ -e /tmp/go ]; do echo $((i += 1)); sleep 0.02; done"
counter = sandbox.commands.run(counting, background=True, timeout=0)
for _ in range(2):
    request = urllib.request.Request(
        f"{os.environ['SPACE_API_URL']}/admin/api/v1/sandboxes/{sys.argv[2]}:move",
        b"{}",
        {
            "Authorization": f"Bearer {os.environ['SPACE_API_TOKEN']}",
            "Content-Type": "application/json",
        },
    )
    urllib.request.urlopen(request).close()
sandbox.files.write("/tmp/go", "")
numbers = counter.wait().stdout.split()
assert numbers == [str(number + 1) for number in range(len(numbers))]

sandbox.create_snapshot(name=f"tour-{sandbox.sandbox_id}")
copy = Sandbox.create(f"tour-{sandbox.sandbox_id}")
assert copy.files.exists("/tmp/large")
assert copy.kill()
assert Sandbox.delete_snapshot(f"tour-{sandbox.sandbox_id}")

sandbox.pause()
assert not sandbox.is_running()
assert sandbox.connect().files.exists("/tmp/large")
