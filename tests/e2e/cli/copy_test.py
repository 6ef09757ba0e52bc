"""`airlock cp`, with a real sandbox and with a server that sends made-up archives."""

import json
import os
import random
import signal
import stat
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.api import unknown_id
from harness.files import Files, entry, folder, hard_link, open_tar, symlink, tar_of
from harness.guest import MIB, summary
from harness.waiting import wait_until


@pytest.fixture
def cp(workspace, sandbox, top):
    """Runs it with "@" standing for a new folder in the sandbox."""

    def run(*arguments, stdin=b"", fails_with=None):
        words = [word.replace("@", f"{sandbox.id}:{top}") for word in arguments]
        done = workspace.run("cp", *words, stdin=stdin, env=sandbox.api.settings)
        assert done.returncode == (1 if fails_with else 0), done.stderr
        assert (fails_with or "") in done.stderr.decode()
        return done.stdout

    return run


def tree_of(root):
    def describe(path):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        return status.st_mode, status.st_nlink, int(status.st_mtime), content

    return {path.relative_to(root): describe(path) for path in root.rglob("*")}


def test_a_tree_comes_back_as_it_went(workspace, cp):
    source = workspace.root / "source"
    (source / "sub/empty").mkdir(parents=True)
    for name in ("a b", "line\nbreak", "é%41", "caf\udce9", "x" * 255):
        (source / name).write_bytes(os.fsencode(name))
    (source / "sub/large").write_bytes(random.Random(1).randbytes(3 * MIB))
    (source / "sub/large").chmod(0o700)
    (source / "link").symlink_to("/nowhere")
    (source / "twin").hardlink_to(source / "a b")
    cp("source", "@")
    cp("@/source", "back")
    assert tree_of(workspace.root / "back") == tree_of(source)


def test_targets_are_chosen_as_docker_does(workspace, cp, files, top):
    here = workspace.root
    (here / "d").mkdir()
    (here / "d/f").write_text("text")
    (here / "link").symlink_to("d/f")
    for arguments in (
        ("d/f", "@"),
        ("d/f", "@/named"),
        ("d", "@/copy"),
        ("d/", "@/copy"),
        ("d/.", "@/contents/"),
        ("link", "@"),
        ("-L", "link", "@/followed"),
    ):
        cp(*arguments)
    found = {
        each["path"].removeprefix(f"{top}/"): each["file_type"]
        for each in files.do("list", path=top, depth=9)["entries"]
        if each["file_type"] != "directory"
    }
    plain = ["f", "named", "copy/f", "copy/d/f", "contents/f", "followed"]
    assert found == {"link": "symlink", **dict.fromkeys(plain, "file")}

    files.write(f"{top}/named", b"new").expect(200)
    cp("@/named", "link", fails_with="symbolic link")
    assert (here / "d/f").read_text() == "text"
    cp("@/named", "d/f")
    cp("@/copy/.", "d/into")
    cp("@/named", ".")
    assert [(here / name).read_text() for name in ("d/f", "d/into/d/f", "named")] == [
        "new",
        "text",
        "new",
    ]


def test_a_dash_is_a_tar_stream(cp):
    cp("-", "@", stdin=tar_of(entry("d/f", b"piped")))
    assert open_tar(cp("@/d", "-")).extractfile("d/f").read() == b"piped"
    cp("-", "@", stdin=b"no tar" * 1000, fails_with="tar archive")


