"""Stored output can be read again from any position."""

import pytest

from harness.damage import log_tool
from harness.guest import MIB, Flood, summary
from harness.sse import OUTPUT_START


@pytest.fixture(scope="module")
def command(sandbox):
    return sandbox.command(
        "for n in 1 2 3; do seq 9000; echo error $n >&2; sleep 0.05; done; exit 4"
    )


@pytest.fixture(scope="module")
def whole(command):
    return command.attach().finish()


def resync_reasons(stream):
    return [event.data["reason"] for event in stream.named("resync_required")]


@pytest.mark.parametrize("after", [None, "", OUTPUT_START])
def test_a_later_attachment_replays_everything(command, whole, after):
    again = command.attach(after).finish()
    assert again.names[:2] == ["attached", "process_started"]
    assert (again.stdout, again.stderr, again.exit) == (whole.stdout, whole.stderr, whole.exit)
    assert resync_reasons(again) == []


def test_every_id_and_every_byte_is_a_place_to_resume(command, whole):
    ids = {event.id for event in whole.named("stdout", "stderr")}
    assert len(ids) > 1
    output = whole.output
    for after in sorted(ids | {id - 1 for id in ids} | {OUTPUT_START + 1}):
        rest = command.attach(after).finish()
        assert summary(rest.output) == summary(output[after - OUTPUT_START :])
        assert rest.ending == ("exited", 4)
        assert resync_reasons(rest) == []


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (0, "cursor_replay_unavailable"),
        (OUTPUT_START - 1, "cursor_replay_unavailable"),
        (OUTPUT_START + 10**9, "cursor_out_of_window"),
    ],
)
def test_an_id_outside_the_output_asks_for_a_resync(command, whole, after, reason):
    stream = command.attach(after).finish()
    assert resync_reasons(stream) == [reason]
    assert stream.names[2] == "resync_required"
    assert stream.events[2].id is not None
    assert summary(stream.output) == summary(whole.output)


@pytest.mark.parametrize("after", ["next", "-1", "1.5", "7x", 2**53, 2**64 + 1])
def test_an_impossible_id_is_refused(command, after):
    assert command.try_attach(after).refusal == (400, "invalid_request")


def test_past_the_limit_the_oldest_output_goes(workspace):
    server = workspace.serve(output_limit_mib=1)
    sandbox = server.api.create()
    flood = Flood(12)
    command = sandbox.command(flood.argv)
    assert command.attach().finish().ending == ("exited", 0)

    late = command.attach(after=OUTPUT_START + 1).finish()
    kept = late.stdout
    assert resync_reasons(late) == ["cursor_out_of_window"]
    assert late.exit["output_truncated"] is True
    assert late.last_id == OUTPUT_START + len(flood.output)
    assert 0 < len(kept) < 4 * MIB
    assert summary(kept) == summary(flood.output[-len(kept) :])
    stored = (server.data_dir / "output" / sandbox.id).glob("proc_*/*")
    assert 0 < sum(file.stat().st_blocks * 512 for file in stored) < 4 * MIB

    log_tool(workspace, "verify")
    oldest = min((server.data_dir / "output" / sandbox.id / command.id).iterdir())
    oldest.unlink()
    verified = workspace.run("log", "verify", "--data-dir", "data")
    assert (verified.returncode, b"has lost all before" in verified.stderr) == (1, True)


def test_the_timeline_shows_key_events_unless_asked_for_all(workspace, server):
    sandbox = server.api.create()
    sandbox.output_of("echo hello")
    for action in ("pause", "resume", "rm"):
        assert workspace.run(action, sandbox.id, env=server.api.settings).returncode == 0

    def replay(*flags):
        done = workspace.run("replay", sandbox.id, "--data-dir", server.data_dir, *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def rows(timeline):
        return timeline.partition("\n\n")[0].splitlines()[1:]

    brief, full = replay(), replay("--all")
    for told in ("created the sandbox", "echo hello", "exited with 0", "running -> paused"):
        assert told in brief
    for bookkeeping in ("queued the", "the operation began", "the command is starting"):
        assert (bookkeeping in brief, bookkeeping in full) == (False, True)
    left_out = len(rows(full)) - len(rows(brief))
    assert f"{left_out} bookkeeping events are left out; --all shows them" in brief
    assert "left out" not in full
    assert len(replay("--json").splitlines()) == len(rows(full))
