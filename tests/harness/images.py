"""OCI images that the tests make themselves, a registry on loopback, and building templates."""

import gzip
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness.contract import ROOT
from harness.waiting import DEADLINE_SECONDS, wait_until

OPERATOR = "/admin/api/v1"
SMALL = {"memory_bytes": 128 << 20, "disk_bytes": 256 << 20}
BUSYBOX = Path("/bin/busybox")
MUSL = Path("/lib/ld-musl-x86_64.so.1")
REGISTRY = shutil.which("docker-registry") or ROOT / "build/registry/usr/bin/docker-registry"
OCI = "application/vnd.oci.image"
REGISTRY_USER, REGISTRY_PASSWORD = "ali", "lantern 47 quince"
PASSWORD_BCRYPT = "$2b$04$XeSzfDTWx3Mmek/eaxb1AOzbTicaZfJ4k8GjZp9cQBLPbghtzYgC."


def entry(name, content=b"", **fields):
    """`fields` are those of a TarInfo."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def folder(name, mode=0o755, **fields):
    return entry(name, type=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=target)


def tar(*entries):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as writer:
        for info, content in entries:
            writer.addfile(info, io.BytesIO(content))
    return archive.getvalue()


def busybox_layer():
    applets = subprocess.check_output([BUSYBOX, "--list"], text=True).split()
    return tar(
        entry("bin/busybox", BUSYBOX.read_bytes(), mode=0o755),
        *(symlink(f"bin/{applet}", "busybox") for applet in applets if applet != "busybox"),
        entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1234:2345::/home/app:/bin/sh\n"),
        entry("etc/group", b"root:x:0:\napp:x:2345:\nstaff:x:50:\n"),
        folder("home/app", 0o750, uid=1234, gid=2345),
    )


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def write_layout(path, layers, architecture="amd64", **config):
    blobs = path / "blobs/sha256"
    blobs.mkdir(parents=True)

    def store(kind, content):
        (blobs / digest_of(content).removeprefix("sha256:")).write_bytes(content)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest_of(content), "size": len(content)}

    rootfs = {"type": "layers", "diff_ids": [digest_of(layer) for layer in layers]}
    document = {"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs}
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": store("config.v1+json", json.dumps(document).encode()),
        "layers": [store("layer.v1.tar+gzip", gzip.compress(one, 1, mtime=0)) for one in layers],
    }
    manifests = [store("manifest.v1+json", json.dumps(manifest).encode())]
    (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return path


def copy_image(layout, destination, *options):
    command = ["skopeo", "--insecure-policy", "copy", "-q", *options, f"oci:{layout}", destination]
    subprocess.run(command, check=True, timeout=DEADLINE_SECONDS)


class Registry:
    """Debian's docker-registry. It ends with the workspace."""

    def __init__(self, workspace, name, *, needs_password=False):
        home = workspace.root / name
        home.mkdir()
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(home / "storage")}},
            "http": {"addr": "127.0.0.1:0"},
        }
        if needs_password:
            (home / "htpasswd").write_text(f"{REGISTRY_USER}:{PASSWORD_BCRYPT}\n")
            config["auth"] = {"htpasswd": {"realm": "test", "path": str(home / "htpasswd")}}
        (home / "config.yml").write_text(json.dumps(config))
        self.log = home / "log"
        with self.log.open("wb") as log:
            workspace.spawn("serve", home / "config.yml", program=REGISTRY, stdout=log, stderr=log)
        wait_until(self._listening, "the registry listens")
        self.address = self._listening()[1]

    def _listening(self):
        return re.search(r"listening on (127\.0\.0\.1:\d+)", self.log.read_text())

    def push(self, layout, name):
        login = f"--dest-creds={REGISTRY_USER}:{REGISTRY_PASSWORD}"
        copy_image(layout, f"docker://{self.address}/{name}", "--dest-tls-verify=false", login)
        return f"{self.address}/{name}"


class Template:
    """One template, through the operator API."""

    def __init__(self, api, name, *, snapshot=True, **settings):
        self.api = api
        self.name = name
        self.path = f"{OPERATOR}/templates/{name}"
        api.post(f"{OPERATOR}/templates", {"name": name, **settings}).expect(201)
        if not snapshot:
            policy = {"ensure_base_snapshot": False}
            api.request("PATCH", f"{self.path}/base-snapshot-policy", policy).expect(200)

    def post_build(self, origin=None, *steps, **fields):
        if origin:
            fields["recipe"] = {"origin": origin, "steps": steps}
        return self.api.post(f"{self.path}/builds", fields)

    def begin(self, *recipe, **fields):
        return self.post_build(*recipe, **fields).expect(202)["job_id"]

    def finish(self, job):
        """It waits for as long as the test may, since BuildKit is slow in an emulated guest."""
        while True:
            build = self.api.get(f"{self.path}/builds/{job}", headers={"Prefer": "wait=30"}).expect(
                200
            )
            if build["state"] in ("succeeded", "failed"):
                return build

    def attempt(self, *recipe, **fields):
        return self.finish(self.begin(*recipe, **fields))

    def build(self, *recipe, **fields):
        build = self.attempt(*recipe, **fields)
        assert build["state"] == "succeeded", build
        return build

    def log(self, job):
        return self.api.get(f"{self.path}/builds/{job}/log").body.decode()

    def releases(self):
        every = self.api.get(f"{OPERATOR}/template-releases").expect(200)
        return [release for release in every if release["template_name"] == self.name]


def upload(api, content):
    return api.post(f"{OPERATOR}/blobs", content).expect(201)["sha256"]


def from_layout(api, layout):
    files = sorted(file for file in layout.rglob("*") if file.is_file())
    archive = tar(*(entry(str(file.relative_to(layout)), file.read_bytes()) for file in files))
    return {"from_image": {"archive_sha256": upload(api, archive)}}


def from_registry(reference):
    return {"from_image": {"reference": reference}}


def from_template(reference):
    return {"from_template": {"base": reference}}


def serve_with_small(workspace, **flags):
    """Returns a server that has the template `small`, of BusyBox."""
    server = workspace.serve(**flags)
    layout = write_layout(workspace.root / "small", [busybox_layer()])
    Template(server.api, "small", snapshot=False).build(
        from_layout(server.api, layout), build_config=SMALL
    )
    return server


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
