"""Running the programs that do the bulk of the work."""

import os
import subprocess
from pathlib import Path

# On the disk itself, since an overlay would take a layer's whiteouts for its own.
WORK = Path("/var/lib/containers/builder")
# In memory, for secrets, and for what must not outlast the VM.
MEMORY = Path("/run/builder")


class BuildError(Exception):
    """A failure that the user can do something about."""


def run(*argv: str | Path, failure: str = "") -> bytes:
    """Returns the program's output."""
    done = subprocess.run(argv, capture_output=True, check=False)
    if done.returncode != 0:
        complaint = " ".join(done.stderr.decode(errors="replace").splitlines()[:3])
        raise BuildError(f"{failure or f'{argv[0]} has failed'}: {complaint[:1000]}")
    return done.stdout


def find(folder: Path, *conditions: str) -> list[Path]:
    found = run("find", folder, "-mindepth", "1", *conditions, "-print0")
    return [Path(os.fsdecode(name)) for name in found.split(b"\0")[:-1]]


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def remove(path: Path) -> None:
    if is_folder(path):
        run("rm", "-rf", "--one-file-system", path)
    else:
        path.unlink(missing_ok=True)


def empty_folder(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path


def extract(archive: Path, folder: Path, *options: str) -> Path:
    """Unpacks a tar archive, which may be compressed, into a new folder."""
    run(
        *("tar", "--extract", "--file", archive, "--directory", empty_folder(folder)),
        *("--warning=none", "--delay-directory-restore", *options),
        failure="cannot read a tar archive",
    )
    return folder
