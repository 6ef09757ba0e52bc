"""Volumes: files that many sandboxes mount at once, and that outlive them."""

import json
import signal

import pytest

from harness.api import failure_of, unique
from harness.files import Files
from harness.island import policy
from harness.tenants import api_for, set_limits
from harness.vms import kill_each, kill_processes_in
from harness.volumes import VOLUMES, Volume
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

APPENDER = 'exec 3>>/data/log; while read line; do echo "$line" >&3; done'
# Each of its calls fails if it takes effect twice.
BUSY = """
import os
os.mkdir("/data/busy")
os.chdir("/data/busy")
print(flush=True)
while not os.path.exists("/tmp/stop"):
    data = os.urandom(100_000)
    with open("new", "xb") as file:
        file.write(data)
    os.rename("new", "done")
    with open("done", "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert file.read() == data
    os.remove("done")
"""
UNSYNCED = """
import os, time
file = os.open("/data/unsynced", os.O_WRONLY | os.O_CREAT)
os.write(file, b"flushed")
print("written", flush=True)
time.sleep(3600)
"""


@pytest.fixture(scope="module")
def server(module_workspace):
    return module_workspace.serve()


@pytest.fixture(scope="module")
def api(server):
    return server.api


@pytest.fixture(scope="module")
def volume(api):
    return Volume(api)


def start_until_it_prints(sandbox, command):
    running = sandbox.command(command)
    running.attach().read_until("stdout")
    return running


def refusal_of(sandbox, script):
    ended = sandbox.run(script, user="root")
    assert ended.ending != ("exited", 0)
    return ended.stderr.decode()


@pytest.mark.lab
def test_sandboxes_share_files_that_outlive_them_whatever_their_policy(volume, new_sandbox):
    closed = policy()
    writer = new_sandbox(volumes=[volume.at()], network_policy=closed)
    reader = new_sandbox(volumes=[volume.at("/mnt//in/", read_only=True)], network_policy=closed)
    assert reader.read()["volumes"] == [
        {"volume": volume.id, "name": volume.name, "path": "/mnt/in", "read_only": True}
    ]
    digest = writer.output_of("head -c 3M /dev/urandom | tee /data/large | sha256sum")
    writer.output_of("mkdir /data/bin; cp /bin/echo /data/bin; ln -s bin/echo /data/link")
    Files(writer).write("/data/sent", b"by the API").expect(200)
    assert reader.output_of("sha256sum < /mnt/in/large") == digest
    assert reader.output_of("/mnt/in/link $(cat /mnt/in/sent)") == "by the API"
    writer.output_of("echo again > /data/sent")
    assert reader.output_of("cat /mnt/in/sent") == "again"

    assert "Read-only" in refusal_of(reader, "touch /mnt/in/new")
    # Root can make the mount writable, and then the volume's server refuses.
    remount = "import ctypes; assert not ctypes.CDLL(None).mount(0, b'/mnt/in', 0, 32, 0)"
    reader.output_of(["python3", "-c", remount], user="root")
    assert "Read-only" in refusal_of(reader, "rm /mnt/in/large")

    writer.delete()
    reader.delete()
    assert new_sandbox(volumes=[volume.at()]).output_of("sha256sum < /data/large") == digest


@pytest.mark.lab
def test_an_open_file_survives_a_suspend_a_fork_and_a_crash(server, volume, new_sandbox):
    sandbox = new_sandbox(volumes=[volume.at()])
    appender = sandbox.command(APPENDER, stdin=True)
    appender.input(0, b"1\n").expect(200)
    sandbox.do("suspend")
    sandbox.do("wake")
    appender.input(2, b"2\n").expect(200)
    sandbox.output_of("until grep -q 2 /data/log; do sleep .1; done")
    children = sandbox.fork(count=2)
    server.crash_and_restart()
    appender.input(4, b"3\n", close=True).expect(200)
    wait_until(appender.has_exited, "the file is closed")
    assert children[0].output_of("cat /data/log") == "1\n2\n3"
    # They send the same call under the same number, and only one may get a yes.
    endings = [child.run("mkdir /data/lock").ending for child in children]
    assert endings == [("exited", 0), ("exited", 1)]


