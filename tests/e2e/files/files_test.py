"""The `files:` verbs."""

import pytest

from harness.api import idle_policy, unique
from harness.files import Files, b64
from harness.guest import MIB, summary
from harness.waiting import at_once


def test_a_file_is_written_described_read_renamed_and_removed(files):
    name = unique()
    assert files.write(name, b"hello world").expect(200) == {"bytes_written": 11}
    entry = files.stat(name)
    assert entry.pop("modified_at")
    assert entry == {
        "path": f"/home/user/{name}",
        "name": name,
        "file_type": "file",
        "size_bytes": 11,
        "mode": 0o644,
        "owner_uid": 1000,
        "owner_gid": 1000,
        "link_count": 1,
    }
    parts = [files.post("read", path=name, offset=at, length=5).body for at in (0, 8, 99)]
    assert parts == [b"hello", b"rld", b""]

    files.do("rename", old_path=name, new_path=f"{name}.2")
    missing = files.post("stat", path=name)
    assert (missing.refusal, missing.details) == ((404, "not_found"), {"resource": "path"})
    for _ in range(2):
        files.do("remove", path=f"{name}.2")
    assert files.get(f"{name}.2").status == 404


def test_a_listing_is_depth_first_and_follows_no_link(files, top):
    files.sandbox.output_of(f"cd {top}; mkdir -p b/c; touch a b/c/d z; ln -s b l; mkfifo p")
    assert files.names(top) == ["a", "b", "l", "p", "z"]
    entries = files.do("list", path=top, depth=3)["entries"]
    assert [(each["path"].removeprefix(top), each["file_type"]) for each in entries] == [
        ("/a", "file"),
        ("/b", "directory"),
        ("/b/c", "directory"),
        ("/b/c/d", "file"),
        ("/l", "symlink"),
        ("/p", "other"),
        ("/z", "file"),
    ]
    assert entries[4]["symlink_target"] == "b"
    assert files.get(f"{top}/p").refusal == (400, "invalid_request")


def test_a_removal_that_fails_late_says_so_and_enters_the_history(files, top):
    sandbox = files.sandbox
    sandbox.output_of(f"mkdir {top}/closed && touch {top}/closed/file", user="root")
    untouched = files.post("remove", path=f"{top}/closed", recursive=True)
    assert (untouched.status, b"partly_done" in untouched.body) == (403, False)

    # Whatever the order of its entries, the folder is emptied before its own removal fails.
    sandbox.output_of(f"install -d -o user {top}/closed/own", user="root")
    sandbox.output_of(f"touch {top}/closed/own/a {top}/closed/own/b")
    key = unique()
    for _ in range(2):
        late = files.post("remove", key=key, path=f"{top}/closed/own", recursive=True)
        assert (late.status, b"partly_done" in late.body) == (403, True)
        assert b"after removing 2 entries" in late.body
    history = [event["data"] for event in sandbox.api.list(f"{sandbox.path}/history")]
    verbs = [data["verb"] for data in history if data.get("paths") == [f"{top}/closed/own"]]
    assert verbs == ["remove"]


def test_folders_are_made_and_removed_only_as_asked(files, top):
    assert files.write(f"{top}/a/f", b"").status == 404
    assert files.post("mkdir", path=f"{top}/a/b", parents=False).status == 404
    files.write(f"{top}/a/f", b"", parents=True).expect(200)
    for _ in range(2):
        files.do("mkdir", path=f"{top}/a/b/c")
    assert files.post("mkdir", path=f"{top}/a/f").refusal == (409, "conflict")
    assert files.post("remove", path=f"{top}/a").refusal == (409, "conflict")
    files.sandbox.output_of(["ln", "-s", "a", f"{top}/link"])
    files.do("remove", path=f"{top}/link/", recursive=True)
    assert files.names(f"{top}/a") == ["b", "f"]
    assert files.post("remove", path=f"{top}/a/..", recursive=True).status == 400
    files.do("remove", path=f"{top}/a", recursive=True)
    assert files.names(top) == []


