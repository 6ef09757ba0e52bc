"""How commands end, and what becomes of their descendants."""

import signal

import pytest

from harness.api import unique, unknown_id
from harness.guest import MIB, Gate, summary
from harness.waiting import wait_until

# Prints the pids of three children: a plain one, one in a new session, and an orphan in another.
FAMILY = """
sleep 600 & echo $!
setsid sleep 600 & echo $!
(setsid sleep 600 & echo $!)
echo ready
wait
"""


def children_in(stream):
    pids = stream.stdout.decode().split()[:-1]
    assert len(pids) == 3
    return set(pids)


def guest_pids(sandbox):
    """Zombies count too."""
    return set(sandbox.output_of(["ls", "/proc"]).split())


def test_a_background_child_outlives_the_command_and_can_write(sandbox):
    gate, file = Gate(sandbox), f"/tmp/{unique()}"
    # More than a pipe holds, so the child blocks unless someone reads.
    child = f"{gate.wait}; head -c {3 * MIB} /dev/zero && echo late >&2 && echo wrote > {file}"
    command = sandbox.command(f"({child}) & echo started")
    assert command.attach().finish().ending == ("exited", 0)

    gate.open()
    wait_until(lambda: sandbox.run(["cat", file]).stdout == b"wrote\n", "the child has written")
    assert command.attach().finish().output == b"started\n"


def test_output_that_passes_through_a_filter_comes_before_the_exit(sandbox):
    stream = sandbox.run(["bash", "-c", f"exec > >(tee /tmp/{unique()}) 2>&1; echo a; echo b"])
    assert (stream.stdout, stream.ending) == (b"a\nb\n", ("exited", 0))


