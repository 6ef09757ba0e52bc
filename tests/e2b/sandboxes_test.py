"""The lives of sandboxes through the SDK."""

import runpy
from datetime import UTC, datetime, timedelta

import pytest
from e2b import (
    AuthenticationException,
    NotFoundException,
    Sandbox,
    SandboxException,
    SandboxQuery,
    SandboxState,
)

from harness.api import unique
from harness.contract import ROOT
from harness.waiting import wait_until
from sdk import native_id, needs_new_sdk, output_of

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
DAY = 24 * 3600


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


def listed(limit=None, order=None, **query):
    pages = Sandbox.list(SandboxQuery(**query), limit=limit, order=order)
    found = []
    while pages.has_next:
        found.append([each.sandbox_id for each in pages.next_items()])
    return found


def await_pause(sandbox):
    wait_until(lambda: sandbox.get_info().state == SandboxState.PAUSED, "it is paused")


def test_a_sandbox_lives_as_long_as_its_timeout_says(create, api):
    sandbox = create(timeout=DAY, metadata={"purpose": "test"})
    info = sandbox.get_info()
    assert (info.template_id, info.metadata, info.memory_mb) == ("seed", {"purpose": "test"}, 512)
    assert DAY - 600 < seconds_left(sandbox) <= DAY
    native = api.get(f"/v1/sandboxes/{native_id(sandbox)}").expect(200)
    assert datetime.fromisoformat(native["expires_at"]) == info.end_at
    assert native["idle_timeout"] is None

    sandbox.connect(timeout=60)
    assert sandbox.get_info().end_at == info.end_at
    sandbox.connect(timeout=2 * DAY)
    assert seconds_left(sandbox) > DAY

    sandbox.set_timeout(1)
    wait_until(lambda: not sandbox.is_running(), "it has expired")
    with pytest.raises(NotFoundException):
        sandbox.get_info()
    assert not sandbox.kill()


def test_lists_are_filtered_ordered_and_paged(create):
    group = {"group & é": f"a b+c%20={unique()}"}
    first, second, third = (create(metadata=group | {"n": str(n)}) for n in range(3))
    a, b, c = (each.sandbox_id for each in (first, second, third))
    second.pause()

    assert listed(metadata=group) == [[c, b, a]]
    assert listed(2, "asc", metadata=group) == [[a, b], [c]]
    assert listed(1, metadata=group, state=[SandboxState.RUNNING]) == [[c], [a]]
    assert listed(metadata=group, state=[SandboxState.PAUSED]) == [[b]]
    assert listed(metadata=group | {"n": "2"}) == [[c]]
    assert listed(metadata=group, started_after=second.get_info().started_at) == [[c, b]]
    assert listed(metadata=group, template="seed") == [[c, b, a]]
    assert listed(metadata=group, template="other") == [[]]


def test_a_pause_keeps_memory_or_only_the_disk(create):
    sandbox = create()
    boot = output_of(sandbox, f"echo kept >file; {BOOT_ID}")
    assert sandbox.pause()
    assert not sandbox.pause()
    assert not sandbox.is_running()
    sandbox.connect(timeout=1000)
    assert output_of(sandbox, BOOT_ID) == boot
    assert 400 < seconds_left(sandbox) <= 1000

    assert sandbox.pause(keep_memory=False)
    assert output_of(sandbox.connect(), f"cat file; {BOOT_ID}").startswith("kept\n")
    assert output_of(sandbox, BOOT_ID) != boot


@pytest.mark.parametrize("resumes", [True, False])
def test_a_timeout_can_pause_and_use_can_resume(create, resumes):
    sandbox = create(timeout=1, lifecycle={"on_timeout": "pause", "auto_resume": resumes})
    await_pause(sandbox)
    lifecycle = sandbox.get_info().lifecycle
    assert (lifecycle["on_timeout"], lifecycle["auto_resume"]) == ("pause", resumes)
    assert not sandbox.is_running()
    if resumes:
        assert output_of(sandbox, "echo awake") == "awake\n"
        assert seconds_left(sandbox) > 60
    else:
        with pytest.raises(SandboxException, match="not found"):
            sandbox.commands.run("true")
        assert sandbox.get_info().state == SandboxState.PAUSED


def test_a_sandbox_that_has_died_can_be_kept_and_booted(create, api):
    sandbox = create()
    with pytest.raises(SandboxException):
        sandbox.commands.run("echo kept >file; sync; echo b | sudo tee /proc/sysrq-trigger")
    await_pause(sandbox)
    path = f"/v1/sandboxes/{native_id(sandbox)}"
    assert api.get(path).expect(200)["expires_at"] is not None
    assert sandbox.pause()
    assert api.get(path).expect(200)["expires_at"] is None
    assert output_of(sandbox.connect(), "cat file") == "kept\n"


def test_a_pause_during_a_resume_is_not_lost(create, api):
    sandbox = create()
    sandbox.pause()
    api.post(f"/v1/sandboxes/{native_id(sandbox)}:wake", key=unique()).expect(202)
    assert sandbox.pause()
    assert not sandbox.is_running()


