"""Backing up to a folder that holds a backup. Files stand in for a snapshot, so no VM runs."""

import os
import re
import shutil
import signal
import time

import pytest

from harness.backups import entries_of
from harness.guest import MIB, summary
from harness.settings import OLD_BINARY
from harness.waiting import DEADLINE_SECONDS

BLOCK = 256 * 1024
STAND_INS = "snapshots/stand-in"


class Scene:
    """A stopped server's data directory, and the folder that it is backed up to."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.data = workspace.root / "data"
        self.backup = workspace.root / "backup"
        self.write("layer-0.img", os.urandom(4 * MIB))
        self.write("disk.ext4", os.urandom(8 * MIB), at=16 * MIB)

    def write(self, name, content, at=0):
        """Dates the file back, since a backup does not trust the date of one that is fresh."""
        path = self.data / STAND_INS / name
        path.parent.mkdir(exist_ok=True)
        path.touch()
        with path.open("r+b") as file:
            file.seek(at)
            file.write(content)
        os.utime(path, ns=(0, time.time_ns() - 10**10))

    def attempt(self, *flags, data="data", **options):
        return self.workspace.run("backup", "--data-dir", data, "backup", *flags, **options)

    def back_up(self, *flags):
        """Returns the MiB that it has read and copied, and its complaints."""
        done = self.attempt(*flags)
        assert done.returncode == 0, done.stderr
        figures = re.search(rb"Read (\S+) MiB, and copied (\S+) MiB", done.stdout)
        return float(figures[1]), float(figures[2]), done.stderr.decode()

    def held_backup(self):
        """One that has written a new block, and stands still."""
        before = set(self.blocks())
        process = self.workspace.spawn("backup", "--data-dir", "data", "backup")
        while not set(self.blocks()) - before:
            assert process.poll() is None, process.stderr.read()
        process.send_signal(signal.SIGSTOP)
        assert (self.backup / "manifest.new").exists()
        return process

    def blocks(self):
        return list(self.backup.glob("blocks/*/*"))

    def named_blocks(self):
        return {path: entry["blocks"] for path, entry in entries_of(self.backup).items()}

    def require_no_unused_block(self):
        assert set(self.blocks()) == set().union(*self.named_blocks().values())

    def stored_mib(self):
        return sum(path.stat().st_blocks for path in self.backup.rglob("*")) * 512 / MIB

    def content(self, data="data"):
        folder = self.workspace.root / data / STAND_INS
        return {path.name: summary(path.read_bytes()) for path in folder.iterdir()}

    def restored(self):
        shutil.rmtree(self.workspace.root / "restored", ignore_errors=True)
        done = self.workspace.run("restore", "--data-dir", "restored", "backup")
        assert done.returncode == 0, done.stderr
        return self.content("restored")


@pytest.fixture(scope="module")
def empty_data(module_workspace):
    server = module_workspace.serve()
    server.stop(signal.SIGTERM)
    return server.data_dir


@pytest.fixture
def scene(workspace, empty_data):
    shutil.copytree(empty_data, workspace.root / "data", ignore=shutil.ignore_patterns("images"))
    return Scene(workspace)


def test_only_what_is_new_is_read_and_written_and_what_is_old_goes(scene):
    assert scene.back_up()[1] >= 12
    kept = {path: path.stat().st_ino for path in scene.named_blocks()[f"{STAND_INS}/layer-0.img"]}
    read, copied, complaints = scene.back_up()
    assert (read < 0.5, copied < 0.5, complaints) == (True, True, "")

    scene.write("disk.ext4", b"changed", at=17 * MIB)
    read, copied, _ = scene.back_up()
    assert (8 <= read < 8.5, 0.2 <= copied < 0.8) == (True, True)
    assert kept == {path: path.stat().st_ino for path in kept}
    assert scene.restored() == scene.content()

    (scene.data / STAND_INS / "disk.ext4").unlink()
    scene.back_up()
    scene.require_no_unused_block()
    assert 4 <= scene.stored_mib() < 6
    assert scene.restored() == scene.content()


def test_a_fresh_file_is_read_again_though_its_date_is_the_same(scene):
    disk = scene.data / STAND_INS / "disk.ext4"
    date = time.time_ns() + 3600 * 10**9
    for content in (b"one", b"two"):
        scene.write("disk.ext4", content)
        os.utime(disk, ns=(date, date))
        scene.back_up()
    assert scene.restored() == scene.content()


def test_the_earlier_backup_stays_whole_beside_a_writer_and_after_its_kill(scene):
    scene.back_up()
    earlier = scene.content()
    scene.write("disk.ext4", os.urandom(128 * MIB))
    writer = scene.held_backup()
    assert b"another backup is being written" in scene.attempt().stderr
    assert scene.restored() == earlier
    writer.kill()
    writer.wait(DEADLINE_SECONDS)
    assert scene.restored() == earlier

    # As a power cut can leave them: with their size and date, and without their bytes.
    for torn in set(scene.blocks()).difference(*scene.named_blocks().values()):
        damage_unnoticeably(torn)
    scene.back_up()
    scene.require_no_unused_block()
    assert scene.restored() == scene.content()


def test_a_first_backup_that_was_killed_is_taken_up_again(scene):
    scene.write("disk.ext4", os.urandom(128 * MIB))
    writer = scene.held_backup()
    writer.kill()
    writer.wait(DEADLINE_SECONDS)
    scene.back_up()
    assert scene.restored() == scene.content()


def test_a_full_destination_keeps_the_earlier_backup_and_nothing_else(scene):
    if scene.workspace.run("-Urm", "true", program="unshare").returncode != 0:
        pytest.skip("cannot make a mount namespace")
    earlier = scene.content()
    script = f"""set -e
        mkdir small && mount -t tmpfs -o size=20m tmpfs small
        "$0" backup --data-dir data small/backup
        find small | sort > before
        head -c 16M /dev/urandom > data/{STAND_INS}/disk.ext4
        if "$0" backup --data-dir data small/backup; then exit 1; fi
        find small | sort | cmp - before
        "$0" restore --data-dir restored small/backup"""
    done = scene.workspace.run(
        "-Urm", "sh", "-c", script, scene.workspace.binary, program="unshare"
    )
    assert (done.returncode, b"No space left" in done.stderr) == (0, True), done
    assert scene.content("restored") == earlier


def damage_unnoticeably(path):
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_blocks_that_were_changed_cut_or_removed_are_written_again(scene):
    scene.back_up()
    changed, cut, removed, *_ = scene.named_blocks()[f"{STAND_INS}/layer-0.img"]
    changed.write_bytes(bytes(BLOCK))
    os.truncate(cut, 1)
    removed.unlink()
    assert "written again: 3" in scene.back_up()[2]
    assert scene.restored() == scene.content()


def test_decay_is_found_by_verify_or_else_in_its_turn(scene):
    scene.back_up()
    blocks = scene.named_blocks()[f"{STAND_INS}/disk.ext4"]
    damage_unnoticeably(blocks[0])
    assert "written again: 1" in scene.back_up("--verify")[2]

    damage_unnoticeably(blocks[1])
    assert any("written again: 1" in scene.back_up()[2] for _ in range(32))
    assert scene.restored() == scene.content()


def test_a_folder_with_more_than_a_sound_backup_is_left_alone(scene):
    scene.back_up()
    (scene.backup / "notes").write_text("mine")
    assert b"not an empty folder" in scene.attempt().stderr
    (scene.backup / "notes").unlink()

    blocks = scene.blocks()
    os.truncate(scene.backup / "manifest.jsonl", 1000)
    refused = scene.attempt()
    assert (refused.returncode, b"is damaged" in refused.stderr) == (1, True)
    assert scene.blocks() == blocks


def test_only_the_same_data_directory_or_its_replacement_may_go_on(scene):
    scene.back_up()
    earlier = scene.restored()
    refused = scene.attempt(data="restored")
    assert (refused.returncode, b"another data directory" in refused.stderr) == (1, True)
    assert scene.restored() == earlier

    shutil.rmtree(scene.data)
    assert scene.workspace.run("restore", "--data-dir", "data", "backup").returncode == 0
    assert scene.back_up()[1] < 0.5


@pytest.mark.skipif(not OLD_BINARY, reason="AIRLOCK_TEST_OLD_BINARY does not name 0.1.0's program")
def test_a_backup_by_0_1_0_restores_and_is_built_upon(workspace):
    new, workspace.binary = workspace.binary, OLD_BINARY
    for name in ("data", "other"):
        workspace.serve(data_dir=name).stop(signal.SIGTERM)
    scene = Scene(workspace)
    assert scene.attempt().returncode == 0
    workspace.binary = new
    assert scene.restored() == scene.content()
    assert b"another data directory" in scene.attempt(data="other").stderr

    scene.write("disk.ext4", os.urandom(2 * MIB), at=17 * MIB)
    assert 2 <= scene.back_up()[1] < 2.5
    assert 12 <= scene.stored_mib() < 13.5
    assert scene.back_up()[0] < 0.5
    assert scene.restored() == scene.content()

    with (scene.backup / "files" / STAND_INS / "layer-0.img").open("r+b") as file:
        file.write(b"damage")
    (scene.data / STAND_INS / "disk.ext4").unlink()
    assert "written again: 1" in scene.back_up()[2]
    assert not (scene.backup / "files" / STAND_INS / "disk.ext4").exists()
    assert scene.restored() == scene.content()
