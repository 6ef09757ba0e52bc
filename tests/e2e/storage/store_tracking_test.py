"""A guest names the blocks that it writes, but a rollback does not take its word for them."""

import os

import pytest

from harness.guest import MIB
from harness.holder import Holder
from harness.holder_program import data_of
from harness.pages import PAGE, assert_same_pages, pages_in, pages_of_file
from harness.store_reader import stored_pages

# Far from all that a small filesystem uses.
UNUSED = 15 * 2**30 + 64 * MIB

# With its reader's position out of reach, the agent's BPF ring takes nothing. With the disk's
# statistics off, the agent cannot see that its count falls short.
WRITE_UNSEEN = f"""
import ctypes, mmap, os, random, struct
from pathlib import Path

def bpf(command, number):
    attributes = ctypes.create_string_buffer(struct.pack("I", number), 128)
    result = ctypes.CDLL(None).syscall(321, command, attributes, 128)
    assert result >= 0
    return result, struct.unpack_from("II", attributes)[1]

MAP_GET_NEXT_ID, MAP_GET_FD_BY_ID = 12, 14
os.sync()
ring, _ = bpf(MAP_GET_FD_BY_ID, bpf(MAP_GET_NEXT_ID, 0)[1])
position = mmap.mmap(ring, {PAGE})
statistics = Path("/sys/block/vda/queue/iostats")
statistics.write_text("0")
before, position[:8] = position[:8], struct.pack("Q", 2**62)

with open("/home/user/held/data", "r+b") as file:
    file.write(random.Random("unseen").randbytes({MIB}))
Path("/home/user/held/extra").write_bytes(random.Random("extra").randbytes({MIB}))
os.sync()

position[:8] = before
statistics.write_text("1")
"""


def write_from_host(disk, offset):
    with disk.open("r+b") as file:
        os.pwrite(file.fileno(), data_of(offset, PAGE), offset)


@pytest.mark.lab
@pytest.mark.parametrize("then", ["nothing", "checkpoint", "suspend"])
def test_a_rollback_leaves_nothing_of_writes_that_were_not_reported(server, new_sandbox, then):
    holder = Holder.start(new_sandbox())
    sandbox, disk = holder.sandbox, server.vm_folder(holder.sandbox) / "disk.ext4"
    holder.write("data", MIB, 1)
    sandbox.do("pause")
    snapshots = [holder.checkpoint()]
    copy = pages_of_file(disk)
    sandbox.do("resume")

    sandbox.output_of(["python3", "-c", WRITE_UNSEEN], user="root")
    write_from_host(disk, UNUSED)
    unseen = set(pages_in(data_of("unseen", MIB)).values())
    assert unseen <= set(pages_of_file(disk).values())
    if then == "checkpoint":
        snapshots.append(holder.checkpoint())
        stored = stored_pages(server.data_dir / "snapshots" / snapshots[-1].id, "disk")
        assert not unseen <= set(stored.values()), "the guest has not silenced its tracking"
    elif then == "suspend":
        sandbox.do("suspend")

    holder.roll_back(snapshots[0], auto_restart=False)
    assert_same_pages(pages_of_file(disk), copy, "the disk")
    # A second return has nothing to do, by all that the host has been told.
    write_from_host(disk, UNUSED + MIB)
    write_from_host(disk, max(copy) * PAGE)
    holder.roll_back(snapshots[0], auto_restart=False)
    assert_same_pages(pages_of_file(disk), copy, "the disk")
    sandbox.do("wake")
    holder.check()
    for snapshot in snapshots:
        snapshot.delete()
