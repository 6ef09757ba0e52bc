"""What snapshots and deleted files take of the host's disk."""

import pytest

from harness.guest import MIB
from harness.holder import Holder
from harness.host_disk import HostDisk
from harness.pages import PAGE, allocated_bytes, pages_in
from harness.store_reader import stored_pages
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

SLACK = 8 * MIB


def pack_bytes(server):
    folders = (server.data_dir / name for name in ("sandboxes", "snapshots", "images"))
    return allocated_bytes(pack for folder in folders for pack in folder.glob("*/*.pack"))


def write_noise(sandbox, path, mib):
    sandbox.output_of(f"dd if=/dev/urandom of={path} bs=1M count={mib} conv=notrunc,fsync")


def write_in_pieces(holder, name, mib):
    """A large buffer would stay in the guest's freed memory for some seconds, and be stored too."""
    offsets = range(0, mib * MIB, 2 * MIB)
    holder.change(*(("write", "disk", name, at, 2 * MIB, f"{name} {at}") for at in offsets))


def test_a_snapshot_knows_its_own_and_its_shared_bytes(workspace):
    server = workspace.serve()
    holder = Holder.start(server.api.create())
    sizes = []
    for mib in (32, 0, 16):
        write_noise(holder.sandbox, f"file-{mib}", mib)
        before = pack_bytes(server)
        read = holder.checkpoint().read()
        assert read["own_bytes"] == pytest.approx(pack_bytes(server) - before, abs=MIB, rel=0.03)
        assert read["size_bytes"] == read["own_bytes"] + read["shared_bytes"]
        sizes.append(read)
    first, unchanged, grown = sizes
    assert first["own_bytes"] >= 32 * MIB
    assert unchanged["own_bytes"] <= SLACK
    assert unchanged["shared_bytes"] >= first["size_bytes"] - SLACK
    assert 16 * MIB <= grown["own_bytes"] <= 1.5 * 16 * MIB + SLACK


@pytest.mark.lab
def test_deleted_files_give_the_disk_back(workspace):
    server = workspace.serve(boot_timeout=10)
    holder = Holder.start(server.api.create())
    live_disk = [server.vm_folder(holder.sandbox) / "disk.ext4"]
    holder.write("kept", MIB, 1)
    write_in_pieces(holder, "unasked", 96)
    holder.sandbox.output_of("sync")
    full = allocated_bytes(live_disk)
    holder.delete("unasked", ["disk"])
    wait_until(lambda: allocated_bytes(live_disk) < full - 88 * MIB, "the disk has shrunk")
    holder.check()


@pytest.mark.lab
def test_deleted_files_stay_out_of_snapshots(server, new_sandbox):
    holder = Holder.start(new_sandbox())
    holder.write("kept", MIB, 1)
    write_in_pieces(holder, "late", 48)
    holder.sandbox.output_of("sync")
    deleted = set(pages_in(holder.contents["disk", "late"]).values())
    holder.delete("late", ["disk"])
    snapshot = holder.checkpoint()
    folder = server.data_dir / "snapshots" / snapshot.id
    assert len(deleted.intersection(stored_pages(folder, "disk").values())) == 0
    assert len(deleted.intersection(stored_pages(folder, "memory").values())) < len(deleted) / 10
    assert snapshot.read()["own_bytes"] < 48 * MIB
    snapshot.check()


@pytest.mark.lab
@pytest.mark.parametrize("was_in_a_snapshot", [False, True])
def test_a_deleted_file_of_one_block_stays_out_of_snapshots(server, new_sandbox, was_in_a_snapshot):
    holder = Holder.start(new_sandbox())
    holder.checkpoint()
    holder.change(("write", "disk", "small", 0, PAGE, "small"))
    holder.sandbox.output_of("sync")
    [page] = pages_in(holder.contents["disk", "small"]).values()

    def is_in_a_new_snapshot():
        folder = server.data_dir / "snapshots" / holder.checkpoint().id
        return page in stored_pages(folder, "disk").values()

    if was_in_a_snapshot:
        assert is_in_a_new_snapshot()
    holder.delete("small", ["disk"])
    assert not is_in_a_new_snapshot()


@pytest.mark.parametrize("hider", ["fallocate -l 200M hider", "head -c 30M /dev/zero > hider"])
def test_blocks_that_take_no_room_on_the_host_hide_no_deleted_file(server, new_sandbox, hider):
    parent = new_sandbox()
    parent.output_of(hider)
    [child] = parent.fork()
    write_noise(child, "deleted", 20)
    child.output_of("rm deleted")
    child.do("pause")
    assert allocated_bytes([server.vm_folder(child) / "disk.ext4"]) < 10 * MIB


def test_deleting_snapshots_frees_their_pages_also_from_packs_that_others_need(workspace):
    server = workspace.serve()
    holder = Holder.start(server.api.create())
    holder.write("kept", 16 * MIB, 1, ["tmpfs"])
    snapshots = []
    for _ in range(3):
        write_noise(holder.sandbox, "/dev/shm/rewritten", 32)
        snapshots.append(holder.checkpoint())
    first, middle, last = snapshots

    # The first one's pack also has the file that is kept.
    for snapshot in (middle, first):
        wanted = pack_bytes(server) - 28 * MIB
        snapshot.delete()
        wait_until(lambda wanted=wanted: pack_bytes(server) < wanted, "its pages are freed")
    last.check()
    holder.sandbox.do("suspend")
    holder.sandbox.do("wake")
    holder.check()


def test_children_share_their_parents_blocks_on_btrfs(workspace):
    """main_job_test.py shows the same on XFS."""
    disk = HostDisk(workspace, "btrfs", 4096)
    parent = disk.serve().api.create()
    write_noise(parent, "file", 64)
    digest = parent.output_of("md5sum < file")
    parent.checkpoint()
    before = disk.used_bytes()
    children = parent.fork(count=3)
    assert disk.used_bytes() - before < 32 * MIB
    write_noise(children[0], "file", 1)
    for each in (parent, children[1]):
        assert each.output_of("dd if=file iflag=direct bs=4M status=none | md5sum") == digest