@pytest.mark.lab
def test_busy_calls_take_effect_once_across_captures_and_restarts(server, volume, new_sandbox):
    sandbox = new_sandbox(volumes=[volume.at()])
    busy = start_until_it_prints(sandbox, ["python3", "-c", BUSY])
    for _ in range(2):
        sandbox.checkpoint()
        server.crash_and_restart()
        sandbox.output_of("ls /data")
        sandbox.do("suspend")
        sandbox.do("wake")
    assert server.stop(signal.SIGTERM) == 0
    server.start()
    sandbox.await_state("running")
    sandbox.output_of("ls /data; touch /tmp/stop")
    ended = sandbox.existing_command(busy.id).attach().finish()
    assert ended.ending == ("exited", 0), ended.stderr


@pytest.mark.lab
def test_a_rewind_leaves_the_volume_alone(volume, new_sandbox):
    sandbox = new_sandbox(volumes=[volume.at()], steps=True)
    sandbox.output_of("cd /data; echo old | tee changed gone > ~/own; cat changed gone; ! ls new")
    before = sandbox.current_step()
    sandbox.output_of("cd /data; echo now | tee changed new > ~/own; rm gone")
    look = "cd /data; test ! -e gone && cat changed new ~/own"
    sandbox.do("rewind", step=before)
    assert sandbox.output_of(look) == "now\nnow\nold"
    sandbox.do("rewind", step=before, disk_only=True)
    assert sandbox.output_of(look) == "now\nnow\nold"


def test_a_capture_flushes_what_a_process_has_not(volume, new_sandbox):
    writer, reader = (new_sandbox(volumes=[volume.at()]) for _ in range(2))
    start_until_it_prints(writer, ["python3", "-c", UNSYNCED])
    writer.do("pause")
    assert reader.output_of("cat /data/unsynced") == "flushed"


def test_a_copy_has_the_mounts_that_it_is_given_and_no_others(api, volume, new_sandbox):
    source = new_sandbox(volumes=[volume.at()])
    source.output_of("echo shared > /data/note")
    holder = "cd /data; echo; until [ -e /tmp/go ]; do sleep .1; done; cat note >/tmp/seen 2>&1"
    start_until_it_prints(source, f"{holder}; touch /tmp/ended")
    snapshot = source.checkpoint()
    assert new_sandbox(snapshot=snapshot).output_of("cat /data/note") == "shared"

    other = Volume(api, size_mib=64)
    moved = new_sandbox(snapshot=snapshot, volumes=[other.at()])
    assert moved.output_of("ls /data") == ""
    wait = "touch /tmp/go; until [ -e /tmp/ended ]; do sleep .1; done; cat /tmp/seen"
    assert moved.output_of(wait) == "cat: note: Input/output error"

    (reader,) = source.fork(volumes_read_only=True)
    assert reader.output_of("cat /data/note") == "shared"
    assert "cannot create" in refusal_of(reader, "echo changed > /data/note")
    assert "No space" in refusal_of(moved, "head -c 80M /dev/zero | dd of=/data/big conv=fsync")


def test_bisect_cannot_change_a_volume(workspace, api, volume, new_sandbox):
    sandbox = new_sandbox(volumes=[volume.at()], steps=True)
    for script in ("true", "touch bad"):
        sandbox.output_of(script)
    check = ["sh", "-c", "touch /data/by-bisect; test -d /data -a ! -e bad"]
    done = workspace.run("bisect", sandbox.id, "--", *check, env=api.settings)
    assert (done.returncode, done.stdout.strip()) == (0, b"2"), done.stderr
    sandbox.output_of("test ! -e /data/by-bisect")


