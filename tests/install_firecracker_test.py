"""Runs scripts/install-firecracker against a mirror on loopback that holds made-up releases."""

import hashlib
import http.server
import io
import os
import stat
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parent.parent / "scripts/install-firecracker"
ARCHIVE_NAME = "firecracker-v1.16.1-x86_64.tgz"
ARCHIVE = f"/v1.16.1/{ARCHIVE_NAME}"
CHECKSUM = f"{ARCHIVE}.sha256.txt"
PIN = f".{ARCHIVE_NAME}.sha256"
NEW = {"firecracker": b"new firecracker", "jailer": b"new jailer"}
OLD = {"firecracker": b"old firecracker", "jailer": b"old jailer"}


def archive_of(programs):
    """A program whose content is a string becomes a symbolic link to that."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in {"seccompiler-bin": b"unwanted", **programs}.items():
            member = tarfile.TarInfo(f"release-v1.16.1-x86_64/{name}-v1.16.1-x86_64")
            member.mode = 0o4777
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.path == self.server.cut else body)


class Mirror(http.server.HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked = []
        self.cut = None
        self.publish(archive_of(NEW))

    def publish(self, archive):
        self.digest = hashlib.sha256(archive).hexdigest()
        self.files = {ARCHIVE: archive, CHECKSUM: f"{self.digest}  {ARCHIVE_NAME}\n".encode()}


@pytest.fixture
def mirror():
    with Mirror() as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.01,)).start()
        yield mirror
        mirror.shutdown()


@pytest.fixture
def folder(tmp_path):
    """Holds an earlier install."""
    folder = tmp_path / "my bin"
    folder.mkdir()
    for name, content in OLD.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def install(mirror, folder):
    def run(*arguments):
        return subprocess.run(
            [SCRIPT, "--base-url", mirror.url, "--dir", folder, *arguments],
            # Should the script ignore --base-url, the proxy still keeps it on loopback.
            env={"PATH": os.environ["PATH"], "https_proxy": mirror.url},
            cwd=folder.parent,
            umask=0o077,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def contents(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.iterdir()}


def assert_installed(done, folder):
    assert done.returncode == 0, done.stderr
    found = contents(folder)
    assert found.pop(PIN).decode().strip() in done.stdout
    assert found == NEW
    assert {stat.S_IMODE((folder / name).stat().st_mode) for name in NEW} == {0o755}


def assert_refused(done, folder, cause):
    assert done.returncode != 0
    assert cause in done.stderr
    assert contents(folder) == OLD


def test_it_installs_both_programs_into_a_new_folder(install, mirror, tmp_path):
    done = install("--dir=-new/bin", f"--base-url={mirror.url}/")
    assert_installed(done, tmp_path / "-new/bin")
    assert mirror.digest in done.stdout


def test_a_program_in_use_is_replaced_and_not_overwritten(install, folder):
    with (folder / "firecracker").open("rb") as in_use:
        assert_installed(install(), folder)
        assert in_use.read() == OLD["firecracker"]


@pytest.mark.parametrize(
    "form", ["{lower}  {name}\r\n", "{upper} *{name}\n", "{lower}\r\n", "\n{upper}"]
)
def test_the_checksum_file_may_take_any_usual_form(install, mirror, folder, form):
    text = form.format(lower=mirror.digest, upper=mirror.digest.upper(), name=ARCHIVE_NAME)
    mirror.files[CHECKSUM] = text.encode()
    assert_installed(install(), folder)


@pytest.mark.parametrize("text", [b"", b"<html>Sign in</html>", b"abc123  short.tgz\n"])
def test_a_checksum_file_without_a_digest_is_refused(install, mirror, folder, text):
    mirror.files[CHECKSUM] = text
    assert_refused(install(), folder, "holds no SHA-256")


def test_an_archive_with_another_digest_is_refused(install, mirror, folder):
    mirror.files[ARCHIVE] = archive_of({**NEW, "jailer": b"altered"})
    assert_refused(install(), folder, f"checksum file says {mirror.digest}")


def test_a_given_digest_needs_no_checksum_file(install, mirror, folder):
    assert_installed(install("--sha256", mirror.digest.upper()), folder)
    assert mirror.asked == [ARCHIVE]


def test_a_given_digest_catches_a_mirror_that_alters_both_files(install, mirror, folder):
    trusted = mirror.digest
    mirror.publish(archive_of({**NEW, "jailer": b"altered"}))
    assert_refused(install("--sha256", trusted), folder, f"--sha256 says {trusted}")


def test_the_first_digest_is_pinned_until_another_is_given(install, mirror, folder):
    assert_installed(install(), folder)
    first, installed = mirror.digest, contents(folder)
    mirror.publish(archive_of({**NEW, "jailer": b"altered"}))
    done = install()
    assert done.returncode != 0
    assert f"{PIN} says {first}" in done.stderr
    assert contents(folder) == installed

    assert install("--sha256", mirror.digest).returncode == 0
    assert install().returncode == 0
    assert contents(folder)["jailer"] == b"altered"


def test_a_damaged_pin_is_refused(install, folder):
    (folder / PIN).write_text("")
    done = install()
    assert done.returncode != 0
    assert f"{PIN} holds no SHA-256" in done.stderr
    assert contents(folder) == {**OLD, PIN: b""}


@pytest.mark.parametrize("path", [ARCHIVE, CHECKSUM])
def test_a_missing_download_is_named(install, mirror, folder, path):
    del mirror.files[path]
    assert_refused(install(), folder, f"cannot download {mirror.url}{path}\n")


@pytest.mark.parametrize("path", [ARCHIVE, CHECKSUM])
def test_a_cut_download_is_named(install, mirror, folder, path):
    mirror.cut = path
    assert_refused(install(), folder, f"cannot download {mirror.url}{path}\n")


@pytest.mark.parametrize(
    "archive",
    [
        pytest.param(archive_of({"firecracker": b"new"}), id="no jailer"),
        pytest.param(archive_of({"jailer": b"new"}), id="no firecracker"),
        pytest.param(archive_of({**NEW, "jailer": "elsewhere"}), id="a link"),
        pytest.param(b"no archive", id="no archive"),
    ],
)
def test_an_archive_without_both_programs_is_refused(install, mirror, folder, archive):
    mirror.publish(archive)
    assert_refused(install(), folder, "cannot take release-v1.16.1-x86_64/")


def test_a_folder_in_the_way_of_one_program_keeps_the_other(install, folder):
    (folder / "jailer").unlink()
    (folder / "jailer").mkdir()
    assert "jailer is a folder" in install().stderr
    assert contents(folder) == {**OLD, "jailer": False}


def test_a_destination_that_cannot_be_written_is_named(install, folder):
    assert_refused(install("--dir", folder / "jailer/bin"), folder, "choose another folder")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--sha256", "abc"], "64 hexadecimal digits"),
        (["--sha256", ""], "needs a value"),
        (["--dir"], "needs a value"),
        (["--force"], "unknown argument"),
    ],
)
def test_a_wrong_argument_downloads_nothing(install, mirror, folder, arguments, cause):
    assert_refused(install(*arguments), folder, cause)
    assert mirror.asked == []


def test_the_help_says_what_the_checksum_file_does_not_prove(install, mirror):
    done = install("--help")
    assert (done.returncode, mirror.asked) == (0, [])
    assert "does not prove who made it" in done.stdout
