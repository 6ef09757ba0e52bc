"""Harms the files of a data directory, and shows what is left."""

import re

from harness.workspace import serve_arguments

HARMS = ("truncated", "flipped", "missing")


def harm_file(file, harm):
    """Writes a new file, since the old one may be a hard link into a cache that others use."""
    content = bytearray(b"" if harm == "missing" else file.read_bytes())
    file.unlink()
    middle = len(content) // 2
    if harm == "truncated":
        file.write_bytes(content[:middle])
    elif harm == "flipped":
        content[middle : middle + 1] = bytes([(content[middle] if content else 0) ^ 1])
        file.write_bytes(content)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def files_kept(data_dir):
    """Those that are in their places, and those that have been set aside, by their old names."""
    return {re.sub(r"^set-aside/[^/]+/", "", name) for name in files_in(data_dir)}


def write_ahead_file(data_dir):
    return max((data_dir / "log").glob("*.log"))


def refusal_to_serve(workspace):
    refused = workspace.run("serve", *serve_arguments())
    assert refused.returncode == 1, refused
    return refused.stderr.decode()


def log_tool(workspace, name):
    done = workspace.run("log", name, "--data-dir", "data")
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()
