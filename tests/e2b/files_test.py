"""Files through E2B's Python SDK, and through envd's routes as other clients call them."""

import asyncio
import gzip
import hashlib
import http.client
import io
import json
import os
import random
import uuid
from urllib.parse import urlencode, urlsplit

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
    Sandbox,
)

from harness.api import Sandbox as NativeSandbox
from harness.files import Files
from harness.waiting import wait_until
from sdk import native_id

MIB = 1024 * 1024
RAW = {"Content-Type": "application/octet-stream"}
GZIP = {**RAW, "Content-Encoding": "gzip"}
FORM = {"Content-Type": 'multipart/form-data; boundary="edge"'}


def native_files(server, sandbox):
    return Files(NativeSandbox(server.api, {"sandbox_id": native_id(sandbox)}))


def call_files(sandbox, method, body=None, headers=None, **query):
    """Returns the status, headers and body. A list is sent as one chunk for each item."""
    connection = http.client.HTTPConnection(urlsplit(os.environ["E2B_SANDBOX_URL"]).netloc)
    routing = {
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "E2b-Sandbox-Port": "49983",
        "X-Access-Token": sandbox._envd_access_token,
    }
    connection.request(method, f"/files?{urlencode(query)}", body, {**routing, **(headers or {})})
    answer = connection.getresponse()
    content = answer.read()
    connection.close()
    return answer.status, answer.headers, content


def form_part(disposition, content):
    return b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % (disposition, content)


def test_an_upload_is_made_by_root_and_given_to_the_user(sandbox, folder):
    top = f"/root{folder}"
    written = sandbox.files.write(f"{top}/a b+é", "the first")
    assert (written.name, written.path, written.type) == ("a b+é", f"{top}/a b+é", FileType.FILE)
    info, parent = sandbox.files.get_info(written.path), sandbox.files.get_info(top)
    assert (info.owner, info.group, info.size, info.mode) == ("user", "user", 9, 0o644)
    assert (parent.owner, parent.permissions) == ("user", "drwxr-xr-x")

    sandbox.commands.run("chmod 600 a*; ln a* twin", cwd=top, user="root")
    sandbox.files.write(written.path, "second", user="root")
    twin = sandbox.files.get_info(f"{top}/twin")
    assert (sandbox.files.read(twin.path), twin.owner, twin.mode) == ("second", "root", 0o600)


def test_paths_start_at_the_home_of_the_chosen_user(sandbox):
    assert sandbox.files.write("~/./absent/../at-home", "").path == "/home/user/at-home"
    assert sandbox.files.write("at-home", "root's", user="root").path == "/root/at-home"
    assert sandbox.files.read("at-home") == ""
    assert sandbox.files.get_info("~", user="root").path == "/root"
    for call in sandbox.files.read, sandbox.files.list, sandbox.files.watch_dir:
        with pytest.raises(AuthenticationException, match="no user 'nobody-here'"):
            call("/tmp", user="nobody-here")


def test_many_files_arrive_in_order_and_each_upload_replaces_the_metadata(sandbox, folder):
    files = [{"path": f"{folder}/{n % 3}/f\\{n};x", "data": f"{n}\r\n--" * n} for n in range(30)]
    written = sandbox.files.write_files(files, metadata={"Batch": "one", "kept": "no"})
    assert [each.path for each in written] == [each["path"] for each in files]
    for each in files[0], files[17], files[29]:
        assert sandbox.files.read(each["path"]) == each["data"]
    assert sandbox.files.list(f"{folder}/1")[0].metadata == {"batch": "one", "kept": "no"}
    sandbox.files.write(written[0].path, io.BytesIO(b"x"), gzip=True, metadata={"batch": "two"})
    assert sandbox.files.get_info(written[0].path).metadata == {"batch": "two"}
    with pytest.raises(InvalidArgumentException, match="so much metadata"):
        sandbox.files.write(written[0].path, "x", metadata={"k": "v" * 4095})


def test_folders_are_made_listed_moved_and_removed(sandbox, folder):
    assert not sandbox.files.make_dir(folder)
    sandbox.commands.run(
        "mkdir -p b/c; echo > b/c/d; ln -s b link; ln -s nowhere loose; touch $'caf\\xe9'",
        cwd=folder,
    )
    listed = {each.path[len(folder) + 1 :]: each for each in sandbox.files.list(folder, depth=2)}
    assert list(listed) == ["b", "b/c", "caf\ufffd", "link", "loose"]
    assert (listed["link"].symlink_target, listed["link"].mode) == (f"{folder}/b", 0o755)
    assert (listed["loose"].symlink_target, listed["loose"].type) == ("nowhere", FileType.SYMLINK)

    assert sandbox.files.rename(f"{folder}/b", f"{folder}/new/e").type == FileType.DIR
    assert sandbox.files.read(f"{folder}/new/e/c/d") == "\n"
    assert not sandbox.files.exists(f"{folder}/new/e/c/d/below")
    for _ in range(2):
        sandbox.files.remove(folder)
        assert not sandbox.files.exists(folder)


