"""A memory image that cannot be trusted is never run, and the disk can still be booted."""

import json

from harness.api import Sandbox, failure_of


def replace(file, content):
    # The file may be a hard link that other sandboxes share.
    file.unlink()
    file.write_bytes(content)


def blame_another_cpu(folder):
    machine = json.loads((folder / "machine.json").read_text())
    machine["platform"]["cpu"] = "another"
    machine.pop("checksum", None)
    replace(folder / "machine.json", json.dumps(machine).encode())


def assert_refused_and_bootable(server, sandbox, reason):
    assert failure_of(sandbox.attempt("wake")) == ("failed_precondition", reason)
    assert sandbox.state == "suspended"
    assert server.vm_pids(sandbox) == []
    sandbox.do("stop")
    sandbox.do("start")
    assert sandbox.output_of("cat file") == "kept"


def test_a_cut_or_altered_image_is_refused(server, new_sandbox):
    sandbox = new_sandbox()
    sandbox.output_of("echo kept > file")
    sandbox.do("suspend")
    file = server.vm_folder(sandbox) / "state"
    image = bytearray(file.read_bytes())
    replace(file, image[:-1])
    assert failure_of(sandbox.attempt("wake")) == ("failed_precondition", "memory_image_damaged")
    image[len(image) // 2] ^= 1
    replace(file, image)
    assert_refused_and_bootable(server, sandbox, "memory_image_damaged")


def test_an_image_from_another_cpu_is_refused(server, new_sandbox):
    sandbox = new_sandbox()
    sandbox.output_of("echo kept > file")
    sandbox.do("suspend")
    blame_another_cpu(server.vm_folder(sandbox))
    assert_refused_and_bootable(server, sandbox, "memory_image_incompatible")


def test_a_snapshot_whose_memory_cannot_be_used_boots_from_its_disk(workspace, server, new_sandbox):
    api, sandbox = server.api, new_sandbox()
    sandbox.output_of("echo kept | tee file > /dev/shm/file")
    snapshot = sandbox.checkpoint()
    host_name = sandbox.output_of("hostname")
    sandbox.delete()
    blame_another_cpu(server.data_dir / "snapshots" / snapshot)

    refused = workspace.run("create", "--snapshot", snapshot, env=api.settings)
    assert (refused.returncode != 0, b"with --disk-only" in refused.stderr) == (True, True)
    made = workspace.run("create", "--snapshot", snapshot, "--disk-only", env=api.settings)
    copy = Sandbox(api, {"sandbox_id": made.stdout.decode().strip()})
    assert copy.output_of("cat file; ls /dev/shm") == "kept"
    assert copy.output_of("hostname") != host_name
    copy.do("suspend")
    copy.do("wake")
    copy.delete()
