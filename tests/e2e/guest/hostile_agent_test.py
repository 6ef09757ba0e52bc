"""Whatever an agent sends, it costs the server bounded memory and harms no other sandbox."""

import contextlib
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.api import failure_of
from harness.guest import MIB
from harness.settings import VMM
from harness.stand_in import (
    CREDIT,
    DATA,
    HEADER,
    PAYLOAD_BYTES_MAX,
    REQUEST,
    RESULT,
    WINDOW_BYTES,
    StandIn,
    frame,
)
from harness.waiting import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        VMM != "qemu",
        reason="the stand-in takes the place of QEMU's link socket",
    ),
]

BOOT_TIMEOUT_SECONDS = 3
GROWTH_BYTES_MAX = 64 * MIB
# A server that kept even half of this would break the bound.
FLOOD_BYTES = 2 * GROWTH_BYTES_MAX
VIOLATION = "guest_protocol_violation"
SILENCE = "guest_unresponsive"


@pytest.fixture(scope="module")
def server(module_workspace):
    return module_workspace.serve(boot_timeout=BOOT_TIMEOUT_SECONDS, output_limit_mib=16)


@pytest.fixture(scope="module")
def bystander(server):
    """A command that echoes its input, and runs through all the tests."""
    command = server.api.create().command(["cat"], stdin=True)
    command.input(0, b"first\n").expect(200)
    stream = command.attach().read_until_stdout(b"first\n")

    def assert_unharmed():
        offset = len(stream.stdout)
        line = f"alive at {offset}\n".encode()
        command.input(offset, line).expect(200)
        stream.read_until_stdout(line)

    yield assert_unharmed
    assert command.sandbox.output_of("echo fine") == "fine"


def peak_memory_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


@pytest.fixture
def infest(server, bystander):
    """Makes paused sandboxes whose agent is a script. Afterwards, checks what every test shows."""
    victims = []

    def make(script):
        victim = server.api.create()
        victim.do("pause")
        victim.agent = StandIn(server, victim, script)
        victims.append(victim)
        return victim

    # This starts the peak afresh, from what is resident now.
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    before = peak_memory_bytes(server)
    yield make
    try:
        bystander()
        for victim in victims:
            victim.delete()
            assert server.vm_pids(victim) == []
            assert not server.vm_folder(victim).exists()
        assert peak_memory_bytes(server) - before < GROWTH_BYTES_MAX
    finally:
        for victim in victims:
            victim.agent.close()


def assert_ended(server, victim, code, cause=""):
    victim.await_state("failed")
    reason = victim.read()["state_reason"]
    assert reason["code"] == code
    assert cause in reason["message"]
    assert server.vm_pids(victim) == []


def oversize(stream):
    return HEADER.pack(PAYLOAD_BYTES_MAX + 1, stream, RESULT)


def huge(stream):
    return HEADER.pack(2**32 - 1, stream, RESULT)


def malformed_json(stream):
    return frame(RESULT, stream, b'{"ok": \xff')


def deep_nesting(stream):
    return frame(RESULT, stream, b'{"ok":' + b"[" * 32000 + b"]" * 32000 + b"}")


def unknown_stream(stream):
    return frame(RESULT, stream + 1000, {"ok": {}})


def unknown_version(stream):
    return frame(RESULT, stream, {"ok": {"version": 1000}})


def request_to_the_host(stream):
    return frame(REQUEST, stream, {"op": "run"})


def impossible_exit(stream):
    return frame(RESULT, stream, {"ok": {"code": 256}})


