"""Runs in a Compose template at each boot: loads its images, and waits for its services."""

import json
import subprocess
import sys
import time
from pathlib import Path

PROJECT = Path("/srv/compose")
OWN = Path("/usr/lib/airlock/compose")
LOADED = Path("/var/lib/docker/airlock-compose-loaded")
READY = Path("/run/airlock-compose-ready")


def _docker(*arguments: str | Path) -> str:
    done = subprocess.run(["docker", *arguments], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return done.stdout


def _is_up() -> bool:
    """Unlike `up --wait`, this accepts a service that has done its work and ended."""
    is_up = True
    for line in _docker("compose", "ps", "--all", "--format=json").splitlines():
        container = json.loads(line)
        has_failed = container["State"] == "exited" and container["ExitCode"] != 0
        if has_failed or container["Health"] == "unhealthy":
            print(_docker("compose", "logs", "--tail=10", container["Service"]), flush=True)
            sys.exit(f"the service {container['Service']} has failed: {container['Status']}")
        is_up &= container["State"] in ("running", "exited") and container["Health"] != "starting"
    return is_up


def main() -> None:
    # After a cold boot, Docker may be starting too.
    while not Path("/run/docker.sock").exists():
        time.sleep(0.2)
    if not LOADED.exists():
        for archive in sorted(OWN.glob("*.tar")):
            _docker("load", "--quiet", "--input", archive)
        LOADED.touch()
    _docker("compose", "up", "--detach", "--no-build")
    while not _is_up():
        time.sleep(1)
    READY.touch()


if __name__ == "__main__":
    main()
