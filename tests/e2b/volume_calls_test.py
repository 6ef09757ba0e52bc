"""Volumes, as the SDK sees them."""

import contextlib

import e2b
import pytest

from harness.api import bearer, unique
from harness.route_walk import e2b as call
from harness.route_walk import send
from harness.tenants import TOKENS, api_for, api_with
from harness.waiting import at_once
from sdk import needs_new_sdk

pytestmark = needs_new_sdk


@pytest.fixture(scope="module")
def volume():
    made = e2b.Volume.create(unique())
    yield made
    assert e2b.Volume.destroy(made.volume_id)
    assert not e2b.Volume.destroy(made.volume_id)


def test_a_volume_is_listed_and_found(volume):
    assert (volume.volume_id, volume.name) in [(v.volume_id, v.name) for v in e2b.Volume.list()]
    assert e2b.Volume.connect(volume.volume_id).name == volume.name
    with pytest.raises(e2b.NotFoundException):
        e2b.Volume.connect("absent")


def test_its_content_is_written_read_changed_and_removed(volume):
    written = volume.write_file("/a/b/file", "first", uid=7, gid=8, mode=0o600)
    assert (written.path, written.size, written.type) == ("/a/b/file", 5, "file")
    assert (written.uid, written.gid, written.mode) == (7, 8, 0o600)
    volume.write_file("a/b/file", b"\xff" * 300_000)
    assert volume.read_file("/a/b/file", format="bytes") == b"\xff" * 300_000
    with pytest.raises(e2b.VolumeException, match="exists"):
        volume.write_file("/a/b/file", "", force=False)
    assert volume.write_file("/a/empty", "").size == 0
    assert [each.path for each in volume.list("/a", depth=2)] == ["/a/b", "/a/b/file", "/a/empty"]

    assert volume.make_dir("/a/c", mode=0o700).mode == 0o700
    with pytest.raises(e2b.VolumeException, match="exists"):
        volume.make_dir("/a/c")
    with pytest.raises(e2b.NotFoundException):
        volume.make_dir("/a/d/e")
    assert volume.make_dir("/a/d/e", force=True).type == "directory"
    changed = volume.update_metadata("/a/c", uid=0)
    assert (changed.uid, changed.gid, changed.mode) == (0, 1000, 0o700)

    volume.remove("/a")
    assert not volume.exists("/a")
    for missing in (volume.remove, volume.read_file, volume.list, volume.update_metadata):
        with pytest.raises(e2b.NotFoundException):
            missing("/a")


def test_of_several_writes_without_force_one_succeeds(volume):
    def write(text):
        with contextlib.suppress(e2b.VolumeException):
            return volume.write_file("/once", text * 100_000, force=False) and text

    (winner,) = filter(None, at_once(write, "abcd"))
    assert volume.read_file("/once") == winner * 100_000


def test_a_sandbox_mounts_it_and_a_link_stays_inside(volume, create):
    volume.write_file("/in/note", "from outside")
    sandbox = create(volume_mounts={"/mnt/v": volume})
    assert sandbox.get_info().volume_mounts == [{"name": volume.name, "path": "/mnt/v"}]
    script = "cd /mnt/v/in; echo ', and back' >> note; ln -s /etc/passwd link"
    sandbox.commands.run(script)
    assert volume.read_file("/in/note") == "from outside, and back\n"
    assert volume.get_info("/in/link").target == "/etc/passwd"
    for path in ("/in/link", "/../etc/passwd"):
        with pytest.raises(e2b.NotFoundException):
            volume.read_file(path)


def test_its_token_opens_only_it_and_ends_with_the_api_key(server, volume):
    made = server.api.post(TOKENS, {"role": "member"}).expect(201)
    token = call(api_with(server, made["token"]), "GET", f"/volumes/{volume.volume_id}")["token"]

    def status_with(shown, volume_id=volume.volume_id):
        target = f"/volumecontent/{volume_id}/path?path=/"
        return send(server.api, "GET", target, headers=bearer(shown))[0]

    assert status_with(token) == 200
    assert status_with(token, volume.volume_id[:-12] + unique()[:12]) == 401
    assert status_with(server.api.token) == 401
    auditor = api_for(server, "default", "auditor")
    assert call(auditor, "GET", f"/volumes/{volume.volume_id}")["token"] == ""
    server.api.request("DELETE", f"{TOKENS}/{made['id']}").expect(200)
    assert status_with(token) == 401
