"""Watching a directory through E2B's Python SDK: polled when it is sync, streamed when async."""

import asyncio

import pytest
from e2b import (
    AsyncSandbox,
    FileNotFoundException,
    InvalidArgumentException,
    NotFoundException,
    RateLimitException,
    Sandbox,
)

from harness.waiting import DEADLINE_SECONDS
from sdk import point_sdk_at


def summary(events):
    return [(event.type.value, event.name) for event in events]


def test_a_watcher_has_every_event_that_came_before_the_poll(sandbox, folder):
    shallow = sandbox.files.watch_dir(folder)
    deep = sandbox.files.watch_dir(folder, recursive=True, include_entry=True)
    sandbox.files.make_dir(f"{folder}/new")
    assert summary(deep.get_new_events()) == [("create", "new"), ("chmod", "new")]
    sandbox.files.write(f"{folder}/new/a", "12345")
    events = deep.get_new_events()
    assert summary(events) == [("create", "new/a"), ("chmod", "new/a"), ("write", "new/a")]
    assert (events[-1].entry.path, events[-1].entry.size) == (f"{folder}/new/a", 5)

    sandbox.files.rename(f"{folder}/new/a", f"{folder}/b")
    sandbox.files.remove(f"{folder}/b")
    assert summary(deep.get_new_events()) == [("rename", "new/a"), ("create", "b"), ("remove", "b")]
    assert deep.get_new_events() == []
    events = shallow.get_new_events()
    assert {(event.name, event.entry) for event in events} == {("new", None), ("b", None)}
    shallow.stop()
    deep.stop()
    with pytest.raises(NotFoundException, match="no watcher"):
        deep.stop()


def test_only_a_directory_can_be_watched(sandbox):
    with pytest.raises(FileNotFoundException):
        sandbox.files.watch_dir("absent")
    with pytest.raises(InvalidArgumentException):
        sandbox.files.watch_dir("/etc/passwd")


def test_a_watcher_that_overflows_says_so_once_and_goes_on(sandbox, folder):
    watcher = sandbox.files.watch_dir(folder)
    sandbox.commands.run("for i in {1..5001}; do echo >&3; echo >&4; done 3>a 4>b", cwd=folder)
    with pytest.raises(RateLimitException, match="events are lost"):
        watcher.get_new_events()
    sandbox.files.remove(f"{folder}/a")
    assert summary(watcher.get_new_events()) == [("remove", "a")]
    watcher.stop()


def test_watchers_are_limited_and_outlive_a_pause_and_a_crash(workspace, monkeypatch):
    server = workspace.serve()
    point_sdk_at(server, monkeypatch)
    sandbox = Sandbox.create("seed")
    watchers = [sandbox.files.watch_dir("~") for _ in range(64)]
    with pytest.raises(RateLimitException, match="64 watchers"):
        sandbox.files.watch_dir("~")
    watchers[0].stop()
    newest = sandbox.files.watch_dir("~")
    with pytest.raises(NotFoundException):
        watchers[0].stop()
    watchers[1].stop()

    sandbox.files.make_dir("before")
    sandbox.pause()
    sandbox.connect()
    server.crash_and_restart()
    point_sdk_at(server, monkeypatch)
    files = Sandbox.connect(sandbox.sandbox_id).files
    files.remove("before")
    # The server has new ports, which the old handle does not know.
    moved = files.watch_dir("/tmp")
    moved._watcher_id = newest._watcher_id
    assert [kind for kind, _ in summary(moved.get_new_events())] == ["create", "chmod", "remove"]


def test_a_stream_brings_events_until_its_directory_is_removed(sandbox, folder):
    async def scenario():
        files = (await AsyncSandbox.connect(sandbox.sandbox_id)).files
        with pytest.raises(FileNotFoundException):
            await files.watch_dir(f"{folder}/absent", print)
        events, ended = [], asyncio.Future()
        await files.watch_dir(folder, events.append, ended.set_result, timeout=DEADLINE_SECONDS)
        await files.write(f"{folder}/é", "x")
        await files.remove(folder)
        assert await ended is None
        return summary(events)

    kinds = ["create", "chmod", "write", "remove"]
    assert asyncio.run(scenario()) == [*((kind, "é") for kind in kinds), ("remove", ".")]