@pytest.mark.lab
def test_what_is_closed_outlasts_the_keeper_and_is_in_a_backup(workspace):
    server = workspace.serve()
    volume = Volume(server.api)
    sandbox = server.api.create(volumes=[volume.at()])
    sandbox.output_of("echo closed > /data/note")
    kill_each(server.vm_pids(volume.keeper))
    drop_caches = "echo 3 > /proc/sys/vm/drop_caches"
    assert sandbox.output_of(f"{drop_caches}; cat /data/note", user="root") == "closed"

    sandbox.output_of("echo backed up >> /data/note")
    assert workspace.run("backup", "--data-dir", "data", "backup").returncode == 0
    assert server.stop(signal.SIGTERM) == 0
    server.start()
    sandbox.await_state("running")
    assert sandbox.output_of("cat /data/note") == "closed\nbacked up"
    server.stop()
    kill_processes_in(server.data_dir)

    assert workspace.run("restore", "--data-dir", "new", "backup").returncode == 0
    restored = workspace.serve(data_dir="new").api.create(volumes=[volume.at()])
    assert restored.output_of("cat /data/note") == "closed\nbacked up"


def test_a_volume_is_its_tenants_and_counts_against_its_limits(server, volume):
    tenant = f"t{unique()}"
    member = api_for(server, tenant)
    body = {"template": "seed", "volumes": [volume.at()]}
    assert member.post("/v1/sandboxes", body, key=unique()).refusal == (404, "not_found")
    set_limits(server, tenant, sandboxes=1)
    own = Volume(member, volume.name)
    refused = member.post(VOLUMES, {"name": "second"}, key=unique())
    assert refused.refusal == (429, "quota_exceeded")
    assert [each["id"] for each in member.get(VOLUMES).expect(200)["data"]] == [own.id]
    assert member.get("/v1/sandboxes?include_deleted=true").expect(200)["data"] == []
    assert member.get(own.keeper.path).status == 404
    assert own.keeper.post_command("true").status == 404
    assert member.request("DELETE", own.keeper.path, key=unique()).status == 404

    def used_bytes():
        return member.get("/v1/disk").expect(200)["tenants"][0]["size_bytes"]

    set_limits(server, tenant, sandboxes=2)
    writer = member.create(volumes=[own.at()])
    writer.output_of("head -c 24M /dev/urandom > /data/file")
    writer.delete()
    wait_until(lambda: used_bytes() > 24 * 2**20, "the volume is counted")
    own.remove().expect(204)
    wait_until(lambda: used_bytes() < 2**20, "its room is free")


