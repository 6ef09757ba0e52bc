"""A save or a restore that cannot be done says so, and leaves the newer state whole."""

import contextlib
import json

import pytest

from harness.api import failure_of, succeeded
from harness.guest import MIB
from harness.holder import Holder, Snapshot
from harness.host_disk import HostDisk
from harness.pages import PAGE, allocated_bytes
from harness.store_walk import held_at_opening
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

# The server turns work away below 32 MiB. With more, it starts the work and runs out on the way.
FREE_MIB = [8, 36, 52, 84, 148, 276, 532, 1044]


@pytest.fixture(scope="module")
def own_server(module_workspace):
    return module_workspace.serve()


@pytest.fixture
def holder(own_server):
    holder = Holder.start(own_server.api.create())
    yield holder
    holder.sandbox.delete()


@contextlib.contextmanager
def no_way_into(folder):
    aside = folder.with_name("aside")
    folder.rename(aside)
    folder.touch()
    try:
        yield
    finally:
        folder.unlink()
        aside.rename(folder)


@pytest.mark.lab
@pytest.mark.parametrize("state", ["running", "paused"])
def test_the_changes_of_a_failed_checkpoint_are_in_the_next(own_server, holder, state):
    holder.write("early", MIB, 1)
    holder.checkpoint()
    holder.write("early", MIB, 2)
    if state == "paused":
        holder.sandbox.do("pause")
    with no_way_into(own_server.data_dir / "snapshots"):
        assert holder.sandbox.attempt("checkpoint")["state"] == "failed"
    assert holder.sandbox.state == state

    holder.sandbox.do("wake")
    holder.write("late", MIB, 3)
    holder.checkpoint().check()


def view_if_settled(sandbox):
    view = sandbox.api.get(sandbox.path).expect(200)
    return view["state"] not in ("pausing", "resuming") and view


def attempt_with_ever_more_room(disk, holder, verb, **fields):
    """Returns the result of the first attempt that succeeds. Some must fail before it."""
    sandbox, state = holder.sandbox, holder.sandbox.state
    for free_mib in FREE_MIB:
        disk.sync()
        disk.fill(leaving_mib=free_mib)
        operation = sandbox.attempt(verb, **fields)
        disk.free()
        print(f"{verb} with {free_mib} MiB free: {operation['terminal_error']}")
        if operation["state"] == "succeeded":
            break
        assert failure_of(operation)[0] == "capacity_unavailable"
        seen = wait_until(lambda: view_if_settled(sandbox), "no pause or resume is under way")
        if seen["state"] != state:  # Only the full disk may have had it paused for a moment.
            assert seen["state_reason"]["code"] == "disk_pressure", seen
            sandbox.await_state(state)
        wait_until(lambda: sandbox.post_command(["true"]).status == 201, "commands are accepted")
        holder.check()
    assert free_mib > FREE_MIB[1], "no attempt ran out of room"
    return succeeded(operation)


@pytest.mark.lab
def test_a_full_host_disk(workspace):
    disk = HostDisk(workspace, "ext4", 2048)
    server = disk.serve()
    holder = Holder.start(server.api.create())
    sandbox = holder.sandbox
    holder.write("large", 48 * MIB, 1, ["disk"])
    holder.write("small", MIB, 2)
    sandbox.output_of("sync")
    result = attempt_with_ever_more_room(disk, holder, "checkpoint")
    snapshot = Snapshot(sandbox, result["controller_response"]["snapshot_id"], holder.contents)

    holder.write("other", 48 * MIB, 3, ["tmpfs"])
    attempt_with_ever_more_room(disk, holder, "suspend")
    sandbox.do("wake")
    holder.check()

    # The rollback then needs room for the file again.
    holder.delete("large", ["disk"])
    holder.write("small", MIB, 4)
    live_disk = [disk.reach(server.vm_folder(sandbox)) / "disk.ext4"]
    sandbox.output_of("sync")
    sandbox.do("pause")
    sandbox.do("resume")
    assert allocated_bytes(live_disk) < 24 * MIB
    fields = {"snapshot_name": snapshot.id, "auto_restart": True}
    attempt_with_ever_more_room(disk, holder, "rollback", **fields)
    holder.contents = snapshot.contents
    sandbox.do("wake")  # The room may have sufficed for the rollback, but not for its wake.
    holder.check()


