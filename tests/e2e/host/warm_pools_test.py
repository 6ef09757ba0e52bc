"""VMs that are made before their sandboxes."""

import json
import signal

import pytest

from harness import images
from harness.api import failure_of, unique, unknown_id
from harness.pools import POLICIES, POOLS, await_pools, create_cold, create_from_pool, pools_of
from harness.tenants import api_for, set_limits
from harness.vms import kill_each
from harness.waiting import at_once, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

SEED = {"template_name": "seed", "vcpu": 1, "memory_mib": 512}
PINNED = {**SEED, "target_ready_slots": 1}
POLICY = {**SEED, "min_ready_slots": 0, "max_ready_slots": 2}


def put(server, path, body, tenant=None):
    return server.api.request("PUT", path, body, headers={"Airlock-Tenant": tenant}).expect(200)


def folders_of(server):
    return {folder.name for folder in (server.data_dir / "sandboxes").iterdir()}


def test_a_pooled_vm_serves_one_sandbox_and_is_replaced(workspace):
    server = workspace.serve(warm=1)
    await_pools(server, 1)
    assert server.api.sandbox_ids() == []
    key = unique()
    first = create_from_pool(server, key=key, env={"WORD": "mine"})
    assert (
        first.output_of("touch /tmp/mark; echo $WORD $(hostname)") == f"mine sbx-{first.id[-12:]}"
    )
    assert first.processes() == []

    await_pools(server, 1)
    pids = server.vm_pids()
    assert server.api.begin_create(key=key, env={"WORD": "mine"}).id == first.id
    assert (server.vm_pids(), pools_of(server)[0]["ready_slots"]) == (pids, 1)

    first.delete()
    second = create_from_pool(server)
    assert second.run(["ls", "/tmp/mark"]).ending != ("exited", 0)
    second.do("suspend")
    second.do("wake")
    assert second.output_of("hostname") == f"sbx-{second.id[-12:]}"

    (pool,) = pools_of(server)
    assert (pool["managed_by"], pool["claimed_slots"], pool["missed_creates"]) == ("flag", 2, 0)
    labels = f'{{pool="{pool["id"]}",template="seed",tenant=""}}'
    assert f"airlock_pool_claims_total{labels} 2" in server.api.get("/metrics").body.decode()
    assert "--warm" in server.api.request("DELETE", f"{POOLS}/{pool['id']}").expect(409)["error"]


def test_a_dead_vm_is_replaced_and_a_restart_leaves_no_unclaimed_one(workspace):
    server = workspace.serve(warm=1)
    await_pools(server, 1)
    dead = folders_of(server)
    kill_each(server.vm_pids())
    wait_until(lambda: not dead & folders_of(server), "the dead VM's folder is removed")
    await_pools(server, 1)
    sandbox = create_from_pool(server)
    await_pools(server, 1)
    (unclaimed,) = folders_of(server) - {sandbox.id}
    (unclaimed_pid,) = set(server.vm_pids()) - set(server.vm_pids(sandbox))

    server.crash_and_restart()
    assert unclaimed not in folders_of(server)
    assert unclaimed_pid not in server.vm_pids()
    assert sandbox.output_of("echo alive") == "alive"
    assert server.stop(signal.SIGTERM) == 0
    assert (folders_of(server), server.vm_pids()) == ({sandbox.id}, [])
    assert list((server.data_dir / "pool").iterdir()) == []


def test_pooled_vms_take_only_the_room_that_sandboxes_leave(workspace):
    server = workspace.serve(warm=3, max_sandboxes=2, admission_timeout=1)
    await_pools(server, 2)
    poor = api_for(server, "poor")
    set_limits(server, "poor", memory_mib=256)
    assert failure_of(poor.begin_create().await_create())[0] == "quota_exceeded"

    sleeper = create_from_pool(server)
    sleeper.do("suspend")
    await_pools(server, 2)
    sleeper.do("wake")
    assert len(server.vm_pids()) == 2
    create_from_pool(server)
    assert failure_of(server.api.begin_create().await_create())[0] == "capacity_unavailable"
    assert len(server.vm_pids()) == 2
    sleeper.delete()
    await_pools(server, 1)


def test_a_pool_is_refilled_even_while_creates_never_pause(workspace):
    server = workspace.serve(warm=1)
    await_pools(server, 1)

    def has_served_a_second():
        server.api.create()
        return pools_of(server)[0]["claimed_slots"] > 1

    wait_until(has_served_a_second, "a second create is served from the pool")


def test_a_host_that_is_short_of_memory_warms_nothing(workspace):
    server = workspace.serve(warm=1, min_free_memory_mib=10**9)
    assert "too little" in wait_until(lambda: pools_of(server)[0]["last_error"], "it says why")
    assert server.vm_pids() == []


def test_a_policy_grows_with_demand_up_to_its_maximum(workspace):
    server = workspace.serve()
    put(server, POLICIES, POLICY)
    assert [pool["target_ready_slots"] for pool in pools_of(server)] == [0]
    sandboxes = at_once(lambda _: server.api.create(), range(3))
    await_pools(server, 2)
    assert pools_of(server)[0]["missed_creates"] > 0
    sandboxes.append(create_from_pool(server))

    put(server, POLICIES, {**POLICY, "enabled": False})
    wait_until(lambda: folders_of(server) == {each.id for each in sandboxes}, "the pool is gone")
    assert pools_of(server) == []