@pytest.mark.lab
def test_what_descendants_print_after_the_exit_is_kept(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    gate = Gate(sandbox)
    command = sandbox.command(f"({gate.wait}; seq 300000; echo last >&2) & echo hi; exit 3")
    stream = command.attach().finish()
    assert (stream.output, stream.ending) == (b"hi\n", ("exited", 3))
    assert sandbox.processes() == []

    server.crash_and_restart()
    (child,) = sandbox.fork()
    printed = b"".join(b"%d\n" % number for number in range(1, 300001))

    def logs(*arguments):
        done = workspace.run("logs", *arguments, env=server.api.settings)
        assert done.returncode == 0, done.stderr
        return summary(done.stdout), done.stderr

    gate.open()
    late = sandbox.existing_command(stream.exit["late_session_id"]).attach().finish()
    assert (summary(late.stdout), late.stderr) == (summary(printed), b"last\n")
    gate.open(child)
    wait_until(lambda: logs(child.id) == (summary(printed), b"last\n"), "the copy has it too")
    sandbox.delete()
    for arguments in ((sandbox.id,), (sandbox.id, command.id)):
        assert logs(*arguments) == (summary(b"hi\n" + printed), b"last\n")


def test_killing_the_session_of_late_output_ends_the_descendants(sandbox):
    stream = sandbox.run("for n in 1 2 3; do setsid sleep 600 & echo $!; done; echo ready")
    late = sandbox.existing_command(stream.exit["late_session_id"])
    late.kill().expect(200)
    assert "late_session_id" not in late.attach().finish().exit
    wait_until(lambda: not children_in(stream) & guest_pids(sandbox), "the children are gone")
    assert "late_session_id" not in sandbox.run("sleep 1 > /dev/null 2>&1 & echo hi").exit


def test_a_timeout_keeps_the_output_and_ends_all_descendants(sandbox):
    stream = sandbox.run(FAMILY, timeout="5s")
    assert stream.ending == ("timed_out", 124)
    assert stream.stdout.endswith(b"ready\n")
    wait_until(lambda: not children_in(stream) & guest_pids(sandbox), "the children are gone")


def test_a_command_that_ends_in_time_keeps_its_exit_code(sandbox):
    assert sandbox.run("exit 124", timeout="1.5m").ending == ("exited", 124)


def test_orphans_leave_no_zombies(sandbox):
    orphans = set(sandbox.output_of("for n in 1 2 3 4 5; do (sleep 0.2 & echo $!); done").split())
    assert len(orphans) == 5
    wait_until(lambda: not orphans & guest_pids(sandbox), "the orphans are reaped")


def test_kill_ends_all_descendants(sandbox):
    command = sandbox.command(FAMILY)
    stream = command.attach().read_until_stdout(b"ready\n")
    assert children_in(stream) <= guest_pids(sandbox)
    command.kill().expect(200)
    assert stream.finish().ending == ("signaled", 137)
    wait_until(lambda: not children_in(stream) & guest_pids(sandbox), "the children are gone")


def test_a_signal_goes_to_the_main_process_only(sandbox):
    command = sandbox.command(FAMILY)
    stream = command.attach().read_until_stdout(b"ready\n")
    command.signal(signal.SIGTERM).expect(200)
    assert stream.finish().ending == ("signaled", 143)
    assert stream.exit["signal"] == command.process()["signal"] == 15
    # This fails if any of them is gone already.
    assert sandbox.run(["kill", *children_in(stream)]).ending == ("exited", 0)


def test_each_signal_is_delivered(sandbox):
    command = sandbox.command(
        "trap 'n=$((n + 1)); echo got $n' USR1; trap 'exit 9' INT; echo ready;"
        "while :; do sleep 0.1; done"
    )
    stream = command.attach().read_until_stdout(b"ready\n")
    for count in (1, 2):
        command.signal(signal.SIGUSR1).expect(200)
        stream.read_until_stdout(b"got %d\n" % count)
    command.signal(signal.SIGINT).expect(200)
    assert stream.finish().ending == ("exited", 9)


def test_an_exited_process_stays_readable_and_ignores_signals(sandbox):
    command = sandbox.command("echo $$; exit 7", cwd="/tmp", user="root")
    stream = command.attach().finish()
    command.signal(signal.SIGTERM).expect(200)
    command.kill().expect(200)

    process = command.process()
    assert process["pid"] == stream.events[1].data["pid"] == int(stream.stdout)
    assert process["command"] == ["sh", "-c", "echo $$; exit 7"]
    assert (process["cwd"], process["user"], process["state"]) == ("/tmp", "root", "exited")
    assert (process["exit_status"], process["exit_code"]) == ("exited", 7)


def test_the_list_holds_running_processes_in_order_of_id(new_sandbox, api):
    sandbox = new_sandbox()
    sandbox.run(["true"])
    sandbox.command(["true"])
    running = [sandbox.command(["sleep", "600"]) for _ in range(3)]
    for command in running:
        command.attach().read_until("process_started")

    pages = list(api.pages(f"{sandbox.path}/processes", limit=2))
    ids = sorted(command.id for command in running)
    assert [[process["process_id"] for process in page] for page in pages] == [ids[:2], ids[2:]]
    assert "exit_code" not in pages[0][0]


def test_running_out_of_memory_is_named(new_sandbox):
    sandbox = new_sandbox()
    stream = sandbox.run(["python3", "-c", "kept = []\nwhile True: kept.append(b'x' * 2**24)"])
    assert stream.ending == ("signaled", 137)
    assert stream.exit["reason"] == "out_of_memory"
    assert sandbox.output_of("echo fine") == "fine"


@pytest.mark.parametrize(("method", "verb"), [("GET", ""), ("POST", ":kill")])
@pytest.mark.parametrize("process_id", [unknown_id("proc"), "opaque"], ids=["unknown", "opaque"])
def test_an_unknown_process_is_not_found(sandbox, api, method, verb, process_id):
    answer = api.request(method, f"{sandbox.path}/processes/{process_id}{verb}")
    assert answer.refusal == (404, "not_found")
