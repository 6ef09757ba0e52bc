"""Warm pools, through the operator API."""

from harness.waiting import wait_until

POOLS = "/admin/api/v1/warm-pools"
POLICIES = "/admin/api/v1/warm-pool-policies"


def pools_of(server):
    return [pool for pool in server.api.get(POOLS).expect(200) if pool["enabled"]]


def await_pools(server, *ready):
    """Waits until the enabled pools have so many VMs ready, in any order, and none warming."""

    def have_settled():
        counts = [(pool["ready_slots"], pool["warming_slots"]) for pool in pools_of(server)]
        return sorted(counts) == [(count, 0) for count in sorted(ready)]

    wait_until(have_settled, f"the pools have {ready} VMs ready")


def create_from_pool(server, api=None, **fields):
    """Creates a sandbox, whose VM must have been there before."""
    before = server.vm_pids()
    sandbox = (api or server.api).create(**fields)
    (pid,) = server.vm_pids(sandbox)
    assert pid in before
    return sandbox


def create_cold(server, api=None, **fields):
    before = server.vm_pids()
    sandbox = (api or server.api).create(**fields)
    (pid,) = server.vm_pids(sandbox)
    assert pid not in before
    return sandbox