def test_settings_survive_a_restart_and_a_backup(workspace):
    server = workspace.serve()
    pool = put(server, POOLS, PINNED)
    policy = put(server, POLICIES, {**POLICY, "memory_mib": 256})
    assert put(server, POOLS, {**PINNED, "content_hash": pool["content_hash"]})["id"] == pool["id"]
    server.crash_and_restart()
    await_pools(server, 0, 1)
    assert workspace.run("backup", "--data-dir", "data", "backup").returncode == 0
    assert workspace.run("restore", "--data-dir", "new", "backup").returncode == 0

    assert server.api.request("DELETE", f"{POOLS}/{pool['id']}").expect(200)["enabled"] is False
    wait_until(lambda: not folders_of(server), "the pool is empty")
    restored = workspace.serve(data_dir="new")
    assert restored.api.get(POLICIES).expect(200) == [policy]
    assert pool["id"] in [each["id"] for each in pools_of(restored)]

    server.stop()
    (server.data_dir / "warm-pools.json").write_text('{"version": 2}')
    refused = workspace.run(
        "serve", "--data-dir=data", "--listen=127.0.0.1:0", "--data-listen=127.0.0.1:0"
    )
    assert refused.returncode == 1
    assert b"newer" in refused.stderr


def test_a_tenants_pool_follows_its_releases_and_serves_nobody_else(workspace):
    server = workspace.serve()
    layout = images.write_layout(workspace.root / "small", [images.busybox_layer()])
    owner, stranger = api_for(server, "owner"), api_for(server, "stranger")
    template, twin = (images.Template(api, "app", snapshot=False) for api in (owner, stranger))
    for each in (template, twin):
        each.build(images.from_layout(each.api, layout), build_config=images.SMALL)
    subject = {"template_name": "app", "vcpu": 1, "memory_mib": 128}
    policy = {**subject, "min_ready_slots": 1, "max_ready_slots": 1}
    assert put(server, POLICIES, policy, "owner")["tenant"] == "owner"
    await_pools(server, 1)
    create_cold(server, stranger, template="app")
    create_from_pool(server, owner, template="app")
    assert "warm pool" in owner.request("DELETE", template.path).expect(409)["message"]
    stranger.request("DELETE", twin.path).expect(202)

    pinned = put(server, POOLS, {**subject, "target_ready_slots": 0}, "owner")
    template.build(images.from_template("app"), {"env": {"vars": {"RELEASE": "second"}}})
    await_pools(server, 0, 1)
    assert create_from_pool(server, owner, template="app").output_of("echo $RELEASE") == "second"
    old, new = template.releases()
    assert (old["warm_pools"], len(new["warm_pools"])) == ([pinned["id"]], 1)
    old_path = f"{images.OPERATOR}/template-releases/{old['id']}"
    assert "warm pool" in owner.request("DELETE", old_path).expect(409)["message"]

    server.api.request("DELETE", f"{POOLS}/{pinned['id']}").expect(200)
    owner.request("DELETE", old_path).expect(204)
    assert workspace.run("pool", "rm", "--data-dir=data", "--tenant=owner", "app").returncode == 0
    owner.request("DELETE", template.path).expect(202)
    assert server.api.get(POOLS).expect(200) == server.api.get(POLICIES).expect(200) == []


def test_the_command_line_sets_lists_and_ends_a_pool(workspace):
    workspace.serve()

    def pool(*words):
        return workspace.run("pool", words[0], "--data-dir=data", *words[1:])

    (made,) = json.loads(pool("set", "seed", "0", "--max=4", "--json").stdout)
    assert (made["managed_by"], made["vcpu"], made["memory_mib"]) == ("policy", 1, 512)
    assert pool("ls").stdout.splitlines()[1].split()[:3] == [b"seed", b"-", b"policy"]
    assert b"--max may not" in pool("set", "seed", "2", "--max=1").stderr
    assert pool("set", "seed:latest", "1").returncode == 2
    assert json.loads(pool("rm", "seed", "--json").stdout) == []
    assert b"no such pool" in pool("rm", "seed").stderr


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        (POOLS, {**PINNED, "size": 1}, 400, "size"),
        (POOLS, SEED, 422, "target_ready_slots"),
        (POOLS, {**PINNED, "target_ready_slots": -1}, 400, "target_ready_slots"),
        (POOLS, {**PINNED, "memory_mib": 64}, 400, "memory_mib"),
        (POOLS, {**PINNED, "enabled": "yes"}, 422, "enabled"),
        (POOLS, {**PINNED, "template_name": "absent"}, 404, "absent"),
        (POOLS, {**PINNED, "template_name": "seed:latest"}, 400, "template_name"),
        (POOLS, {**PINNED, "content_hash": "sha256:" + "0" * 64}, 412, "release"),
        (POLICIES, {**POLICY, "disk_mib": 1024}, 400, "disk_mib"),
        (POLICIES, {**POLICY, "min_ready_slots": 3}, 400, "max_ready_slots"),
        (POLICIES, {**POLICY, "refill_per_tick": 0}, 400, "refill_per_tick"),
        (POLICIES, {**POLICY, "template_name": "absent"}, 404, "absent"),
    ],
)
def test_a_bad_setting_is_refused_with_a_sentence(api, path, body, status, named):
    assert named in api.request("PUT", path, body).expect(status)["error"]
    assert api.get(path).expect(200) == []


def test_an_unknown_pool_cannot_be_disabled(api):
    assert api.request("DELETE", f"{POOLS}/{unknown_id('pool')}").status == 404
    assert api.request("DELETE", f"{POOLS}/7").status == 400
