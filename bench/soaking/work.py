"""One round of mixed work, which checks its own results and leaves nothing behind."""

import os

from client import Client

OUTPUT_BYTES = 2**20
FILE_BLOCKS = 8


def require_output(client: Client, sandbox: str, script: str, expected: bytes) -> None:
    if (printed := client.run(sandbox, ("sh", "-c", script))) != expected:
        raise RuntimeError(f"`{script}` printed {printed[:100]!r}")


def work_once(client: Client, resident: str) -> None:
    """`resident` lives through all rounds, to show what grows with a sandbox's age."""
    for _ in range(5):
        require_output(client, resident, "echo out; echo err >&2", b"out\n")

    unpooled = client.create(resources={"memory_mib": 256}, env={"SECRET": "kept"})
    require_output(client, unpooled, "printf $SECRET", b"kept")
    require_output(client, unpooled, f"head -c {OUTPUT_BYTES} /dev/zero", bytes(OUTPUT_BYTES))
    client.tell(unpooled, client.start(unpooled, "cat"), "kill")
    client.delete(unpooled)

    sandbox, block = client.create_used(), os.urandom(2**16)
    client.upload(sandbox, block, FILE_BLOCKS)
    client.start(sandbox, "cat")  # It runs through all that follows, in the copies too.
    for away, back in (("pause", "resume"), ("suspend", "wake")):
        client.act(sandbox, away)
        client.act(sandbox, back)
        client.run(sandbox)

    snapshot = client.act(sandbox, "checkpoint")["controller_response"]["snapshot_id"]
    copies = [*client.fork(sandbox, 2), client.create(snapshot=snapshot)]
    client.run(sandbox, ("rm", "large"))
    client.act(sandbox, "rollback", {"snapshot_name": snapshot, "auto_restart": True})
    client.call("DELETE", f"/v1/sandboxes/{sandbox}/snapshots/{snapshot}")
    for each in (sandbox, *copies):
        client.download(each, block, FILE_BLOCKS)
        client.delete(each)
