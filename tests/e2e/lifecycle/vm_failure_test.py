"""A VM that dies or never boots is reported with the reason, and can be deleted."""

import pytest

from harness.vms import kill_processes_in
from harness.waiting import wait_until


def assert_failed_and_deletable(server, sandbox):
    read = sandbox.read()
    assert (read["state"], read["failure_code"]) == ("failed", "runtime_failure")
    assert read["state_reason"]["code"]
    assert read["state_reason"]["message"]
    refused = sandbox.post_command(["true"])
    assert refused.refusal == (409, "conflict")
    assert refused.details == {"reason": "sandbox_not_running", "state": "failed"}
    wait_until(lambda: not server.vm_pids(sandbox), "the VM's process ends")

    sandbox.delete()
    assert not server.vm_folder(sandbox).exists()


def terminal_error_of(sandbox):
    operation = sandbox.await_create()
    assert operation["state"] == "failed"
    assert operation["terminal_error"]["reason"]
    return operation["terminal_error"]


def test_a_vmm_that_exits_fails_the_create(workspace, qemu):
    server = workspace.serve(env=qemu.env)
    with qemu.failing():
        sandbox = server.api.begin_create()
        assert qemu.COMPLAINT in terminal_error_of(sandbox)["message"]
    assert_failed_and_deletable(server, sandbox)
    assert server.api.create().output_of("echo fine") == "fine"


def test_a_vm_that_never_boots_fails_the_create(workspace, qemu):
    server = workspace.serve(env=qemu.env, boot_timeout=2)
    with qemu.held():
        sandbox = server.api.begin_create()
        assert terminal_error_of(sandbox)["message"]
        assert_failed_and_deletable(server, sandbox)


@pytest.mark.lab
def test_a_killed_vm_ends_its_commands_and_no_others(server, sandbox, new_sandbox):
    victim = new_sandbox()
    pending = victim.command(["true"])
    stream = victim.command("echo before; sleep 600").attach().read_until_stdout(b"before\n")
    kill_processes_in(server.vm_folder(victim))

    assert stream.finish().ending == ("unknown", 1)
    assert stream.exit["reason"] == "vmm_exited"
    victim.await_state("failed")
    assert victim.state_and_reason == ("failed", "vmm_exited")
    assert pending.try_attach().refusal == (409, "conflict")
    assert_failed_and_deletable(server, victim)
    assert sandbox.output_of("echo fine") == "fine"


def test_a_failed_sandbox_starts_again_from_its_disk(server, new_sandbox):
    victim = new_sandbox()
    victim.output_of("echo synced > file; sync")
    kill_processes_in(server.vm_folder(victim))
    victim.await_state("failed")
    victim.do("start")
    assert victim.state_and_reason == ("running", None)
    assert victim.output_of("cat file") == "synced"

    kill_processes_in(server.vm_folder(victim))
    victim.await_state("failed")
    assert victim.do("stop")["state"] == "stopped"


@pytest.mark.lab
@pytest.mark.parametrize(("sysrq", "code"), [("c", "guest_kernel_panic"), ("b", "guest_shutdown")])
def test_a_guest_that_ends_itself_fails_the_sandbox(server, new_sandbox, sysrq, code):
    victim = new_sandbox()
    command = victim.command(
        f"read line; echo {sysrq} > /proc/sysrq-trigger", user="root", stdin=True
    )
    command.input(0, b"go").expect(200)
    stream = command.attach()
    # The guest may die before it confirms the input, so the answer could be either.
    command.input(2, b"\n")
    assert stream.finish().ending == ("unknown", 1)
    victim.await_state("failed")
    assert victim.state_and_reason == ("failed", code)
    assert stream.exit["reason"] == code
    assert_failed_and_deletable(server, victim)


def test_a_guest_that_goes_silent_is_ended(workspace):
    sandbox = workspace.serve(boot_timeout=6).api.create()
    halt = "import ctypes; ctypes.CDLL(None).reboot(0xCDEF0123)"
    assert sandbox.run(["python3", "-c", halt], user="root").ending == ("unknown", 1)
    assert sandbox.read()["state_reason"]["code"] == "guest_unresponsive"
