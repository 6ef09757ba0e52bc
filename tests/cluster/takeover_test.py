"""With `--takeover auto`, a VM stands still before its sandbox can run anywhere else."""

import os
import signal

import pytest

from harness.cluster import Cluster
from harness.cluster_checks import (
    await_arrival,
    await_history_upload,
    in_memory,
    is_frozen,
    on_disk,
    remember,
    require_one_chain,
    require_side_branch,
    require_unbroken_count,
    suspend_and_upload,
)
from harness.guest import Counter
from harness.vms import processes_in
from harness.waiting import wait_until


@pytest.fixture(scope="module")
def automatic(site, module_workspace):
    return Cluster(site, module_workspace, takeover="auto", upload_interval=0)


@pytest.fixture
def cluster(automatic):
    yield automatic
    automatic.heal()


def watchdogs_of(node):
    return processes_in(node.data_dir / "cluster")


def await_takeover(cluster, sandbox, node, vm):
    def has_new_owner():
        # In this order: a VM that runs after the takeover cannot slip between the two.
        is_taken = cluster.owner_of(sandbox) is not node
        assert not is_taken or is_frozen(vm)
        return is_taken

    wait_until(has_new_owner, "another node owns the sandbox")


def test_a_node_that_is_cut_off_freezes_its_vms_before_others_take_them(cluster):
    a, b, _ = cluster.nodes
    own = a.create()
    uploaded = remember(own)
    suspend_and_upload(own)
    own.do("wake")
    await_history_upload(own)
    with cluster.s3.outage():
        unshipped = remember(own)
        a.cut_off()
    (vm,) = a.vm_pids(own)

    await_takeover(cluster, own, a, vm)
    sandbox = b.view(own)
    await_arrival(sandbox)
    assert sandbox.state_and_reason == ("suspended", "node_lost")
    sandbox.do("wake")
    assert on_disk(sandbox) == uploaded
    assert is_frozen(vm)

    a.reconnect()
    wait_until(lambda: not a.vm_pids(own), "the node has ended its VM")
    require_side_branch(sandbox, a, unshipped)
    assert a.is_alive
    require_one_chain(sandbox)
    sandbox.delete()


def test_the_watchdog_outlives_its_server_and_ends_with_the_last_vm(cluster):
    a, b, _ = cluster.nodes
    sandbox = a.create()
    await_history_upload(sandbox)
    (vm,) = a.vm_pids(sandbox)
    (first,) = watchdogs_of(a)
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: set(watchdogs_of(a)) - {first}, "the server has started another")

    a.stop(signal.SIGKILL)
    await_takeover(cluster, sandbox, a, vm)
    assert await_arrival(b.view(sandbox))["state_reason"]["code"] == "node_lost"
    a.start()
    assert not a.vm_pids(sandbox)
    assert len(watchdogs_of(a)) == 1

    a.stop(signal.SIGTERM)
    wait_until(lambda: not watchdogs_of(a), "the watchdog has ended")
    b.view(sandbox).delete()


def test_an_outage_of_etcd_pauses_the_fleet(cluster):
    a, _, _ = cluster.nodes
    sandbox = a.create()
    word = remember(sandbox)
    counter = Counter(sandbox)
    (vm,) = a.vm_pids(sandbox)

    with cluster.etcd.outage():
        wait_until(lambda: is_frozen(vm), "the VM is frozen")
        wait_until(lambda: a.api.get("/readyz").status == 503, "the node asks for no requests")
    wait_until(lambda: not is_frozen(vm), "the VM goes on")

    cluster.await_all_up()
    assert in_memory(sandbox) == word
    assert a.vm_pids(sandbox) == [vm]
    require_unbroken_count(counter)
    sandbox.delete()
