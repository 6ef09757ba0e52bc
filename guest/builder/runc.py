"""Stands before runc, to give each RUN the placeholders of secrets and trust in the gateway.

Neither is part of the step's cache key, and neither stays in its layer.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from .programs import MEMORY, find

REAL_RUNC = "/usr/sbin/runc"
GRANT = MEMORY / "grant.json"
# Below /dev, a mount leaves no file in the layer.
TRUST_FOLDER = "/dev/.airlock"
CERTIFICATES_KIB_MAX = 4096


def install(request: Any) -> dict[str, str]:
    """Returns the variables with which Docker finds this program, if the build needs it."""
    if not request["authority"] and not request["placeholders"]:
        return {}
    names = ("authority", "placeholders", "trust", "trust_variables", "bundles")
    GRANT.write_text(json.dumps({name: request[name] for name in names}))
    script = MEMORY / "bin/runc"
    script.parent.mkdir(exist_ok=True)
    script.write_text(
        "#!/bin/sh\n"
        f'case " $* " in *" --bundle "*) exec python3 -Im {__name__} "$@" ;; esac\n'
        f'exec {REAL_RUNC} "$@"\n'
    )
    script.chmod(0o755)
    return {"PATH": f"{script.parent}:{os.environ['PATH']}"}


def _rewrite(file: Path, content: bytes) -> None:
    times = file.stat()
    file.write_bytes(content)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))


def _add_trust(grant: Any, root: Path, variables: dict[str, str], folder: Path) -> None:
    authority = b"\n" + grant["authority"].encode()
    named = [variables.get(name, "") for name in grant["trust_variables"]]
    roots = b""
    for name in dict.fromkeys([*grant["bundles"], *named]):
        file = root / name.lstrip("/")
        if not file.resolve().is_relative_to(root) or not file.is_file():
            continue
        content = file.read_bytes()
        if b"CERTIFICATE-----" in content and authority not in content:
            _rewrite(file, content + authority)
            roots = roots or content + authority
    folder.mkdir()
    folder.chmod(0o755)
    for name, content in (
        ("authority.crt", authority),
        ("bundle.crt", roots or Path(grant["trust"]["SSL_CERT_FILE"]).read_bytes()),
    ):
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o644)
    # pip and requests would prefer REQUESTS_CA_BUNDLE to these.
    is_chosen = "PIP_CERT" in variables or "CURL_CA_BUNDLE" in variables
    for name in grant["trust"].keys() - ({"REQUESTS_CA_BUNDLE"} if is_chosen else set()):
        file_name = "authority.crt" if name == "NODE_EXTRA_CA_CERTS" else "bundle.crt"
        variables.setdefault(name, f"{TRUST_FOLDER}/{file_name}")


def _remove_trust(authority: bytes, root: Path) -> None:
    """Takes the authority out of every text that the step has written or copied."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    options = next(mount[3] for mount in reversed(mounts) if mount[1] == str(root))
    upper = Path(options.partition("upperdir=")[2].partition(",")[0] or root)
    line = authority.splitlines()[1].decode()
    candidates = find(upper, "-type", "f", "-size", f"-{CERTIFICATES_KIB_MAX}k")
    search = ["xargs", "-0r", "grep", "-IlZF", "--", line]
    names = b"\0".join(map(os.fsencode, candidates))
    found = subprocess.run(search, input=names, stdout=subprocess.PIPE, check=False).stdout
    for name in found.split(b"\0")[:-1]:
        file = root / Path(os.fsdecode(name)).relative_to(upper)
        _rewrite(file, file.read_bytes().replace(b"\n" + authority, b"").replace(authority, b""))


def main(arguments: list[str]) -> int:
    grant = json.loads(GRANT.read_text())
    bundle = Path(arguments[arguments.index("--bundle") + 1])
    spec = json.loads((bundle / "config.json").read_text())
    root = (bundle / spec["root"]["path"]).resolve()
    variables = dict(pair.split("=", 1) for pair in spec["process"]["env"]) | grant["placeholders"]
    if grant["authority"]:
        _add_trust(grant, root, variables, bundle / "trust")
        source = str(bundle / "trust")
        spec["mounts"].append(
            {
                "destination": TRUST_FOLDER,
                "source": source,
                "type": "bind",
                "options": ["bind", "ro"],
            }
        )
    spec["process"]["env"] = [f"{name}={value}" for name, value in variables.items()]
    (bundle / "config.json").write_text(json.dumps(spec))
    status = subprocess.run([REAL_RUNC, *arguments], check=False).returncode
    if grant["authority"]:
        _remove_trust(grant["authority"].encode(), root)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