def past_its_credit(stream):
    # The server credits what it has stored, so this has to outrun the disk.
    return frame(DATA, stream, b"\1" * PAYLOAD_BYTES_MAX) * (32 * WINDOW_BYTES // PAYLOAD_BYTES_MAX)


ANY_TIME = [(malformed_json, "JSON"), (deep_nesting, "nest"), (unknown_stream, "unknown stream")]


@pytest.mark.parametrize(
    ("offence", "cause"), [*ANY_TIME, (huge, "size limit"), (unknown_version, "no known protocol")]
)
def test_a_bad_frame_in_the_handshake_ends_the_guest(server, infest, offence, cause):
    def script(link):
        link.send(offence(link.await_request("hello")))
        link.rest()

    victim = infest(script)
    assert failure_of(victim.attempt("resume")) == ("operation_failed", VIOLATION)
    assert_ended(server, victim, VIOLATION, cause)


@pytest.mark.parametrize(
    ("offence", "cause"),
    [
        *ANY_TIME,
        (oversize, "size limit"),
        (request_to_the_host, "only hosts send"),
        (impossible_exit, "out of range"),
        (past_its_credit, "past its credit"),
    ],
)
def test_a_bad_frame_in_a_command_ends_the_guest(server, infest, offence, cause):
    def script(link):
        link.send(offence(link.start_command()))
        link.rest()

    victim = infest(script)
    victim.do("resume")
    command = victim.command(["true"])
    stream = command.try_attach().stream
    assert_ended(server, victim, VIOLATION, cause)
    assert stream.finish().exit["reason"] == VIOLATION


def test_an_agent_may_send_a_byte_at_a_time(infest):
    def script(link):
        send = link.send

        def drip(data):
            for byte in data:
                send(bytes([byte]))
                link.rest(0.001)

        link.send = drip
        stream = link.start_command()
        link.send(frame(DATA, stream, b"\1slow") + frame(RESULT, stream, {"ok": {"code": 7}}))
        link.serve()

    victim = infest(script)
    victim.do("resume")
    stream = victim.run(["true"])
    assert (stream.stdout, stream.ending) == (b"slow", ("exited", 7))


def test_a_handshake_that_is_lost_is_made_again(workspace):
    server = workspace.serve()
    victim = server.api.create()
    victim.do("pause")

    def script(link):
        if link.number > 1:
            link.shake_hands()
            link.serve()
        link.read_marker()
        while True:
            link.read_frame()

    with contextlib.closing(StandIn(server, victim, script)) as agent:
        victim.do("resume")
        assert agent.links == 2


def silence(link):
    link.rest()


def cut(link):
    link.read_marker()


def noise(link):
    # All but the marker's last digit, so that the search for it always has a match under way.
    almost = link.read_marker()[:-1] + b"?"
    for _ in range(FLOOD_BYTES // MIB):
        link.send(almost * (MIB // len(almost)))
    while True:
        link.send(almost)
        link.rest(0.01)


def a_frame_that_never_ends(link):
    link.shake_hands()
    link.send(HEADER.pack(PAYLOAD_BYTES_MAX, 1, RESULT))
    while True:
        link.send(b" ")
        link.rest(0.01)


def frames_that_answer_nothing(link):
    link.shake_hands()
    late = frame(DATA, 1, b"\1" * PAYLOAD_BYTES_MAX)
    for _ in range(FLOOD_BYTES // PAYLOAD_BYTES_MAX):
        link.send(late)
    while True:
        link.send(late)
        link.rest(0.01)


def never_reading(link):
    link.start_command()
    link.rest()


def after_one_good_link(script):
    return lambda link: link.shake_hands() if link.number == 1 else script(link)


def await_flood(victim, bystander, total_bytes=FLOOD_BYTES):
    def is_over():
        bystander()
        return victim.agent.sent_bytes >= total_bytes

    wait_until(is_over, "the server has read the flood")


def test_a_resume_that_gets_no_handshake_fails_without_filling_memory(server, infest, bystander):
    silent, cutting, noisy = infest(silence), infest(cut), infest(noise)
    resumes = {victim: victim.begin("resume") for victim in (silent, cutting, noisy)}
    await_flood(noisy, bystander)
    for victim, resume in resumes.items():
        assert failure_of(server.api.await_operation(resume)) == ("operation_failed", SILENCE)
        assert_ended(server, victim, SILENCE)


def test_agents_that_stop_answering_are_ended_without_filling_memory(server, infest, bystander):
    """Each takes a few timeouts, so they all run at once."""
    deaf = infest(never_reading)
    quiet = [infest(after_one_good_link(script)) for script in (silence, cut)]
    quiet.append(infest(a_frame_that_never_ends))
    loud = [infest(after_one_good_link(noise)), infest(frames_that_answer_nothing)]
    for victim in (deaf, *quiet, *loud):
        victim.do("resume")

    with ThreadPoolExecutor() as pool:
        # More than the socket takes, so that the server's write is stuck.
        stuck = pool.submit(deaf.command(["cat"], stdin=True).input, 0, bytes(MIB))
        for victim in loud:
            await_flood(victim, bystander)
        assert stuck.result().refusal == (409, "conflict")
    for victim in (deaf, *quiet, *loud):
        assert_ended(server, victim, SILENCE)


def test_a_sandbox_can_be_deleted_while_its_handshake_hangs(infest):
    victim = infest(silence)
    victim.begin("resume")
    wait_until(lambda: victim.agent.links, "the server dials")


@pytest.mark.parametrize(
    ("payloads", "total_bytes"),
    [
        pytest.param([b"\1" * (1 + WINDOW_BYTES // 32)], FLOOD_BYTES, id="large frames"),
        # These cannot be joined, so each byte takes many times its size to hold.
        pytest.param([b"\1o", b"\2e"], 22 * MIB, id="single bytes on alternate channels"),
    ],
)
def test_endless_output_flows_without_filling_memory(infest, bystander, payloads, total_bytes):
    def script(link):
        stream = link.start_command()
        frames = b"".join(frame(DATA, stream, payload) for payload in payloads)
        step = sum(len(payload) - 1 for payload in payloads)
        sent = credited = 0
        while True:
            count = (credited + WINDOW_BYTES - sent) // step
            link.send(frames * count)
            sent += step * count
            credited = int.from_bytes(link.serve_until(CREDIT)[1], "little")

    victim = infest(script)
    victim.do("resume")
    unread = victim.command(["yes"]).attach()
    await_flood(victim, bystander, total_bytes)
    assert victim.state_and_reason == ("running", None)
    unread.close()


def test_links_that_are_cut_at_once_do_not_make_the_server_spin(server, infest):
    def descriptor_count():
        return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))

    victim = infest(lambda link: link.shake_hands())
    before, began = descriptor_count(), time.monotonic()
    victim.do("resume")
    wait_until(lambda: victim.agent.links > 50, "the server has dialled again and again")
    # It waits 20 ms each time, and a slow host only makes that longer.
    assert time.monotonic() - began > 50 * 0.02
    assert descriptor_count() < before + 25
    assert victim.state == "running"
