"""Streamed downloads and uploads, of single files and of trees."""

import gzip
import http.client
import random

import pytest

from harness.files import Files, entry, folder, hard_link, open_tar, symlink, tar_of
from harness.guest import MIB, summary
from harness.waiting import wait_until


def test_ranges(files, top):
    path = f"{top}/digits"
    files.put(path, b"0123456789").expect(200)
    for asked, status, body, content_range in [
        ("bytes=2-4", 206, b"234", "bytes 2-4/10"),
        ("Bytes = 7-", 206, b"789", "bytes 7-9/10"),
        ("bytes=-2", 206, b"89", "bytes 8-9/10"),
        ("bytes=-99", 206, b"0123456789", "bytes 0-9/10"),
        (f"bytes=0-{2**64 - 1}", 206, b"0123456789", "bytes 0-9/10"),
        ("bytes=4-2", 200, b"0123456789", None),
        ("bytes=0-1,4-5", 200, b"0123456789", None),
    ]:
        got = files.get(path, {"Range": asked})
        assert (got.status, got.body, got.headers["Content-Range"]) == (status, body, content_range)
    beyond = files.get(path, {"Range": "bytes=10-"})
    assert (beyond.status, beyond.headers["Content-Range"]) == (416, "bytes */10")
    assert files.get("/proc/version", {"Range": "bytes=1-"}).body.startswith(b"Linux")
    assert files.api.request("HEAD", files.target(path)).headers["Content-Length"] == "10"


def test_a_browser_only_saves_a_download(files, top):
    path = f'{top}/a\r\n"b.html'
    files.put(path, b"<script>alert(1)</script>").expect(200)
    headers = files.get(path).headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%0D%0A%22b.html"
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Content-Security-Policy"].startswith("sandbox")


def test_an_archive_that_is_cut_between_two_entries_is_refused(files, top):
    whole = tar_of(entry("a", b"one"), entry("b", b"two"))
    cut = files.put(top, whole[:1024], format="tar")
    assert (cut.status, b"end marker" in cut.body) == (400, True)


def test_an_upload_that_would_be_misread_is_refused(files, top):
    for headers, status in [
        ({"Content-Range": "bytes 1-1/2"}, 400),
        ({"If-None-Match": "*"}, 400),
        ({"Content-Encoding": "gzip"}, 415),
        ({"Content-Type": "multipart/form-data; boundary=x"}, 415),
        ({"Authorization": None}, 401),
    ]:
        assert files.put(f"{top}/f", b"x", headers).status == status
    assert files.put(f"{top}/f", b"x", format="zip").status == 400
    assert files.put(f"{top}/a/f", b"x").status == 404
    assert files.names(top) == []
    assert files.put(f"{top}/a/f", b"", parents="true").expect(200) == {"bytes_written": 0}


@pytest.mark.parametrize("format", ["raw", "tar"])
def test_an_aborted_upload_leaves_the_old_file_and_no_litter(files, top, format):
    files.put(f"{top}/f", b"old").expect(200)
    body = tar_of(entry("f", bytes(2 * MIB)))
    with files.begin_put(top if format == "tar" else f"{top}/f", len(body), format=format) as put:
        put.sendall(body[:MIB])
        wait_until(lambda: len(files.names(top)) == 2, "the upload has begun")
        assert files.content(f"{top}/f") == b"old"
    wait_until(lambda: files.names(top) == ["f"], "the draft is gone")
    assert files.content(f"{top}/f") == b"old"


