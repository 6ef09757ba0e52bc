"""A command's output is exact, complete, and independent of its readers."""

import pytest

from harness.api import EVENT_STREAM
from harness.guest import MIB, Flood, Gate, summary
from harness.sse import OUTPUT_START
from harness.waiting import at_once, wait_until

EVERY_BYTE = "".join(f"\\{byte:03o}" for byte in range(256))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        pytest.param(["true"], b"", id="nothing"),
        pytest.param(["printf", "no newline"], b"no newline", id="no final newline"),
        pytest.param(["printf", EVERY_BYTE], bytes(range(256)), id="every byte"),
        pytest.param(["printf", r"\r\n\ndata: x\n\n"], b"\r\n\ndata: x\n\n", id="looks like SSE"),
        pytest.param("head -c 3000000 /dev/zero | tr '\\0' x", b"x" * 3_000_000, id="long line"),
        pytest.param(["printf", "%s|", "a b", "", "$x", "é"], "a b||$x|é|".encode(), id="argv"),
    ],
)
def test_output_is_exact(sandbox, command, expected):
    stream = sandbox.run(command)
    assert summary(stream.stdout) == summary(expected)
    assert stream.stderr == b""
    assert stream.ending == ("exited", 0)


def test_events_come_in_the_documented_order(sandbox):
    command = sandbox.command("echo out; echo error >&2; exit 3")
    stream = command.attach().finish()

    assert stream.headers["Cache-Control"] == "no-cache"
    assert stream.names[:2] == ["attached", "process_started"]
    assert stream.events[0].data["session_id"] == command.id
    assert stream.events[1].data["process_id"] == command.id
    assert (stream.stdout, stream.stderr) == (b"out\n", b"error\n")
    assert stream.ending == ("exited", 3)
    assert stream.exit["output_truncated"] is False
    assert stream.events[-1].data["reason"] == "backend_closed"
    assert [event for event in stream.events if event.id] == stream.named("stdout", "stderr")


def test_ids_count_bytes_and_seq_counts_chunks(sandbox):
    chunks = sandbox.run("seq 50000; seq 50000 >&2").named("stdout", "stderr")
    assert len(chunks) > 1
    position = OUTPUT_START
    for seq, chunk in enumerate(chunks, start=1):
        position += len(chunk.output)
        assert (chunk.id, chunk.data["seq"]) == (position, seq)


def test_output_arrives_while_the_command_runs(sandbox):
    gate = Gate(sandbox)
    command = sandbox.command(f"printf early; {gate.wait}; printf ' late'")
    stream = command.attach().read_until_stdout(b"early")
    assert not command.has_exited()
    gate.open()
    assert stream.finish().stdout == b"early late"


def test_one_request_creates_and_streams(sandbox):
    stream = sandbox.post_command("echo hello", headers=EVENT_STREAM).expect_stream(201).finish()
    assert stream.names[:3] == ["command", "attached", "process_started"]
    assert stream.events[0].id is None
    assert stream.events[0].data["command"]["session_id"] == stream.exit["process_id"]
    assert stream.stdout == b"hello\n"


def test_one_request_falls_back_to_json_if_the_command_cannot_start(sandbox):
    created = sandbox.post_command(["no-such-program"], headers=EVENT_STREAM).expect(201)
    assert created["sandbox_id"] == sandbox.id


def test_many_commands_at_once_keep_their_output_apart(sandbox):
    def run(number):
        return sandbox.run(f"yes {number} | head -n 40000; echo {number} >&2; exit {number}")

    for number, stream in enumerate(at_once(run, range(24))):
        assert summary(stream.stdout) == summary(b"%d\n" % number * 40000)
        assert stream.stderr == b"%d\n" % number
        assert stream.ending == ("exited", number)


def test_100_mib_pass_a_stalled_reader_without_filling_memory(workspace):
    # A server of its own, which has no freed memory from other tests to hide growth in.
    server = workspace.serve()
    sandbox = server.api.create()
    sandbox.run(Flood(2).argv)
    flood = Flood(100)
    command = sandbox.command(flood.argv)
    memory_before = server.memory_bytes()

    stalled = command.attach()
    reader = command.attach()
    memory_peak = max(server.memory_bytes() for _ in reader)
    assert summary(reader.stdout) == summary(flood.output)
    assert reader.ending == ("exited", 0)

    memory_peak = max(memory_peak, *(server.memory_bytes() for _ in stalled))
    assert summary(stalled.stdout) == summary(flood.output)
    assert stalled.ending == ("exited", 0)
    assert memory_peak - memory_before < 32 * MIB


def test_a_command_runs_on_with_no_reader(sandbox):
    gate = Gate(sandbox)
    # More than the guest's buffers hold, so the server has to keep collecting it.
    command = sandbox.command(f"printf first; {gate.wait}; head -c {8 * MIB} /dev/zero; exit 5")
    left = command.attach().read_until_stdout(b"first")
    left.close()
    gate.open()
    wait_until(command.has_exited, "the command exits")

    rest = command.attach(after=left.last_id).finish()
    assert summary(rest.stdout) == summary(bytes(8 * MIB))
    assert rest.ending == ("exited", 5)
