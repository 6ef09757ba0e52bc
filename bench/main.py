"""Measures Airlock beside its floor, taking turns so that both meet the same noise."""

import argparse
import dataclasses
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from client import Client
from groups import GROUPS, SELECTIONS, TABLES, Group
from options import add_host_flags, clean_up_on_signals, host_flags
from programs import BUILD, output_of
from report import cells_of, hardware, row_json, table_text
from rig import QUICK, Rig, Sizes
from rows import Row


def selection(text: str) -> set[str]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in SELECTIONS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(SELECTIONS)}")
    return {group for name in names for group in SELECTIONS[name]}


def origin(text: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?/?", text):
        raise argparse.ArgumentTypeError("must be a URL with no path, such as https://example.com")
    return text.removesuffix("/")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add_host_flags(parser)
    parser.add_argument(
        "--only",
        type=selection,
        action="append",
        metavar="NAME,...",
        help=f"tables or groups of rows: {', '.join(SELECTIONS)}",
    )
    parser.add_argument("--quick", action="store_true", help="smaller sizes and fewer rounds")
    parser.add_argument("--rounds", type=int, metavar="N", help="default: 15, or 5 if quick")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows there")
    parser.add_argument(
        "--url", type=origin, help="run the client's rows on this server, with SPACE_API_TOKEN"
    )
    parser.add_argument("--needs", action="store_true", help="only list what those rows need")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.url and not os.environ.get("SPACE_API_TOKEN", "").strip():
        parser.error("--url needs a token in SPACE_API_TOKEN")
    if options.json and (options.json.is_dir() or not os.access(options.json.parent, os.W_OK)):
        parser.error(f"cannot write {options.json}")
    return options


def needs_of(groups: list[Group], by_url: bool) -> set[str]:
    needs = {need for group in groups for need in group.needs}
    return needs & {"wrk"} if by_url else needs


def measure(group: Group, rig: Rig, rows: list[Row]) -> bool:
    """Adds the group's rows, or one that says why it has none. Returns false after an error."""
    if rig.remote and not group.works_by_url:
        rows.append(Row(group.title, notes=["it needs a server of its own, so not with --url"]))
        return True
    print(f"{group.name}: {group.title}...", file=sys.stderr)
    start = time.monotonic()
    try:
        for row in group.measure(rig):
            rows.append(row)
            print("  " + " | ".join(filter(None, cells_of(row))), file=sys.stderr)
    except (RuntimeError, OSError, http.client.HTTPException, subprocess.SubprocessError) as error:
        rows.append(Row(group.title, notes=[" ".join(str(error).split())]))
        print(f"  {error}", file=sys.stderr)
        return False
    print(f"  in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return True


def print_results(machine: dict[str, object], rig: Rig, tables: dict[str, list[Row]]) -> None:
    print(
        "{cpus} CPUs ({cpu}), {memory_gib} GiB, Linux {linux}, {filesystem};"
        " load {load_at_start} at the start".format_map(machine)
    )
    if rig.remote:
        print(f"That is the client. Every row ran on {rig.remote.url}, whose floor is unknown")
    if rig.platform:
        emulation = ", which is software emulation" if rig.platform["accel"] == "tcg" else ""
        print("VMs: {vmm} {vmm_version} with {accel}".format_map(rig.platform) + emulation)
    for title, rows in tables.items():
        print("\n" + table_text(title, rows))


def main() -> int:
    options = parse_options()
    groups = [g for g in GROUPS if not options.only or any(g.name in s for s in options.only)]
    needs = needs_of(groups, bool(options.url))
    if options.needs:
        print(*sorted(needs))
        return 0
    sizes = QUICK if options.quick else Sizes()
    sizes = dataclasses.replace(sizes, rounds=options.rounds or sizes.rounds)
    remote = Client(options.url, os.environ["SPACE_API_TOKEN"].strip()) if options.url else None
    clean_up_on_signals()
    BUILD.mkdir(exist_ok=True)
    machine = hardware()
    if "airlock-floor" in needs:
        print("Making sure that the images are built...", file=sys.stderr)
        output_of(BUILD / "airlock", "doctor", "--build-images", *host_flags(options))

    tables: dict[str, list[Row]] = {TABLES[group.table]: [] for group in groups}
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=BUILD, prefix="bench-") as scratch:
        rig = Rig(sizes, Path(scratch), host_flags(options), remote)
        ran = [measure(group, rig, tables[TABLES[group.table]]) for group in groups]
    print_results(machine, rig, tables)
    if options.json:
        results = {
            "version": 1,
            "hardware": machine,
            "platform": rig.platform or None,
            "url": options.url,
            "sizes": vars(sizes),
            "tables": {title: list(map(row_json, rows)) for title, rows in tables.items()},
        }
        options.json.write_text(json.dumps(results, indent=2) + "\n")
    return 0 if all(ran) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (RuntimeError, OSError) as failure:
        sys.exit(f"scripts/bench: {failure}")
    except KeyboardInterrupt:
        sys.exit("scripts/bench: interrupted")