def test_every_legal_name_works(files, top):
    names = ["a b", "line\nbreak", "100%25+&=?#", "-rf", "é日本😀", "x" * 255, "\\\"'", "\x1b[0m"]
    entries = [{"path": f"{top}/{name}", "data_base64": b64(name.encode())} for name in names]
    assert files.do("write_batch", entries=entries) == {"files_written": len(names)}
    assert [files.content(f"{top}/{name}").decode() for name in names] == names

    files.put(top.encode() + b"/caf\xe9", b"latin").expect(200)
    assert set(files.names(top)) == {*names, "caf\0e9"}
    assert files.post("read", path=f"{top}/caf\0e9", length=9).body == b"latin"
    assert files.sandbox.output_of(f"cat {top}/caf$(printf '\\351')") == "latin"
    assert files.write(f"{top}/{'x' * 256}", b"").refusal == (400, "invalid_request")


def test_permissions_are_those_of_the_named_user(files, top):
    secret = f"{top}/secret"
    files.write(secret, b"root's", user="root").expect(200)
    assert files.stat(secret)["owner_uid"] == 0
    files.sandbox.output_of(["chmod", "600", secret], user="root")
    for answer in (
        files.get(secret),
        files.write(secret, b"mine"),
        files.write(secret, b"mine", append=True),
        files.write("/etc/new", b""),
        files.post("list", path="/root"),
        files.post("remove", path="/etc/passwd"),
    ):
        assert answer.refusal == (403, "forbidden")
    assert files.content(secret, user="root") == b"root's"
    assert files.post("stat", path="/", user="absent").refusal == (400, "invalid_request")


def test_a_replaced_file_keeps_its_mode_its_owner_and_the_links_to_it(files, top):
    script = f"""cd {top}; echo old > mine; chown user mine; chmod 4750 mine; ln -s mine link
        ln -s new dangling; echo 'old and long' > shared; chmod 666 shared"""
    files.sandbox.output_of(script, user="root")
    files.write(f"{top}/link", b"1", user="root").expect(200)
    files.write(f"{top}/dangling", b"2").expect(200)
    files.write(f"{top}/shared", b"3").expect(200)
    found = {each["name"]: each for each in files.do("list", path=top)["entries"]}
    assert list(found) == ["dangling", "link", "mine", "new", "shared"]
    assert (found["mine"]["mode"], found["mine"]["owner_uid"]) == (0o4750, 1000)
    assert (found["shared"]["mode"], found["shared"]["owner_uid"]) == (0o666, 0)
    assert files.sandbox.output_of(f"cd {top}; cat mine new shared") == "123"


def test_a_replaced_file_keeps_its_access_list_and_extended_attributes(files, top):
    # The owner and the user 4321 may read and write, and the group and others nothing.
    program = f"""
import os, struct
entries = [(1, 6, -1), (2, 6, 4321), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
if not os.path.exists("{top}/f"):
    open("{top}/f", "w").close()
    os.setxattr("{top}/f", "system.posix_acl_access", access)
    os.setxattr("{top}/f", "user.colour", b"green")
print(os.getxattr("{top}/f", "system.posix_acl_access") == access)
print(os.getxattr("{top}/f", "user.colour").decode())
"""
    files.sandbox.output_of(["python3", "-c", program])
    files.write(f"{top}/f", b"new").expect(200)
    assert files.sandbox.output_of(["python3", "-c", program]).split() == ["True", "green"]


def test_the_files_of_proc_are_read_to_their_end_and_can_be_written(files):
    assert files.content("/proc/kallsyms").count(b"\n") > 10_000
    assert files.post("read", path="/proc/version", offset=1, length=4).body == b"inux"
    assert files.content("/sys/class/net/lo/mtu") == b"65536\n"
    setting = "/proc/sys/kernel/domainname"
    files.write(setting, b"example", user="root").expect(200)
    assert files.content(setting) == b"example\n"


def test_a_repeated_append_lands_once(files, top):
    path, key = f"{top}/log", unique()
    answers = at_once(lambda _: files.write(path, b"once", append=True, key=key), range(4))
    answers.append(files.write(path, b"once", append=True, key=key))
    assert [answer.expect(200) for answer in answers] == [{"bytes_written": 4}] * 5
    other = files.write(path, b"else", append=True, key=key)
    assert other.refusal == (409, "idempotency_conflict")
    files.write(path, b"+", append=True).expect(200)
    assert files.content(path) == b"once+"


