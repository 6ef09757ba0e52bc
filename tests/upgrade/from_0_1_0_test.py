"""What the real Airlock 0.1.0 stored, and a VM that it left running, open whole under this one.

scripts/test-upgrade builds that program, and names it in AIRLOCK_TEST_OLD_BINARY.
"""

import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import images
from harness.guest import MIB
from harness.holder import Holder
from harness.island import policy
from harness.settings import OLD_BINARY
from harness.workspace import BINARY

pytestmark = [pytest.mark.lab, pytest.mark.timeout(400)]


def must(workspace, *arguments):
    done = workspace.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def with_history(api, name):
    """A sandbox that has moved on from a snapshot. One that has booted is saved in another way."""
    holder = Holder.start(api.create())
    if name == "booted":
        holder.reboot()
    # More than QEMU kept as changes beside a flat file, or else less.
    holder.write("old", 12 * MIB if name == "restored" else MIB, name)
    snapshot = holder.checkpoint()
    holder.write("old", MIB // 2, f"{name} again")
    holder.write("new", MIB, name)
    return holder, snapshot


@pytest.fixture(scope="module")
def old(module_workspace):
    """All that 0.1.0 has made. Its `server` is this version by now."""
    workspace = module_workspace
    if not OLD_BINARY:
        pytest.fail("AIRLOCK_TEST_OLD_BINARY is not set: run scripts/test-upgrade")
    workspace.binary = Path(OLD_BINARY)
    server = workspace.serve(on_exit="keep")
    api, holders, snapshots = server.api, {}, {}
    for name in ("restored", "booted", "running"):
        holders[name], snapshots[name] = with_history(api, name)
        if name != "running":
            holders[name].sandbox.do("suspend")
    assert not list(server.data_dir.rglob("*.pack")), "that program is newer than 0.1.0"

    step = {"run": {"command": "echo built > /home/user/built"}}
    images.Template(api, "own").build(images.from_template("seed"), step)
    must(workspace, "backup", "--data-dir", "data", "backup")
    as_backed_up = {name: holder.on(api) for name, holder in holders.items()}
    vm_pids = server.vm_pids(holders["running"].sandbox)

    assert server.stop(signal.SIGTERM) == 0
    workspace.binary = BINARY
    server.start()
    return SimpleNamespace(**locals())


def go_through_everything(holder, old_snapshot):
    """The guest's agent is the old one throughout, which cannot name what it has written."""
    holder.check()
    holder.write("newer", MIB, 1)
    new_snapshot = holder.checkpoint()
    holder.write("newer", MIB, 2)
    (child,) = holder.fork()
    child.check()
    child.sandbox.delete()
    holder.sandbox.do("suspend")
    holder.sandbox.do("wake")
    holder.check()
    for snapshot in (old_snapshot, new_snapshot):
        holder.roll_back(snapshot)
        holder.check()
    holder.sandbox.do("kill")


def test_a_running_vm_is_adopted(old):
    holder = old.holders["running"]
    assert holder.sandbox.state == "running"
    assert old.server.vm_pids(holder.sandbox) == old.vm_pids
    go_through_everything(holder, old.snapshots["running"])


@pytest.mark.parametrize("name", ["restored", "booted", "running"])
def test_a_sandbox_is_created_from_an_old_snapshot(old, name):
    old.snapshots[name].check()


def test_an_old_agent_takes_steps_and_its_commands_are_gaps_in_the_record(old):
    sandbox = old.api.create(snapshot=old.snapshots["booted"].id, steps=True)
    for word in ("one", "two"):
        sandbox.output_of(f"echo {word} > /dev/shm/word")
    sandbox.do("rewind", step=1)
    assert sandbox.output_of("cat /dev/shm/word") == "one"
    assert sandbox.record() == []
    assert b'"not_recorded"' in old.api.get(f"{sandbox.path}/audit").body
    sandbox.delete()


def test_an_old_agent_is_given_the_gateways_authority(old):
    sandbox = old.api.create(snapshot=old.snapshots["restored"].id)
    intercepting = policy() | {"tls_interception": "on"}
    sandbox.update(network_policy={"mode": "set", "policy": intercepting})
    authority = sandbox.output_of('cat "$NODE_EXTRA_CA_CERTS"')
    assert authority.startswith("-----BEGIN CERTIFICATE-----")
    assert sandbox.output_of("sudo sh -c 'cat \"$SSL_CERT_FILE\"'").endswith(authority)
    sandbox.delete()


def test_a_suspended_sandbox_wakes(old):
    holder = old.holders["restored"]
    holder.sandbox.do("wake")
    go_through_everything(holder, old.snapshots["restored"])


def test_one_that_had_booted_is_copied_as_it_lies_and_then_wakes(old):
    holder = old.holders["booted"]
    holder.checkpoint().check()
    holder.sandbox.do("wake")
    go_through_everything(holder, old.snapshots["booted"])
    holder.reboot()
    holder.check()


def test_a_users_template_serves(old):
    sandbox = old.server.api.create(template="own")
    (child,) = sandbox.fork()
    for each in (sandbox, child):
        assert each.output_of("cat built") == "built"
        each.delete()


def test_a_backup_is_restored(old):
    must(old.workspace, "restore", "--data-dir", "restored", "backup")
    must(old.workspace, "log", "verify", "--data-dir", "restored")
    api = old.workspace.serve(data_dir="restored").api
    for name in ("restored", "booted"):
        holder = old.as_backed_up[name].on(api)
        holder.sandbox.do("wake")
        holder.check()
        holder.roll_back(old.snapshots[name])
        holder.check()
        holder.sandbox.do("kill")
    assert api.create(template="own").output_of("cat built") == "built"


def test_the_log_verifies(old):
    must(old.workspace, "log", "verify", "--data-dir", "data")
