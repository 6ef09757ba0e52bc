"""Process and terminal sessions, and their WebSockets."""

import hashlib
import json
import signal

import pytest

from harness.api import EVENT_STREAM, bearer, unique, unknown_id
from harness.guest import Gate
from harness.sockets import Session, Socket, refusal_of, shell_session


@pytest.mark.parametrize("transport", ["header", "protocol", "frame"])
def test_each_transport_carries_the_token(api, sandbox, transport):
    session = shell_session(sandbox, "cat; echo oops >&2; exit 3", stdin=True)
    options = {
        "header": {"additional_headers": bearer(session.token)},
        "protocol": {"subprotocols": ["other", session.token]},
        "frame": {},
    }
    socket = Socket(api, session.attach_path, **options[transport])
    if transport == "frame":
        socket.send("attach", token=session.token)
    typed, closed = socket.type(b"\0\xffhello"), socket.send("close_stdin")
    assert socket.finish().exit_code == 3
    assert [frame["type"] for frame in socket.frames[:2]] == ["attached", "process_started"]
    assert (socket.output(), socket.output("stderr")) == (b"\0\xffhello", b"oops\n")
    assert socket.named("input_accepted") == [{"type": "input_accepted", "seq": typed, "offset": 7}]
    assert [frame["seq"] for frame in socket.named("control_accepted")] == [closed]
    assert socket.raw.close_code == 1000
    assert socket.raw.subprotocol == (session.token if transport == "protocol" else None)


def test_a_socket_without_the_right_token_starts_nothing(api, sandbox):
    session, other = shell_session(sandbox, "true"), shell_session(sandbox, "true")
    silent = Socket(api, session.attach_path)
    for first, code in [
        ({"type": "attach", "token": other.token}, "forbidden"),
        ({"type": "attach", "token": "dpt_" + "0" * 64}, "unauthenticated"),
        ({"type": "attach", "token": api.token}, "invalid_token"),
        ({"type": "attach"}, "attach_frame_invalid"),
        ({"type": "heartbeat", "seq": 1}, "attach_required"),
    ]:
        socket = Socket(api, session.attach_path)
        socket.raw.send(json.dumps(first))
        assert (socket.finish().errors, socket.raw.close_code) == ([code], 1008)
    wordy = Socket(api, session.attach_path)
    wordy.raw.send("x" * 5000)
    assert wordy.finish().raw.close_code == 1009
    wrong = {"additional_headers": bearer(other.token)}
    assert refusal_of(lambda: Socket(api, session.attach_path, **wrong)) == (403, "forbidden")
    assert refusal_of(lambda: Socket(api, f"{session.attach_path}?token={session.token}"))[0] == 400
    assert api.get(session.attach_path, headers=bearer(session.token)).status == 400
    assert silent.finish().errors == ["attach_deadline_exceeded"]
    assert api.get(session.path).expect(200)["state"] == "pending"


def test_sockets_that_have_shown_no_token_are_limited(api, sandbox):
    session = shell_session(sandbox, "echo in")
    strangers = [Socket(api, session.attach_path) for _ in range(65)]
    assert strangers[-1].finish().errors == ["too_many_unauthenticated_sockets"]
    assert session.attach().finish().output() == b"in\n"
    for stranger in strangers:
        stranger.raw.close()


def test_a_failure_to_start_is_told_on_each_transport(api, sandbox):
    session = Session(sandbox, "terminal", command=["/absent"])
    assert refusal_of(session.attach) == (404, "not_found")
    socket = Socket(api, session.attach_path)
    socket.send("attach", token=session.token)
    assert "'/absent' was not found" in socket.finish().frames[0]["message"]


