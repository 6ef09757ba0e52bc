"""Runs clang-tidy on every source file of a CMake build.

Parsing the Asio, CAF and JSON headers is most of the cost, so files are checked in the
batches in which they are compiled. A pass is remembered by the unit's content.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
CLANG = "clang++-19"
# Newer than the compiler: 19 also walks the system's headers, which takes three times as long.
CLANG_TIDY = "clang-tidy-22"

# Matched against the arguments, each followed by a NUL. The header stays, but is read as text.
PRECOMPILED_HEADER_FLAGS = re.compile(
    r"-Winvalid-pch\0|-fpch-instantiate-templates\0"
    r"|-Xclang\0-include-pch\0-Xclang\0[^\0]*\0"
)


@dataclass(frozen=True)
class Unit:
    target: str
    flags: tuple[str, ...]
    files: tuple[Path, ...]

    def text(self) -> str:
        return "".join(
            f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in self.files
        )


def sources_in(file: Path) -> list[Path]:
    if not file.name.startswith("unity_"):
        return [file]
    return [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]


def is_ours(file: Path, build: Path) -> bool:
    return file.suffix == ".cpp" and not file.resolve().is_relative_to(build)


def read_units(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        files = [file for file in sources_in(Path(entry["file"])) if is_ours(file, build)]
        if not files:
            continue
        # CMake ends each command with `-o OBJECT -c SOURCE`.
        _compiler, *arguments, _, output, _, _ = shlex.split(entry["command"])
        target = next(part for part in Path(output).parts if part.endswith(".dir"))
        kept = PRECOMPILED_HEADER_FLAGS.sub("", "".join(f"{word}\0" for word in arguments))
        # The build reports compiler warnings.
        flags = (*kept.split("\0")[:-1], "-w")
        units.append(Unit(target.removesuffix(".dir"), flags, tuple(files)))
    return units


class Checker:
    def __init__(self) -> None:
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self.passes = Path(cache) / "airlock-clang-tidy"
        self.passes.mkdir(parents=True, exist_ok=True)
        banner = subprocess.check_output([CLANG_TIDY, "--version"])
        # The other lines name the host's CPU.
        version = [line for line in banner.splitlines() if b"version" in line]
        self.settings = b"\0".join([*version, CONFIG.read_bytes()])

    def fingerprint(self, unit: Unit) -> str:
        # Comments and macro definitions stay in: checks read both.
        preprocessed = subprocess.run(
            [CLANG, *unit.flags, "-E", "-C", "-dD", "-x", "c++", "-"],
            input=unit.text().encode(),
            capture_output=True,
            check=False,
        )
        flags = "\0".join(unit.flags).encode()
        content = b"\0".join([self.settings, flags, preprocessed.stdout, preprocessed.stderr])
        # A checkout in another place can then use the same passes.
        return hashlib.sha256(content.replace(bytes(ROOT), b"")).hexdigest()

    def findings(self, unit: Unit) -> str:
        """Returns what clang-tidy objects to, or nothing if the unit passes."""
        fingerprint = self.fingerprint(unit)
        if (self.passes / fingerprint).exists():
            return ""
        print(f"Checking {len(unit.files)} of {unit.target}'s files", flush=True)
        found = run_clang_tidy(unit)
        print(found, end="", flush=True)
        # A file may have been edited while it was being checked.
        if not found and self.fingerprint(unit) == fingerprint:
            (self.passes / fingerprint).touch()
        return found


def run_clang_tidy(unit: Unit) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as source:
        source.write(unit.text())
        source.flush()
        done = subprocess.run(
            [CLANG_TIDY, "--quiet", f"--config-file={CONFIG}", source.name, "--", *unit.flags],
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode == 0:
        return ""
    return f"{done.stdout}{done.stderr}{unit.target}: clang-tidy exited with {done.returncode}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    units = read_units(options.build.resolve())
    if not units:
        parser.error(f"{options.build} compiles no source files")
    # Largest first, so that no core is left alone with a long job at the end.
    units.sort(key=lambda unit: len(unit.files), reverse=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        found = "".join(pool.map(Checker().findings, units))
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