@pytest.mark.lab
def test_at_the_disk_limit_a_volume_is_full_until_files_are_deleted(workspace):
    server = workspace.serve()
    volume = Volume(server.api)
    sandbox = server.api.create(volumes=[volume.at()])
    used = server.api.get("/v1/disk").expect(200)["tenants"][0]["size_bytes"]
    set_limits(server, "default", disk_mib=used // 2**20 + 16)
    fill = "for n in $(seq 99); do yes | head -c 4M | dd of=/data/$n conv=fsync || exit 1; done"
    assert "No space" in refusal_of(sandbox, fill)
    assert server.api.get(volume.path).expect(200)["stored_bytes"] > 12 * 2**20
    assert sandbox.output_of("head -n 1 /data/1; rm /data/*") == "y"
    wait_until(lambda: sandbox.run("echo a > /data/a && sync /data/a").ending[1] == 0, "room")


def test_a_wake_leaves_room_for_the_keeper(workspace):
    server = workspace.serve()
    volume = Volume(server.api)
    sandbox = server.api.create(volumes=[volume.at()])
    sandbox.do("suspend")
    kill_each(server.vm_pids(volume.keeper))
    wait_until(lambda: b"\nairlock_vms 0" in server.api.get("/metrics").body, "it is missed")
    set_limits(server, "default", memory_mib=600)
    assert failure_of(sandbox.attempt("wake"))[0] == "quota_exceeded"
    set_limits(server, "default", memory_mib=768)
    sandbox.do("wake")
    sandbox.output_of("touch /data/file")


def test_what_is_at_a_mounts_path(api, volume, new_sandbox):
    other = Volume(api, size_mib=64)
    for mounts, said in [
        ([volume.at("/etc/passwd")], "is not a folder"),
        ([volume.at("/var/run/a"), other.at("/run/a")], "overlaps"),
    ]:
        failed = api.begin_create(volumes=mounts)
        assert said in failed.await_create()["terminal_error"]["message"]
        failed.delete()

    sandbox = new_sandbox(volumes=[other.at("/home/user/project/cache")])
    snapshot = sandbox.checkpoint()
    moved = new_sandbox(snapshot=snapshot, volumes=[other.at("/elsewhere")])
    assert moved.output_of("awk '/ nfs / {print $2}' /proc/mounts") == "/elsewhere"
    sandbox.output_of("touch project/own; mv project old; echo file > project")
    sandbox.do("stop")
    sandbox.do("start")
    assert sandbox.output_of("cat project") == "file"

    sandbox.delete()
    moved.delete()
    other.remove().expect(204)
    refused = api.post("/v1/sandboxes", {"snapshot": snapshot}, key=unique())
    assert f"{other.name}, which has been removed" in refused.error["message"]
    assert "nfs" not in new_sandbox(snapshot=snapshot, volumes=[]).output_of("cat /proc/mounts")


def test_a_create_takes_effect_once_and_bad_input_is_refused(api, volume):
    key, body = unique(), {"name": unique(), "size_mib": 64}
    made = api.post(VOLUMES, body, key=key).expect(201)
    assert api.post(VOLUMES, body, key=key).expect(201) == made
    assert api.post(VOLUMES, {"name": "other"}, key=key).refusal == (409, "idempotency_conflict")
    assert api.post(VOLUMES, body, key=unique()).refusal == (409, "conflict")
    for bad in ({"name": "a/b"}, {"name": "vol_1"}, {"name": ""}, {"name": "a", "size_mib": 1}):
        assert api.post(VOLUMES, bad, key=unique()).status == 400
    second = {"volume": made["id"], "path": "/data/inner"}
    for mounts, said in [
        ([volume.at("data")], "must be absolute"),
        ([volume.at("/a/..")], "not /"),
        ([volume.at("/proc/a")], "in /proc"),
        ([volume.at("/a"), volume.at("/b")], "given twice"),
        ([volume.at(), second], "below the path of another"),
        ([volume.at(readonly=True)], "readonly"),
        ([{"volume": "absent", "path": "/a"}], "there is no volume absent"),
    ]:
        refused = api.post("/v1/sandboxes", {"template": "seed", "volumes": mounts}, key=unique())
        assert said in refused.error["message"]
    api.request("DELETE", f"{VOLUMES}/{made['id']}").expect(204)
    assert api.get(f"{VOLUMES}/{made['id']}").status == 404


def test_the_command_line(workspace, api, new_sandbox):
    def airlock(*words, status=0):
        done = workspace.run(*words, env=api.settings)
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).decode().strip()

    made = airlock("volume", "create", "models", "--size-mib", "64")
    assert made in [each["id"] for each in json.loads(airlock("volume", "ls", "--json"))]
    airlock("run", "-v", "models:/m", "--", "sh", "-c", "echo kept > /m/note")
    new_sandbox()
    user = airlock("create", "-v", " models : /m : RO ")
    assert airlock("exec", user, "sh", "-c", "cat /m/note; test ! -w /m") == "kept"
    assert airlock("ls", "-q", "--volume", "models") == user
    assert "a folder of the host" in airlock("create", "-v", "/tmp:/m", status=2)
    assert f"{user} mounts the volume models" in airlock("volume", "rm", "models", status=1)
    airlock("rm", "--volume", "models")
    assert airlock("volume", "rm", "models") == made
    assert "there is no volume 'models'" in airlock("volume", "rm", "models", status=1)