def test_mistakes_are_named(workspace, cp, sandbox):
    (workspace.root / "f").write_bytes(bytes(4 * MIB))
    os.mkfifo(workspace.root / "fifo")
    cp("f", "@/f")
    cp("f", "g", fails_with="exactly one")
    cp("f", "box:/tmp", fails_with="no sandbox 'box'; put ./ before")
    cp("f", f"{unknown_id('sbx')}:/tmp", fails_with="no sandbox")
    cp("absent", "@", fails_with="no 'absent'")
    cp("@/absent", ".", fails_with="/absent'")
    cp("f", "@/absent/", fails_with="no folder")
    cp("f", "@/absent/f", fails_with="No such file")
    cp("@", "f", fails_with="cannot be replaced")
    cp("@/f", "fifo", fails_with="cannot be replaced")
    cp("f", f"{sandbox.id}:/etc", fails_with="Permission denied")
    cp("--user", "root", f"{sandbox.id}:/etc/shadow", ".")


@pytest.mark.lab
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_copies_carry_on_across_a_restart_of_the_server(workspace, how):
    server = workspace.serve()
    sandbox = server.api.create()
    files = Files(sandbox)
    # More than the sockets on the way can hold.
    data = random.Random(1).randbytes(16 * MIB)
    files.put("large", data).expect(200)
    for place in ("piped", "packed"):
        files.write(f"{place}/f", b"old", parents=True).expect(200)
    (workspace.root / "f").write_bytes(data)
    archive = tar_of(entry("f", data[:MIB], mode=0o644))

    def start(*arguments, **streams):
        return workspace.spawn("cp", "--data-dir", server.data_dir, *arguments, **streams)

    def await_draft(place):
        wait_until(lambda: len(files.names(place)) == 2, "the upload has begun")

    download = start(f"{sandbox.id}:large", "-")
    head = download.stdout.read(1)
    piped = start("-", f"{sandbox.id}:piped", stdin=subprocess.PIPE)
    piped.stdin.write(archive[: MIB // 2])
    piped.stdin.flush()
    await_draft("piped")
    packed = start("f", f"{sandbox.id}:packed")
    await_draft("packed")
    packed.send_signal(signal.SIGSTOP)

    server.stop(how)
    packed.send_signal(signal.SIGCONT)
    server.start()
    assert files.content("piped/f") == b"old"
    assert b"trying again" in piped.communicate(archive[MIB // 2 :])[1]
    downloaded = open_tar(head + download.stdout.read()).extractfile("large").read()
    assert [each.wait() for each in (download, piped, packed)] == [0, 0, 0]
    assert b"trying again" in download.stderr.read()
    assert summary(downloaded) == summary(files.content("packed/f")) == summary(data)
    assert summary(files.content("piped/f")) == summary(data[:MIB])
    assert files.names("piped") == files.names("packed") == ["f"]


class MockServer(HTTPServer):
    """Calls every path a folder, and sends `archive` for it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.archive = b""
        self.missing_bytes = 0
        self.may_end = threading.Event()
        self.may_end.set()
        self.env = {"SPACE_API_URL": f"http://127.0.0.1:{self.server_port}", "SPACE_API_TOKEN": "t"}


class MockHandler(BaseHTTPRequestHandler):
    def send(self, body, missing_bytes=0):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + missing_bytes))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send(json.dumps({"entry": {"file_type": "directory"}}).encode())

    def do_GET(self):
        self.send(self.server.archive, self.server.missing_bytes)
        self.server.may_end.wait()


@pytest.fixture
def mock():
    with MockServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.may_end.set()
        server.shutdown()


DOWNLOAD = ("cp", f"{unknown_id('sbx')}:d", "here")
ESCAPES = {
    "dots": lambda _: [entry("d/../victim", b"x")],
    "absolute": lambda here: [entry(f"{here}/victim", b"x")],
    "sibling": lambda _: [entry("victim", b"x")],
    "through a link": lambda here: [symlink("d/l", here), entry("d/l/victim", b"x")],
    "through the top": lambda _: [symlink("d", "."), entry("d/victim", b"x")],
    "folder through a link": lambda _: [symlink("d/l", ".."), folder("d/l/new")],
    "hard link to a sibling": lambda _: [hard_link("d/h", "victim")],
    "hard link by dots": lambda _: [hard_link("d/h", "d/../victim")],
    "absolute hard link": lambda here: [hard_link("d/h", here / "victim")],
    "hard link through a link": lambda _: [symlink("d/l", ".."), hard_link("d/h", "d/l/victim")],
}
REPLACEMENTS = {
    "file over a link": [symlink("d/l", "../victim"), entry("d/l", b"x")],
    "folder over a link": [symlink("d/l", "../kept"), folder("d/l", 0o777), entry("d/l/f")],
    "link over a folder": [folder("d/l", 0o500), symlink("d/l", "../kept")],
    "hard link to a link": [symlink("d/l", "../victim"), hard_link("d/h", "d/l", mode=0o777)],
}


def download_beside_victims(workspace, mock, entries):
    here = workspace.root / "here"
    (here / "kept").mkdir(parents=True)
    (here / "victim").write_text("untouched")
    before = tree_of(here)
    mock.archive = tar_of(*entries(here))
    done = workspace.run(*DOWNLOAD, env=mock.env)
    assert {path: each for path, each in tree_of(here).items() if path.parts[0] != "d"} == before
    return done


@pytest.mark.parametrize("name", ESCAPES)
def test_an_archive_that_reaches_outside_is_refused(workspace, mock, name):
    done = download_beside_victims(workspace, mock, ESCAPES[name])
    assert done.returncode == 1
    assert b"the archive's entry" in done.stderr


@pytest.mark.parametrize("name", REPLACEMENTS)
def test_an_entry_replaces_a_link_and_does_not_follow_it(workspace, mock, name):
    done = download_beside_victims(workspace, mock, lambda _: REPLACEMENTS[name])
    assert done.returncode == 0, done.stderr


def test_devices_owners_and_special_bits_are_left_out(workspace, mock):
    entries = [
        folder("d", 0o3777),
        entry("d/\x1b[2Jnull", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
        entry("d/fifo", type=tarfile.FIFOTYPE),
        entry("d/setuid", b"x", mode=0o6755, uid=4321),
    ]
    done = download_beside_victims(workspace, mock, lambda _: entries)
    assert (done.returncode, done.stderr.count(b"left out")) == (0, 2)
    assert b"\x1b" not in done.stderr
    (file,) = (workspace.root / "here/d").iterdir()
    for status in (file.stat(), file.parent.stat()):
        assert (stat.S_IMODE(status.st_mode) & 0o7000, status.st_uid) == (0, os.getuid())


def test_a_download_does_not_join_parts_of_two_archives(workspace, mock):
    mock.archive = tar_of(entry("d/f", bytes(MIB)))[: MIB // 2]
    mock.missing_bytes = MIB
    mock.may_end.clear()
    here = workspace.root / "here/d"
    here.mkdir(parents=True)
    process = workspace.spawn(*DOWNLOAD, env=mock.env)
    wait_until(lambda: list(here.iterdir()), "the download has begun")
    mock.archive, mock.missing_bytes = tar_of(entry("d/f", b"x" * MIB)), 0
    mock.may_end.set()
    assert b"the files have changed" in process.communicate()[1]
    assert (process.returncode, list(here.iterdir())) == (1, [])


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_download_that_ends_early_leaves_the_old_file(workspace, mock, interrupted):
    old = workspace.root / "here/d/f"
    old.parent.mkdir(parents=True)
    old.write_text("old")
    mock.archive = tar_of(entry("d/f", bytes(MIB)))[: MIB // 2]
    mock.missing_bytes = MIB
    mock.may_end.clear()
    process = workspace.spawn(*DOWNLOAD, env=mock.env)
    wait_until(lambda: len(list(old.parent.iterdir())) == 2, "the download has begun")
    if interrupted:
        process.terminate()
    else:
        mock.may_end.set()
    assert process.wait() == (-signal.SIGTERM if interrupted else 1)
    assert (list(old.parent.iterdir()), old.read_text()) == ([old], "old")