def test_frames_that_do_not_apply_are_refused_one_by_one(sandbox):
    socket = shell_session(sandbox, "exec sleep 600").attach()
    for send, code in [
        (lambda: socket.type(b"x"), "input_not_supported"),
        (lambda: socket.send("resize", cols=1, rows=1), "resize_not_supported"),
        (lambda: socket.send("resize", cols=0, rows=1), "invalid_resize"),
        (lambda: socket.send("attach", token=""), "already_attached"),
        (lambda: socket.raw.send(b"x"), "binary_client_frames_not_supported"),
    ]:
        send()
        assert socket.read_until("error")["code"] == code
    assert socket.send("heartbeat") == socket.read_until("control_accepted")["seq"]
    socket.send("signal", signal=signal.SIGTERM)
    assert socket.finish().exit_code == 143


@pytest.mark.parametrize("text", ["{", "[]", '{"type":"dance"}', '{"type":"input","seq":1}'])
def test_a_frame_that_makes_no_sense_ends_the_socket(sandbox, text):
    socket = shell_session(sandbox, "sleep 5").attach()
    socket.raw.send(text)
    assert (socket.finish().errors, socket.raw.close_code) == (["invalid_frame"], 1008)


def test_a_signal_overtakes_input_that_is_not_read(sandbox):
    socket = shell_session(sandbox, "exec sleep 600", stdin=True).attach()
    socket.type(bytes(512 * 1024))
    socket.send("signal", signal=signal.SIGKILL)
    assert socket.finish().exit_code == 137


def test_a_reattachment_follows_live_output_or_resumes(sandbox):
    session = shell_session(sandbox, "cat", stdin=True)
    first = session.attach()
    first.type(b"one ")
    first.read_until_output(b"one ").send("close")
    assert first.finish().frames[-1] == {"type": "closed", "reason": "client_closed"}

    live, resumed = session.attach(), session.attach(output_offset=2)
    live.type(b"two ")
    live.type(b"two three", offset=4)
    live.type(b"gap", offset=99)
    assert "gap" in live.read_until("error")["message"]
    live.send("close_stdin")
    assert live.finish().output() == b"two three"
    assert (live.named("stdout")[0]["seq"], live.named("stdout")[-1]["offset"]) == (1, 13)
    assert resumed.finish().output() == b"e two three"


def test_input_survives_lost_links(new_sandbox):
    sandbox = new_sandbox()
    gate = Gate(sandbox)
    socket = shell_session(sandbox, f"{gate.wait}; md5sum", stdin=True).attach()
    data = hashlib.shake_128().digest(900_000)
    for start in range(0, len(data), 300_000):
        socket.type(data[start : start + 300_000])
    socket.send("close_stdin")
    socket.send("heartbeat")
    socket.read_until("control_accepted")
    sandbox.do("suspend")
    sandbox.do("wake")
    gate.open()
    assert socket.finish().output().split()[0].decode() == hashlib.md5(data).hexdigest()


def test_a_terminal_is_the_users_own_and_can_be_resized(sandbox):
    session = Session(sandbox, "terminal", size={"cols": 100, "rows": 30})
    assert (session.id[:5], session.created["attach"]["events_url"]) == ("term_", None)
    socket = session.attach()
    socket.type(b"echo $TERM $(stat -c %U $(tty)) $(stty size </dev/tty)\n")
    socket.read_until_output(b"xterm-256color user 30 100\r\n")
    socket.send("resize", cols=50, rows=10)
    socket.type(b"stty size >&2; cat\n")
    socket.read_until_output(b"10 50\r\n").send("close_stdin")
    assert socket.read_until("error")["code"] == "input_not_supported"
    socket.type(b"\x04exit 5\n")
    assert (socket.finish().exit_code, socket.output("stderr")) == (5, b"")
    assert session.attach(output_offset=0).finish().output() == socket.output()


def test_a_terminal_shows_all_that_was_written_before_the_exit(sandbox):
    socket = Session(sandbox, "terminal", command=["seq", "20000"]).attach().finish()
    assert socket.output().split() == [b"%d" % number for number in range(1, 20001)]