@contextlib.contextmanager
def harmed(folder, page, harm):
    """Harms each pack of `folder` that has `page`, and takes away the caches that could hide it."""
    for cache in ("memory", "memory.refs"):
        (folder / cache).unlink(missing_ok=True)
    found = {pack: pack.read_bytes().find(page) for pack in folder.glob("*.pack")}
    places = {pack: offset for pack, offset in found.items() if offset >= 0}
    assert places

    def toggle():
        for pack, offset in places.items():
            aside = folder.parents[1] / pack.name
            if harm == "missing":
                aside.rename(pack) if aside.exists() else pack.rename(aside)
                continue
            with pack.open("r+b") as file:
                file.seek(offset)
                byte = file.read(1)[0]
                file.seek(offset)
                file.write(bytes([byte ^ 1]))

    toggle()
    yield
    toggle()


def assert_refused(operation):
    assert failure_of(operation)[0] == "failed_precondition"
    assert "damaged" in failure_of(operation)[1]


@pytest.mark.parametrize("harm", ["damaged", "missing"])
def test_a_wake_from_a_harmed_pack_is_refused(own_server, holder, harm):
    sandbox = holder.sandbox
    holder.write("data", MIB, f"wake {harm}")
    sandbox.do("suspend")
    with harmed(own_server.vm_folder(sandbox), holder.contents["tmpfs", "data"][:PAGE], harm):
        assert_refused(sandbox.attempt("wake"))
        assert sandbox.state == "suspended"
        assert own_server.vm_pids(sandbox) == []
    sandbox.do("wake")
    holder.check()


@pytest.mark.parametrize("harm", ["damaged", "missing"])
@pytest.mark.parametrize("place", ["disk", "tmpfs"])
def test_a_snapshot_with_a_harmed_pack_is_refused(own_server, holder, place, harm):
    sandbox = holder.sandbox
    holder.write("data", MIB, f"{place} {harm}")
    snapshot = holder.checkpoint()
    holder.write("data", MIB, "newer")
    folder = own_server.data_dir / "snapshots" / snapshot.id
    with harmed(folder, snapshot.contents[place, "data"][:PAGE], harm):
        assert_refused(sandbox.attempt("rollback", snapshot_name=snapshot.id, auto_restart=True))
        assert sandbox.state == "running"
        holder.check()
        assert_refused(own_server.api.begin_create(snapshot=snapshot.id).await_create())
    holder.roll_back(snapshot)
    holder.check()


def test_a_rollback_is_still_refused_after_a_crash_in_its_preparation(own_server, holder):
    sandbox = holder.sandbox
    holder.write("data", MIB, "before the crash")
    snapshot = holder.checkpoint()
    holder.write("data", MIB, "newer")
    folder = own_server.data_dir / "snapshots" / snapshot.id
    with harmed(folder, snapshot.contents["disk", "data"][:PAGE], "damaged"):
        with held_at_opening(folder / "image.json") as is_held:
            rollback = sandbox.begin("rollback", snapshot_name=snapshot.id, auto_restart=True)
            wait_until(is_held, "the server is preparing the rollback")
            own_server.stop()
        own_server.start()
        assert_refused(own_server.api.await_operation(rollback))
    assert sandbox.state == "running"
    holder.check()


def test_a_sound_guest_can_be_captured_though_its_last_image_is_damaged(own_server, holder):
    holder.write("data", MIB, "outlives its image", ["disk"])
    holder.checkpoint()
    holder.reboot()  # The next capture then has to compare the whole disk.
    folder = own_server.vm_folder(holder.sandbox)
    _, leaf_id = json.loads((folder / "parent.json").read_text())["disk"]["leaves"][0]
    pack, slot = divmod(leaf_id, 2**16)
    with (folder / f"{pack:012x}.pack").open("r+b") as file:
        file.seek(slot * PAGE)
        file.write(b"damaged")
    assert_refused(holder.sandbox.attempt("checkpoint"))
    holder.checkpoint().check()