def test_a_key_repeats_its_first_success_and_is_free_after_a_refusal(files, top):
    key = unique()
    move = {"old_path": f"{top}/a", "new_path": f"{top}/b", "key": key}
    assert files.post("rename", **move).status == 404
    files.do("mkdir", path=f"{top}/a", key=key)
    files.do("rename", **move)
    files.do("mkdir", path=f"{top}/a", key=key)
    files.do("rename", **move)
    assert files.names(top) == ["b"]
    for _ in range(2):
        files.do("mkdir", path=f"{top}/d")
        files.do("remove", path=f"{top}/d", key=key)
    assert files.names(top) == ["b", "d"]
    assert files.post("mkdir", path=f"{top}/c", key=key).refusal == (409, "idempotency_conflict")
    assert files.api.post(f"{files.sandbox.path}/files:mkdir", {"path": top}).status == 400


def test_a_batch_goes_in_order_or_changes_nothing(files, top):
    first = {"path": f"{top}/a", "data_base64": b64(b"1")}
    assert files.post("write_batch", entries=[first, {**first, "path": "/etc/x"}]).status == 403
    assert files.names(top) == []
    files.do("write_batch", entries=[first, {**first, "append": True}])
    assert files.content(f"{top}/a") == b"11"


def test_the_largest_write_and_read_work(files, top):
    data = bytes(range(256)) * (16 * MIB // 256)
    files.write(f"{top}/f", data).expect(200)
    assert summary(files.post("read", path=f"{top}/f", length=16 * MIB).body) == summary(data)
    files.do("remove", path=f"{top}/f")


EMPTY = {"path": "a", "data_base64": ""}


@pytest.mark.parametrize(
    ("verb", "fields", "status"),
    [
        ("stat", {}, 422),
        ("stat", {"path": ""}, 400),
        ("stat", {"path": "a\0b"}, 400),
        ("stat", {"path": "a\x002f"}, 400),
        ("stat", {"path": "C:\\Users"}, 400),
        ("stat", {"path": "a/" * 2049}, 400),
        ("list", {"path": "/", "depth": 0}, 400),
        ("list", {"path": "/etc/passwd"}, 400),
        ("read", {"path": "/etc/passwd"}, 422),
        ("read", {"path": "/etc/passwd", "length": 16 * MIB + 1}, 400),
        ("read", {"path": "/etc", "length": 1}, 400),
        ("read", {"path": "/dev/zero", "length": 1}, 400),
        ("write", {"path": "a"}, 422),
        ("write", {"path": "a", "data_base64": "!"}, 400),
        ("write", {**EMPTY, "path": "/tmp"}, 400),
        ("write_batch", {"entries": [EMPTY] * 257}, 400),
        ("write_batch", {"entries": [{**EMPTY, "append": True}], "parents": True}, 400),
        ("write_batch", {"entries": [{**EMPTY, "data_base64": "AAAA" * MIB}]}, 400),
        ("remove", {"path": "/"}, 400),
        ("modified", {"window_seconds": 1, "cursor": "1-1"}, 400),
        ("modified", {"since": "yesterday"}, 400),
        ("modified", {"cursor": "nonsense"}, 400),
        ("changes_enable", {"roots": ["/etc/passwd"]}, 400),
    ],
)
def test_a_bad_request_is_refused(files, verb, fields, status):
    assert files.post(verb, **fields).refusal == (status, "invalid_request")


def test_a_sandbox_that_sleeps_is_woken_only_if_its_policy_says_so(new_sandbox):
    sandbox = new_sandbox()
    sandbox.do("pause")
    refused = Files(sandbox).post("stat", path="/")
    assert (refused.status, refused.details["reason"]) == (409, "sandbox_not_running")
    policy = idle_policy(("1h", "pause"), wake_on=["access"])
    sandbox.update(auto_lifecycle={"mode": "set", "policy": policy})
    assert Files(sandbox).stat("/")["file_type"] == "directory"


def test_the_history_says_who_touched_what_but_not_the_content(new_sandbox):
    files = Files(new_sandbox())
    files.write("a", b"private").expect(200)
    files.do("rename", old_path="a", new_path="b")
    files.content("/home/user/b", user="root")
    assert files.get("absent").status == 404
    history = files.api.list(f"{files.sandbox.path}/history")
    assert [event["data"] for event in history if event["type"] == "sandbox.files_accessed"] == [
        {"verb": "write", "paths": ["a"], "user": "user", "bytes": 7, "steps": []},
        {"verb": "rename", "paths": ["a", "b"], "user": "user", "bytes": 0, "steps": []},
        {"verb": "read", "paths": ["/home/user/b"], "user": "root", "bytes": 7, "steps": []},
    ]