def test_a_wrong_path_is_refused_and_changes_nothing(sandbox, folder):
    files = sandbox.files
    file = files.write(f"{folder}/file", "kept").path
    sandbox.commands.run(f"mkfifo {folder}.fifo")
    for refusal, call, *arguments in [
        (FileNotFoundException, files.read, f"{folder}/absent"),
        (FileNotFoundException, files.list, f"{folder}/absent"),
        (FileNotFoundException, files.rename, f"{folder}/absent", f"{folder}/new/name"),
        (InvalidArgumentException, files.read, folder),
        (InvalidArgumentException, files.read, f"{folder}.fifo"),
        (InvalidArgumentException, files.write, folder, "x"),
        (InvalidArgumentException, files.write, f"{folder}.fifo", "x"),
        (InvalidArgumentException, files.write, f"{file}/below", "x"),
        (InvalidArgumentException, files.write, f"{file}\0", "x"),
        (InvalidArgumentException, files.list, file),
        (InvalidArgumentException, files.make_dir, file),
        (InvalidArgumentException, files.remove, ""),
        (InvalidArgumentException, files.remove, f"{folder}/."),
    ]:
        with pytest.raises(refusal):
            call(*arguments)
    assert ([each.name for each in files.list(folder)], files.read(file)) == (["file"], "kept")


def test_an_upload_that_is_bad_from_its_start_leaves_the_file(sandbox, folder):
    path = sandbox.files.write(f"{folder}/file", "kept").path
    for headers, body, words in [
        ({"Content-Type": "text/plain"}, b"x", "Content-Type"),
        ({**RAW, "Content-Encoding": "br"}, b"x", "Content-Encoding"),
        ({**RAW, "Content-Range": "bytes 1-1/4"}, b"x", "Content-Range"),
        ({**RAW, "X-Metadata-" + "k" * 247: "v"}, b"x", "246 bytes"),
        ({**RAW, "X-Metadata-k": "v" * 4096}, b"x", "4096 bytes"),
        ({**RAW, "X-Metadata-k": "é"}, b"x", "ASCII"),
        (GZIP, b"not gzip", "not valid gzip"),
        (GZIP, b"", "ends too early"),
        ({"Content-Type": "multipart/form-data"}, b"x", "boundary"),
        (FORM, b"no form", "ends before"),
        (FORM, b"--edge--", "no file"),
        (FORM, b"--edge\r\n" + b"x" * 40_000, "32 KiB"),
        (FORM, form_part(b'name="other"; filename="f"', b"x") + b"--edge--", "named 'file'"),
    ]:
        status, _, answer = call_files(sandbox, "POST", body, headers, path=path)
        assert (status, json.loads(answer)["code"]) == (400, 400)
        assert words in json.loads(answer)["message"]
    assert sandbox.files.read(path) == "kept"


def test_an_upload_that_goes_bad_later_leaves_the_old_file(sandbox, folder):
    sandbox.files.write(f"{folder}/file", "kept")
    part = form_part(b"name=file", b"content")
    for headers, body in [
        (GZIP, gzip.compress(b"content")[:-1]),
        (FORM, part),
        (FORM, part + part + b"--edge--"),
    ]:
        assert call_files(sandbox, "POST", body, headers, path=f"{folder}/file")[0] == 400
        assert sandbox.files.read(f"{folder}/file") == "kept"


def test_an_upload_goes_on_through_a_pause_and_a_snapshot(server, sandbox, folder):
    native = native_files(server, sandbox).sandbox
    path = sandbox.files.write(f"{folder}/file", "old").path
    parts = [random.Random(seed).randbytes(300_000) for seed in range(3)]

    def body():
        yield parts[0]
        wait_until(lambda: len(sandbox.files.list(folder)) == 2, "the upload has a draft")
        native.do("pause")
        yield parts[1][:1000]
        native.do("resume")
        yield parts[1][1000:]
        native.checkpoint()
        assert sandbox.files.read(path) == "old"
        yield parts[2]

    status, _, answer = call_files(sandbox, "POST", body(), RAW, path=path)
    assert status == 200, answer
    assert sandbox.files.read(path, format="bytes") == b"".join(parts)


