"""Runs mixed work on real VMs, and fails if the server grows or leaves anything behind."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from client import Client
from options import add_host_flags, clean_up_on_signals, host_flags
from programs import BUILD, Server, output_of
from soaking.gauges import QUARTERS, Gauge, gauges_of
from soaking.leftovers import Leftovers
from soaking.work import work_once

MINUTES_MAX = 24 * 60
RETENTION = ("--keep-output", "1s", "--keep-history", "1s")
# Retention and the end of a VM follow the last answer by a moment.
SETTLE_SECONDS_MAX = 15
LEFTOVERS_SHOWN = 5


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="default: 30")
    add_host_flags(parser)
    options = parser.parse_args()
    if not 0 < options.minutes <= MINUTES_MAX:
        parser.error(f"--minutes must be above 0, and at most {MINUTES_MAX}")
    return options


def set_pool(client: Client, slots: int) -> None:
    size = {"template_name": "seed", "vcpu": 1, "memory_mib": 512}
    client.call("PUT", "/admin/api/v1/warm-pools", size | {"target_ready_slots": slots})
    client.await_full_pools()


def work_for(seconds: float, client: Client, gauges: list[Gauge]) -> None:
    set_pool(client, 1)
    resident = client.create_used()
    start, rounds = time.monotonic(), 0
    while time.monotonic() - start < seconds or rounds < QUARTERS:
        client.await_full_pools()
        work_once(client, resident)
        rounds += 1
        client.await_full_pools()
        for gauge in gauges:
            gauge.samples.append(gauge.read())
        readings = ", ".join(f"{gauge.name} {gauge.samples[-1]:.4g}" for gauge in gauges)
        print(f"{time.monotonic() - start:5.0f} s, round {rounds}: {readings}", file=sys.stderr)
    if sum(pool["claimed_slots"] for pool in client.pools()) < rounds:
        raise RuntimeError("the warm pool did not serve every round")
    client.delete_all()
    set_pool(client, 0)


def check(holds: bool, claim: str) -> bool:
    print(f"{'ok    ' if holds else 'FAILED'} {claim}", flush=True)
    return holds


def check_gauge(gauge: Gauge) -> bool:
    early, late = gauge.lows()
    course = f"{gauge.name}: {early:.4g}, then {late:.4g}"
    if gauge.growth_max is None:
        print(f"       {course} (not checked: it is kept for a day)")
        return True
    return check(gauge.is_flat(), f"{course} (may grow by {gauge.growth_max:g})")


def check_leftovers(leftovers: Leftovers, server: Server, when: str) -> list[bool]:
    deadline = time.monotonic() + SETTLE_SECONDS_MAX
    while any((found := leftovers.find(server.pid)).values()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return [
        check(not names, " ".join([f"no stray {kind} {when}", *names[:LEFTOVERS_SHOWN]]))
        for kind, names in found.items()
    ]


def soak(options: argparse.Namespace, scratch: Path) -> bool:
    data_dir, temp_dir = scratch / "data", scratch / "tmp"
    temp_dir.mkdir()
    leftovers = Leftovers(data_dir, temp_dir)
    command = (BUILD / "airlock", "serve", *host_flags(options), "--warm", 0, *RETENTION)
    # Spare jails come and go, which would read as growth.
    with Server((*command, "--spare-jails", 0), data_dir, TMPDIR=str(temp_dir)) as server:
        gauges = gauges_of(server)
        work_for(options.minutes * 60, server.client, gauges)
        passed = [check_gauge(gauge) for gauge in gauges]
        passed += check_leftovers(leftovers, server, "with all deleted")
        passed.append(check(server.stop() == 0, "the server stops cleanly"))
    passed += check_leftovers(leftovers, server, "after the stop")
    verified = output_of(BUILD / "airlock", "log", "verify", "--data-dir", data_dir)
    print(f"ok     the log verifies: {verified.splitlines()[0].removeprefix('OK: ')}")
    return all(passed)


def main() -> int:
    options = parse_options()
    clean_up_on_signals()
    output_of(BUILD / "airlock", "doctor", "--build-images", *host_flags(options))
    # The server and its VMs inherit this, so the host's other cores stay free.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    scratch = Path(tempfile.mkdtemp(dir=BUILD, prefix="soak-"))
    with contextlib.ExitStack() as unless_passed:
        unless_passed.callback(print, f"The data and the server's log are kept in {scratch}")
        if not soak(options, scratch):
            return 1
        unless_passed.pop_all()
    shutil.rmtree(scratch)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (RuntimeError, OSError) as failure:
        sys.exit(f"scripts/soak: {failure}")
    except KeyboardInterrupt:
        sys.exit("scripts/soak: interrupted")
