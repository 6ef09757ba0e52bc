"""Standard input through `:input`."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from harness.guest import MIB, Flood, Gate, summary


def test_input_starts_the_command_and_is_answered_live(sandbox):
    command = sandbox.command(["cat"], stdin=True)
    command.input(0, b"one\n").expect(200)
    stream = command.attach().read_until_stdout(b"one\n")
    command.input(4, b"two\n").expect(200)
    stream.read_until_stdout(b"two\n")
    command.input(8, close=True).expect(200)
    assert stream.finish().stdout == b"one\ntwo\n"
    assert stream.ending == ("exited", 0)


def test_large_binary_input_is_exact(sandbox):
    data = Flood(3).output
    command = sandbox.command(["cat"], stdin=True)
    for offset in range(0, len(data), MIB):
        command.input(offset, data[offset : offset + MIB]).expect(200)
    command.input(len(data), close=True).expect(200)
    assert summary(command.attach().finish().stdout) == summary(data)


def test_a_repeat_is_harmless_and_a_gap_is_refused(sandbox):
    command = sandbox.command(["cat"], stdin=True)
    command.input(0, b"abc").expect(200)
    command.input(0, b"abc").expect(200)
    assert command.input(4, b"e").refusal == (409, "conflict")
    command.input(1, b"bcd", close=True).expect(200)
    assert command.attach().finish().stdout == b"abcd"


def test_a_repeat_waits_behind_a_request_whose_client_has_gone(sandbox):
    gate, data = Gate(sandbox), b"x" * MIB
    command = sandbox.command(f"head -c 1; {gate.wait}; wc -c", stdin=True)
    command.input(0).expect(200)
    stream = command.attach()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(command.input, 0, data)
        stream.read_until_stdout(b"x")
        repeat = pool.submit(command.input, 0, data, close=True)
        assert not wait([repeat], timeout=1).done
        gate.open()
        assert (first.result().status, repeat.result().status) == (200, 200)
    assert stream.finish().stdout == b"x%d\n" % (MIB - 1)


def test_input_needs_the_command_to_ask_for_it(sandbox):
    assert sandbox.command(["cat"]).input(0, b"abc").refusal == (409, "conflict")


@pytest.mark.parametrize("stdin", [False, True])
def test_a_command_started_by_its_stream_has_no_input(sandbox, stdin):
    stream = sandbox.run(["cat"], stdin=stdin)
    assert (stream.stdout, stream.ending) == (b"", ("exited", 0))


@pytest.mark.parametrize(
    ("body", "status"),
    [
        pytest.param({"data_base64": "YQ=="}, 422, id="no offset"),
        pytest.param({"offset": 0, "close": "yes"}, 422, id="close is text"),
        pytest.param({"offset": 0, "data_base64": "not base64!"}, 400, id="bad base64"),
        pytest.param({"offset": 0, "data_base64": "AAAA" * (MIB // 3 + 1)}, 400, id="over 1 MiB"),
    ],
)
def test_bad_input_is_refused(sandbox, api, body, status):
    command = sandbox.command(["cat"], stdin=True)
    assert api.post(f"{command.process_path}:input", body).refusal == (status, "invalid_request")
