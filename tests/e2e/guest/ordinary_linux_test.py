"""What programs expect of any Linux machine."""

import pytest

from harness.files import Files

pytestmark = pytest.mark.lab

OPEN_DEVICES = """
import fcntl, os, socket, struct
os.open("/dev/fuse", os.O_RDWR)
tun = os.open("/dev/net/tun", os.O_RDWR)
socket.create_server(("", 80))
if os.getuid() == 0:
    fcntl.ioctl(tun, 0x400454CA, struct.pack("16sH", b"tun7", 1))
    print(socket.if_nametoindex("tun7") > 0)
"""
WATCH_MANY = """
import ctypes, os
libc = ctypes.CDLL(None)
watcher = libc.inotify_init()
names = [str(number) for number in range(12000)]
for name in names:
    os.mknod(name)
print(sum(libc.inotify_add_watch(watcher, name.encode(), 2) > 0 for name in names))
"""


def test_fuse_tun_and_low_ports_are_open_to_a_user(new_sandbox):
    sandbox = new_sandbox()
    assert sandbox.output_of(["python3", "-c", OPEN_DEVICES]) == ""
    assert sandbox.output_of(["python3", "-c", OPEN_DEVICES], user="root") == "True"


def test_a_file_mounts_through_a_loop_device(new_sandbox):
    script = "cd /tmp; cp /dev/$(findmnt -no SOURCE /lib/modules/* | cut -d/ -f3) image"
    script += "; mount -o loop,ro image /mnt; findmnt -no SOURCE /mnt; ls /mnt/bin/busybox"
    assert new_sandbox().output_of(script, user="root").split() == [
        "/dev/loop0",
        "/mnt/bin/busybox",
    ]


def test_a_large_folder_is_watched_and_listed(api, new_sandbox):
    sandbox = new_sandbox()
    folder = Files(sandbox).new_folder()
    assert sandbox.output_of(["python3", "-c", WATCH_MANY], cwd=folder) == "12000"
    listed = api.post(f"{sandbox.path}/files:list", {"path": folder}).expect(200)
    assert len(listed["entries"]) == 12000


@pytest.mark.slow
def test_a_listing_has_up_to_100_000_entries(new_sandbox):
    sandbox = new_sandbox()
    files = Files(sandbox)
    folder = files.new_folder()
    # Links are the quickest to make, and a file can have 65,000.
    script = "import os\nfor n in range(2, 100_000): os.link(str(n % 2), str(n))"
    sandbox.output_of(["sh", "-c", 'touch 0 1; python3 -c "$0"', script], cwd=folder)
    assert files.post("list", path=folder).body.count(b'"file_type"') == 100_000
    sandbox.output_of("touch more", cwd=folder)
    assert files.post("list", path=folder).refusal == (400, "invalid_request")