@needs_new_sdk
def test_a_paused_sandbox_can_be_kept_for_a_time(create):
    sandbox = create()
    sandbox.set_paused_retention(3600)
    assert sandbox.get_info().paused_expires_at is None
    sandbox.pause()
    assert sandbox.get_info().paused_expires_at > datetime.now(UTC) + timedelta(minutes=50)


def test_a_snapshot_is_a_template(create, server):
    source, name = create(envs={"A": "source", "B": "source"}), f"snapshot-{unique()}"
    source.commands.run("echo old >file")
    old = source.create_snapshot(name=name)
    source.commands.run("echo new >file")
    new = source.create_snapshot(name=name)
    assert new.names == [f"{name}:default"]
    assert [each.snapshot_id for each in Sandbox.list_snapshots(name=name).next_items()] == [
        new.snapshot_id
    ]
    assert len(source.list_snapshots().next_items()) == 2

    source.kill()
    copy = create(name, envs={"B": "own"})
    assert output_of(copy, "echo $A $B $(cat file)") == "source own new\n"
    assert output_of(create(old.snapshot_id), "cat file") == "old\n"
    assert Sandbox.delete_snapshot(name)
    assert not Sandbox.delete_snapshot(old.snapshot_id)
    assert not list(server.data_dir.glob("secrets/snap_*"))
    with pytest.raises(SandboxException, match=f"no template '{name}'"):
        create(name)


def test_forks_have_their_own_timeout_and_the_commands_of_their_source(create):
    source = create(timeout=DAY, envs={"A": "inherited"})
    handle = source.commands.run("head -n 1", background=True, stdin=True)
    for fork in source.fork(count=2, timeout=1000):
        assert 400 < seconds_left(fork) <= 1000
        assert output_of(fork, "echo $A $E2B_SANDBOX_ID") == f"inherited {fork.sandbox_id}\n"
        copy = fork.commands.connect(handle.pid)
        fork.commands.send_stdin(handle.pid, "fork\n")
        assert copy.wait().stdout == "fork\n"
        fork.kill()
    source.commands.send_stdin(handle.pid, "source\n")
    assert handle.wait().stdout == "source\n"


def test_metrics_follow_the_guest(create):
    sandbox = create()
    before = sandbox.get_metrics()[-1]
    sandbox.commands.run("head -c 20M /dev/zero >file; sync")
    wait_until(lambda: sandbox.get_metrics()[-1].timestamp > before.timestamp, "a new sample")
    after = sandbox.get_metrics()[-1]
    assert after.disk_used - before.disk_used >= 20 * 2**20
    assert 0 < after.mem_used < after.mem_total < 512 * 2**20
    assert sandbox.get_metrics(end=datetime.now(UTC) - timedelta(hours=1)) == []


def test_both_apis_share_sandboxes_and_their_history(api):
    native = api.create(metadata={"number": 7})
    sandbox = Sandbox.connect(native.id.removeprefix("sbx_").replace("-", ""))
    assert sandbox.get_info().metadata == {"number": "7"}
    assert native.read()["idle_timeout"] == "21600s"
    sandbox.commands.run("echo shared >file")
    assert native.output_of(["cat", "file"]) == "shared"

    sandbox.pause()
    assert native.state == "suspended"
    native.do("wake")
    assert sandbox.is_running()
    sandbox.kill()

    history = api.list(f"{native.path}/history")
    commands = [each for each in history if each["type"] == "session.created"]
    assert [(each["principal"], each["data"]["command"]["argv"][-1]) for each in commands] == [
        ("administrator", "echo shared >file"),
        ("administrator", "file"),
    ]


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"template": "absent"}, "there is no template 'absent'"),
        ({"template": "seed:absent"}, "there is no release 'seed:absent'"),
        ({"template": None, "mcp": {"time": {}}}, "there is no template 'mcp-gateway'"),
        ({"volume_mounts": {"/data": "name"}}, "there is no volume name"),
        ({"network": {"rules": {"*": []}}}, "network.rules needs a domain"),
        ({"network": {"egress_proxy": {"address": "proxy.test"}}}, "must be HOST:PORT"),
        ({"network": {"allow_out": ["a.test"]}}, "limits nothing unless denyOut has 0.0.0.0/0"),
        ({"network": {"deny_out": ["a.test"]}}, "takes only addresses and CIDR ranges"),
        ({"network": {"mask_request_host": "a\r\nb: c"}}, "must be a host name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_create_that_cannot_be_served_says_why(create, api, options, sentence):
    before = api.sandbox_ids()
    with pytest.raises(SandboxException, match=sentence):
        create(**options)
    assert api.sandbox_ids() == before


def test_a_wrong_key_is_refused():
    with pytest.raises(AuthenticationException, match="airlock env"):
        Sandbox.create("seed", api_key="e2b_" + "0" * 64)


def test_the_example(capsys):
    runpy.run_path(ROOT / "examples/e2b-sdk/hello.py", run_name="__main__")
    assert capsys.readouterr().out == "Hello from linux\n"