def test_a_form_may_be_cut_anywhere_and_packed(sandbox, folder):
    content = b"\r\r\n-\r\n--edg\r\n--edgeless\r\n--edge-x\r"
    form = (
        b"a preamble\r\n"
        + form_part(b'name="button"', b"Send")
        + form_part(b'filename="%s/a\\"; name=b"; name=file' % folder.encode(), content)
        + b"--edge--\r\n"
    )
    # Each member of a gzip body reaches the form's reader by itself.
    members = [gzip.compress(bytes([byte])) for byte in form]
    status, _, answer = call_files(sandbox, "POST", members, {**FORM, "Content-Encoding": "gzip"})
    assert status == 200, answer
    assert sandbox.files.read(f'{folder}/a"; name=b', format="bytes") == content


def test_a_download_takes_a_range_and_never_renders(sandbox, folder):
    path = sandbox.files.write(f"{folder}/page.html", "<script>").path
    status, headers, body = call_files(sandbox, "GET", headers={"Range": "bytes=1-3"}, path=path)
    assert (status, headers["Content-Range"], body) == (206, "bytes 1-3/8", b"scr")
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"].startswith("attachment")
    assert headers["Content-Security-Policy"].startswith("sandbox")
    assert call_files(sandbox, "GET", headers={"Range": "bytes=8-"}, path=path)[0] == 416
    assert sandbox.files.read("/proc/version").startswith("Linux")


def test_a_large_file_goes_in_and_out_with_flat_server_memory(server, sandbox, folder):
    before = server.memory_bytes()
    memory = []

    class Measured(io.BytesIO):
        def read(self, size=-1):
            memory.append(server.memory_bytes())
            return super().read(size)

    content = random.Random(1).randbytes(1000) * (32 * 1024)
    sandbox.files.write(f"{folder}/large", Measured(content), use_octet_stream=False)
    digest = hashlib.sha256()
    for part in sandbox.files.read(f"{folder}/large", format="stream"):
        digest.update(part)
        memory.append(server.memory_bytes())
    assert digest.digest() == hashlib.sha256(content).digest()

    sandbox.files.write(f"{folder}/zeros", Measured(bytes(len(content))), gzip=True)
    memory.append(server.memory_bytes())
    assert sandbox.files.get_info(f"{folder}/zeros").size == len(content)
    sandbox.files.remove(folder)
    assert max(memory) - before < 16 * MIB


def test_a_full_disk_is_the_sdks_own_error(server):
    native = server.api.create(resources={"disk_mib": 16})
    small = Sandbox.connect(uuid.UUID(native.id.removeprefix("sbx_")).hex)
    with pytest.raises(NotEnoughSpaceException, match="No space left"):
        small.files.write("filler", bytes(32 * MIB))
    small.files.remove("filler")
    assert small.files.write("f", "fits").name == "f"
    native.delete()


def test_both_apis_see_the_same_files_and_keep_one_history(server, sandbox, folder):
    native = native_files(server, sandbox)
    path = f"{folder}/shared"
    sandbox.files.write(path, b"\xff from the SDK")
    assert native.content(path) == b"\xff from the SDK"
    native.put(path, b"native").expect(200)
    assert sandbox.files.read(path, user="root") == "native"
    sandbox.files.remove(path)
    assert [
        (event["data"]["verb"], event["data"]["user"], event["data"]["bytes"])
        for event in server.api.list(f"{native.sandbox.path}/history")
        if event["type"] == "sandbox.files_accessed" and event["data"]["paths"] == [path]
    ] == [
        ("write", "user", 14),
        ("read", "user", 14),
        ("write", "user", 6),
        ("read", "root", 6),
        ("remove", "user", 0),
    ]


def test_the_async_sdk_writes_lists_and_reads(sandbox, folder):
    async def scenario():
        files = (await AsyncSandbox.connect(sandbox.sandbox_id)).files
        await files.write_files([{"path": f"{folder}/{name}", "data": name} for name in "ba"])
        await files.write(f"{folder}/c", io.BytesIO(b"c" * MIB), gzip=True)
        assert [(each.name, each.size) for each in await files.list(folder)] == [
            ("a", 1),
            ("b", 1),
            ("c", MIB),
        ]
        assert await files.read(f"{folder}/b") == "b"

    asyncio.run(scenario())