def test_only_a_socket_starts_a_command_with_a_pty(api, sandbox):
    pty = {"cols": 33, "rows": 11}
    assert sandbox.post_command("true", pty=pty, headers=EVENT_STREAM).details == {"field": "pty"}
    command = sandbox.command("stty size", pty=pty)
    assert command.try_attach().refusal == (400, "invalid_request")
    url = command.created["attach"]["url"]
    assert Socket(api, url, additional_headers=bearer(command.token)).finish().exit_code == 0
    assert command.attach().finish().stdout == b"11 33\r\n"


def test_a_fork_inherits_a_terminal(api, new_sandbox):
    sandbox = new_sandbox()
    socket = Session(sandbox, "terminal", command=[]).attach()
    socket.type(b"word=kept; echo $((6*7))\n")
    socket.read_until_output(b"42")
    (child,) = sandbox.fork()
    command = child.existing_command(child.processes()[0]["process_id"])
    copy = Socket(api, command.created["attach"]["url"], additional_headers=bearer(command.token))
    copy.type(b"echo $word; exit\n")
    assert b"kept\r\n" in copy.finish().output()

    ids = [Session(child, "terminal").id, shell_session(child, "true").id]
    listed = api.list(f"{child.path}/sessions", limit=2)
    assert [each["id"] for each in listed] == [ids[1], ids[0], command.id]
    assert {each["attach"] for each in listed} == {None}
    terminals = api.get(f"{child.path}/sessions?kind=terminal").expect(200)["data"]
    assert [each["scopes"] for each in terminals] == [["terminal:connect"]]


def test_a_watch_takes_a_socket_too(sandbox):
    folder = sandbox.output_of("mktemp -d")
    socket = Session(sandbox, "file-watch", path=folder).attach()
    sandbox.output_of(["mkdir", f"{folder}/new"])
    event = socket.read_until("file_event")
    assert (event["seq"], event["kind"], event["path"][-3:]) == (1, "created", "new")
    socket.send("close")
    assert socket.finish().frames[-1] == {"type": "closed", "reason": "client_closed"}


def test_a_sandboxs_sockets_are_limited(new_sandbox):
    session = shell_session(new_sandbox(), "sleep 600")
    sockets = [session.attach() for _ in range(512)]
    assert refusal_of(session.attach) == (429, "rate_limited")
    session.revoke()
    assert {socket.finish().frames[-1]["reason"] for socket in sockets} == {"revoked"}


def test_unknown_sessions_and_kinds_are_refused(api, sandbox):
    assert api.get(f"{sandbox.path}/sessions?kind=shell").details == {"field": "kind"}
    assert api.get(f"{sandbox.path}/sessions/nonsense").status == 400
    assert api.request("DELETE", f"{sandbox.path}/sessions/{unknown_id('term')}").status == 404


def test_revoking_closes_streams_and_leaves_the_process(api, sandbox):
    key, fields = unique(), {"command": ["sleep", "600"]}
    session = Session(sandbox, "process", key, **fields)
    command = sandbox.existing_command(session.id)
    socket, stream = session.attach(), command.attach()
    assert session.revoke()["state"] == session.revoke()["state"] == "revoked"
    closed = {"type": "closed", "reason": "revoked"}
    assert socket.finish().frames[-1] == stream.finish().events[-1].data == closed
    assert command.try_attach().refusal == refusal_of(session.attach) == (401, "unauthorized")
    replay = api.post(f"{sandbox.path}/process-sessions", fields, key=key)
    for answer in (replay, api.post(f"{session.path}:attach")):
        assert (answer.status, answer.details) == (409, {"reason": "session_ended"})
    assert not command.has_exited()
    command.kill().expect(200)


def test_a_server_that_shuts_down_closes_with_1012(workspace):
    server = workspace.serve(on_exit="keep")
    socket = Session(server.api.create(), "terminal").attach()
    assert server.stop(signal.SIGTERM) == 0
    assert socket.finish().raw.close_code == 1012
