"""Change tracking and watch sessions."""

import pytest

from harness.api import unique
from harness.files import Files


@pytest.fixture
def files(sandbox):
    files = Files(sandbox)
    yield files
    files.do("changes_disable")


def kinds_by_path(answer):
    return {file["path"]: set(file["kinds"]) for file in answer["files"]}


def changes_until(stream, path, top):
    """The stream's next changes, up to the first of `path`."""
    changes = []
    while (change := stream.read_until("file_event").data)["path"] != f"{top}/{path}":
        changes.append((change["kind"], change["path"].removeprefix(f"{top}/")))
    return changes


def test_changes_are_tracked_from_enabling_to_disabling(files, top):
    off = {"files": [], "monitoring_enabled": False, "overflowed": False}
    assert files.do("modified") == off
    files.sandbox.output_of(f"cd {top}; touch before doomed; mkdir sub")
    began = files.do("changes_enable", roots=[top])
    files.sandbox.output_of(f"cd {top}; rm doomed; echo >> before; mv sub moved; mkdir .git")
    files.write(f"{top}/moved/new", b"x").expect(200)
    assert files.do("changes_enable", roots=[top]) == began

    first = files.do("modified")
    assert kinds_by_path(first) == {
        "doomed": {"removed"},
        "before": {"modified"},
        "sub": {"renamed"},
        "moved": {"renamed"},
        "moved/new": {"created", "modified"},
    }
    assert {file["root"] for file in first["files"]} == {top}
    assert not first["overflowed"]

    files.write(f"{top}/moved/new", b"y").expect(200)
    assert kinds_by_path(files.do("modified", cursor=first["cursor"])) == {
        "moved/new": {"modified"}
    }
    assert len(files.do("modified", window_seconds=3600)["files"]) == 5
    assert len(files.do("modified", since="2001-01-01t00:00:00.123456+02:00")["files"]) == 5
    assert files.do("modified", since="2200-01-01T00:00:00Z")["files"] == []
    assert files.do("modified", user="root") == off

    assert files.do("changes_enable", enabled=False) == {"monitoring_enabled": False}
    assert files.do("modified") == off
    files.do("changes_enable", roots=[top])
    assert files.do("modified", cursor=first["cursor"])["overflowed"]


def test_globs_choose_what_is_tracked(files, top):
    files.do(
        "changes_enable",
        roots=[top],
        include_globs=["*.py", "docs/**/*.md", "/top.txt"],
        exclude_globs=["build/", "**/skip_*"],
        use_default_excludes=False,
    )
    tracked = {"a.py", "x/y/b.py", ".git/c.py", "docs/d.md", "docs/x/y/e.md", "top.txt"}
    ignored = {"a.c", "x/build/f.py", "x/skip_g.py", "h.md", "x/docs/i.md", "x/top.txt"}
    entries = [{"path": f"{top}/{path}", "data_base64": ""} for path in tracked | ignored]
    files.do("write_batch", entries=entries, parents=True)
    assert set(kinds_by_path(files.do("modified"))) == tracked


def test_a_journal_that_is_full_says_so(files):
    top = f"/dev/shm/{unique()}"
    files.do("mkdir", path=top)
    files.do("changes_enable", roots=[top])
    # Long paths, so that a few files fill it.
    script = """for level in $(seq 15); do mkdir $0; cd $0; done
        for number in $(seq 600); do : > $number; done"""
    files.sandbox.output_of(["sh", "-c", script, "x" * 250], cwd=top)
    answer = files.do("modified")
    assert answer["overflowed"]
    assert answer["retained_since"] > answer["observed_since"]
    assert 500 < len(answer["files"]) < 600
    assert not files.do("modified", cursor=answer["cursor"])["overflowed"]
    files.do("remove", path=top, recursive=True)


def test_a_recursive_watch_follows_new_folders_until_its_own_is_gone(files, top):
    stream = files.watch_session(top, recursive=True).attach()
    files.do("mkdir", path=f"{top}/a")
    assert changes_until(stream, "a", top) == []
    files.write(f"{top}/a/f", b"1").expect(200)
    files.sandbox.output_of(f"cd {top}; chmod 600 a/f; mv a/f g; rm g; mkdir end")
    assert changes_until(stream, "end", top) == [
        ("created", "a/f"),
        ("modified", "a/f"),
        ("chmod", "a/f"),
        ("renamed", "a/f"),
        ("renamed", "g"),
        ("removed", "g"),
    ]
    files.do("remove", path=top, recursive=True)
    assert stream.finish().events[-1].data["reason"] == "backend_closed"
    ids = [event.id for event in stream.events[1:]]
    assert ids == sorted(set(ids))


def test_a_watch_sees_no_more_than_it_was_asked_to(files, top):
    files.write(f"{top}/sub/f", b"", parents=True).expect(200)
    flat = files.watch_session(top).attach()
    single = files.watch_session(f"{top}/sub/f").attach()
    for path in ("sub/other", "sub/f", "end"):
        files.write(f"{top}/{path}", b"x").expect(200)
    assert changes_until(flat, "end", top) == []
    assert changes_until(single, "sub/f", top) == []
    flat.close()
    single.close()
    assert files.watch_session(f"{top}/absent").try_attach().refusal == (404, "not_found")
    assert files.watch_session("/root").try_attach().refusal == (403, "forbidden")


def test_a_resumed_watch_asks_for_a_resync_and_a_revoked_one_closes(files, top):
    session = files.watch_session(top)
    stream = session.attach(after=41)
    resync = stream.read_until("resync_required")
    assert (resync.id, resync.data["reason"]) == (42, "cursor_replay_unavailable")
    files.api.request("DELETE", f"{files.sandbox.path}/sessions/{session.id}").expect(200)
    assert stream.finish().events[-1].data == {"type": "closed", "reason": "revoked"}


def test_tracking_watches_and_keys_outlive_a_suspend_and_a_crash(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    files = Files(sandbox)
    files.do("changes_enable")
    stream = files.watch_session(".").attach()
    sandbox.do("suspend")
    sandbox.do("wake")
    assert stream.read_until("resync_required").data["reason"] == "file_watch_restarted"
    append = {"append": True, "key": unique()}
    files.write("log", b"once", **append).expect(200)
    assert changes_until(stream, "log", "/home/user") == []
    stream.close()

    server.crash_and_restart()
    files.write("log", b"once", **append).expect(200)
    assert files.content("log") == b"once"
    files.write("/tmp/later", b"").expect(200)
    changed = [(file["root"], file["path"]) for file in files.do("modified")["files"]]
    assert changed == [("/home/user", "log"), ("/tmp", "later")]

    stream = files.watch_session(".").attach()
    sandbox.delete()
    assert stream.finish().names[-1] == "closed"