def test_a_tree_goes_in_and_out_as_tar(files, top):
    long_name = "d/" + "é" * 120
    archive = tar_of(
        folder("d", 0o750),
        entry("d/run", b"#!/bin/sh\n", mode=0o775, mtime=1_000_000_000, uid=0),
        entry(long_name, b"long"),
        entry("d/caf\udce9", b"latin"),
        symlink("d/link", "/etc/passwd"),
        hard_link("d/twin", "d/run"),
        entry("d/implied/deep", b"deep"),
    )
    assert files.put(top, archive, format="tar").expect(200) == {"bytes_written": len(archive)}
    back = open_tar(files.content(f"{top}/d", format="tar"))
    names = ["caf\udce9", "implied", "implied/deep", "link", "run", "twin"]
    assert back.getnames() == ["d", *(f"d/{name}" for name in names), long_name]
    run = back.getmember("d/run")
    assert (run.mode, run.mtime, run.uid) == (0o775, 1_000_000_000, 1000)
    assert back.getmember("d").mode == 0o750
    assert back.getmember("d/link").linkname == "/etc/passwd"
    assert back.getmember("d/twin").islnk()
    assert back.extractfile(long_name).read() == b"long"
    assert open_tar(files.content(f"{top}/d/implied/.", format="tar")).getnames() == [".", "./deep"]


def test_a_bad_archive_is_refused(files, top):
    whole = tar_of(entry("f", bytes(5000)))
    inner = f"{top}/inner"
    for archive in (
        b"",
        b"not a tar" * 100,
        gzip.compress(whole),
        whole[:3000],
        tar_of(entry("../out")),
        tar_of(entry(f"{top}/out")),
        tar_of(symlink("up", ".."), entry("up/out")),
    ):
        answer = files.put(inner, archive, format="tar", parents="true")
        assert answer.refusal == (400, "invalid_request"), archive[:20]
    assert files.names(top, depth=2) == ["inner", "up"]
    assert files.put("/etc", whole, format="tar").refusal == (403, "forbidden")


def test_a_tree_that_cannot_be_read_never_looks_whole(files, top):
    files.sandbox.output_of(f"cd {top}; touch z; chmod 0 z")
    assert files.get(top, format="tar").refusal == (403, "forbidden")
    files.put(f"{top}/a", bytes(MIB)).expect(200)
    with pytest.raises(http.client.IncompleteRead):
        files.get(top, format="tar")


def test_a_full_disk_is_a_clear_error_and_harms_nothing(new_sandbox):
    files = Files(new_sandbox(resources={"disk_mib": 16}))
    files.put("f", b"old").expect(200)
    before = files.names(".")
    with files.begin_put("f", 16 * MIB) as put:
        put.sendall(bytes(16 * MIB))
        answer = http.client.HTTPResponse(put)
        answer.begin()
        assert answer.status == 412
        assert b"No space left" in answer.read()
    files.put("filler", bytes(6 * MIB)).expect(200)
    assert files.write("f", bytes(9 * MIB), append=True).refusal == (412, "failed_precondition")
    files.do("remove", path="filler")
    assert (files.content("f"), files.names(".")) == (b"old", before)


def test_a_large_file_goes_in_and_out_with_flat_server_memory(workspace):
    server = workspace.serve()
    files = Files(server.api.create())
    block = random.Random(1).randbytes(MIB)
    files.put("f", block).expect(200)
    before = server.memory_bytes()
    memory = []

    with files.begin_put("f", 64 * MIB) as put:
        for _ in range(64):
            put.sendall(block)
            memory.append(server.memory_bytes())
        assert put.recv(4096).startswith(b"HTTP/1.1 200")

    connection = http.client.HTTPConnection(*server.api.address())
    connection.request(
        "GET", files.target("f"), headers={"Authorization": f"Bearer {server.api.token}"}
    )
    download = connection.getresponse()
    # While nobody reads it, a download holds up no other call.
    assert files.sandbox.output_of("cksum < f").split()[1] == str(64 * MIB)
    for _ in range(64):
        memory.append(server.memory_bytes())
        assert summary(download.read(MIB)) == summary(block)
    assert download.read() == b""
    connection.close()
    assert max(memory) - before < 16 * MIB


def test_an_upload_can_refuse_to_replace(files, top):
    files.put(f"{top}/file", b"first", replace="false").expect(200)
    assert files.put(f"{top}/file", b"second", replace="false").refusal == (409, "conflict")
    assert (files.content(f"{top}/file"), files.names(top)) == (b"first", ["file"])
