"""Templates from OCI images: where they come from, and what becomes of their layers."""

import base64
import gzip
import json
import os
import socket
import socketserver
import struct
import subprocess
import tarfile
import threading

import pytest

from harness import images
from harness.images import Template, entry, folder, hard_link, symlink, tar
from harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

# The kernel's form: the owner, the user 1234, the group, the mask and all others.
ACL = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
ACL_BYTES = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in ACL)
ACL_FOR_APP = {"SCHILY.xattr.system.posix_acl_access": ACL_BYTES.decode(errors="surrogateescape")}


@pytest.fixture(scope="module")
def server(module_workspace):
    return module_workspace.serve()


@pytest.fixture(scope="module")
def api(server):
    return server.api


@pytest.fixture(scope="module")
def registry(module_workspace):
    return images.Registry(module_workspace, "open")


@pytest.fixture(scope="module")
def layered(api, registry, tmp_path_factory):
    """A sandbox from an image with more layers than a VM has drives."""
    attributes = {
        "SCHILY.xattr.user.colour": "green",
        "SCHILY.xattr.trusted.overlay.opaque": "y",
    }
    layers = [
        images.busybox_layer(),
        tar(
            entry("data/deleted"),
            entry("data/kept", b"kept"),
            entry("data/old-folder/file"),
            entry("opaque/old"),
            entry("becomes-file/inner"),
            entry("passing/gone"),
            entry("passing/stays"),
            entry("owned", b"old", uid=70000, gid=7, mode=0o640),
            entry("setuid", mode=0o4755),
            entry("first", b"linked"),
            hard_link("second", "first"),
            entry("/absolute"),
            entry("twice", b"1"),
            entry("./twice", b"2"),
            entry("naïve \udcff", b"odd"),
        ),
        tar(
            entry("data/.wh.deleted"),
            entry("data/.wh.old-folder"),
            entry("passing/.wh.gone"),
            entry("opaque/new"),
            entry("opaque/.wh..wh..opq"),
            entry("becomes-file", b"file"),
            entry("lonely/.wh.nothing"),
        ),
        tar(
            folder("run/daemon", 0o750, uid=1234),
            entry("run/daemon/note", b"kept"),
            entry("acl", b"shared", mode=0o640, pax_headers=ACL_FOR_APP),
        ),
        tar(folder("data", pax_headers=attributes), entry("home/app/implied")),
        *(tar(entry(f"many/{number}")) for number in range(10)),
        tar(entry("many/.wh.0")),
    ]
    layout = images.write_layout(
        tmp_path_factory.mktemp("layered"),
        layers,
        Env=["PATH=/bin", "GREETING=hello there"],
        User="app:staff",
        WorkingDir="/data",
    )
    origin = images.from_registry(registry.push(layout, "layered:1"))
    Template(api, "layered").build(origin, build_config=images.SMALL)
    return api.create(template="layered")


def test_the_images_environment_user_and_folder_apply(layered):
    script = 'echo "$GREETING|$PATH|$HOME|$PWD|$(id -u):$(id -g)"'
    assert layered.output_of(script) == "hello there|/bin|/home/app|/data|1234:50"
    assert layered.output_of("echo $GREETING", env={"GREETING": "mine"}) == "mine"
    assert layered.output_of("id -u; id -g", user="4321").split() == ["4321", "0"]


@pytest.mark.lab
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("ls -A /data", "kept"),
        ("ls -A /opaque", "new"),
        ("ls -A /passing /lonely | xargs", "/lonely: /passing: stays"),
        ("ls /many | xargs", "1 2 3 4 5 6 7 8 9"),
        ("cat /becomes-file /absolute /twice /naïve*", "file2odd"),
        ("stat -c '%u %g %a' /owned /setuid /home/app", "70000 7 640\n0 0 4755\n1234 2345 750"),
        ("stat -c '%u %a' /run/daemon; cat /run/daemon/note", "1234 750\nkept"),
        ("su app -c 'cat /acl'", "shared"),
        ("[ /first -ef /second ] && stat -c %h /first && cat /second", "2\nlinked"),
    ],
)
def test_layers_come_through(layered, script, expected):
    assert layered.output_of(script, user="root") == expected


def test_extended_attributes_come_through(api):
    mark = """python3 -c "import os; os.setxattr('/made', 'user.a', b'\\0\\xff')" """
    Template(api, "marked").build(
        images.from_template("seed"), {"run": {"command": f"touch /made; {mark}"}}
    )
    read = ["python3", "-c", "import os; print(os.getxattr('/made', 'user.a'))"]
    assert api.create(template="marked").output_of(read) == r"b'\x00\xff'"


def test_an_archive_with_attestations_and_absent_platforms_loads(api, tmp_path):
    """As Docker 29 saves it."""
    layout = images.write_layout(tmp_path, [tar(entry("file"))])
    index = json.loads((layout / "index.json").read_text())

    def store(media_type, document):
        content = json.dumps(document).encode()
        digest = images.digest_of(content)
        (layout / "blobs" / digest.replace(":", "/")).write_bytes(content)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    config = store(f"{images.OCI}.config.v1+json", {"os": "unknown", "architecture": "unknown"})
    statement = store("application/vnd.in-toto+json", {"predicate": {}})
    manifest = f"{images.OCI}.manifest.v1+json"
    attestation = store(manifest, {"config": config, "layers": [statement]})
    absent = {"mediaType": manifest, "digest": images.digest_of(b""), "size": 0}
    inner = store(
        f"{images.OCI}.index.v1+json", {"manifests": [*index["manifests"], absent, attestation]}
    )
    (layout / "index.json").write_text(json.dumps({"manifests": [inner, attestation]}))
    Template(api, "attested", snapshot=False).build(images.from_layout(api, layout))


def test_an_image_with_no_shell_runs_its_entrypoint(api, tmp_path):
    layer = tar(
        entry("bin/httpd", images.BUSYBOX.read_bytes(), mode=0o755), entry("www/a", b"served")
    )
    layout = images.write_layout(
        tmp_path / "one", [layer], Entrypoint=["httpd", "-f"], Cmd=["-h", "/www"]
    )
    template = Template(api, "shell-less")
    start = {"entrypoint": True}
    template.build(images.from_layout(api, layout), start=start, build_config=images.SMALL)
    sandbox = api.create(template="shell-less")
    api.post(f"{sandbox.path}/ports/80/open", key="open").expect(200)
    for _ in ("from its snapshot", "from a cold boot"):
        wait_until(
            lambda: api.get(f"{sandbox.path}/ports/80/proxy/a").body == b"served", "it serves"
        )
        sandbox.do("stop")
        sandbox.do("start")

    idle = images.write_layout(tmp_path / "other", [layer])
    failed = template.attempt(images.from_layout(api, idle), start=start)
    assert "no ENTRYPOINT and no CMD" in failed["error"]
    failed = template.attempt(
        images.from_layout(api, idle), systemd=True, build_config=images.SMALL
    )
    assert "the image has no systemd" in failed["error"]


def test_a_saved_image_with_musl_and_no_shell_works(server, module_workspace, tmp_path):
    layer = tar(entry("lib/ld-musl-x86_64.so.1", images.MUSL.read_bytes(), mode=0o755))
    layout = images.write_layout(tmp_path / "layout", [layer], User="65532")
    images.copy_image(layout, f"docker-archive:{tmp_path}/saved.tar:bare:1")
    built = module_workspace.run(
        *("template", "build", "bare", "--image", tmp_path / "saved.tar"),
        *("--memory-mib=128", "--disk-mib=256"),
        env=server.settings,
    )
    assert built.returncode == 0, built.stderr
    sandbox = server.api.create(template=built.stdout.decode().strip())
    assert b"musl libc" in sandbox.run([str(images.MUSL)]).stderr


def test_a_registry_can_need_a_password(server, api, module_workspace, tmp_path):
    private = images.Registry(module_workspace, "private", needs_password=True)
    reference = private.push(images.write_layout(tmp_path, [tar(entry("file"))]), "secret:1")
    template = Template(api, "private", snapshot=False)
    for registry in ({}, {"username": images.REGISTRY_USER, "password": "wrong"}):
        refused = template.attempt(images.from_registry(reference), registry=registry)
        assert "authentication required" in refused["error"]
    assert api.get("/v1/templates/private").status == 404

    built = module_workspace.run(
        *("template", "build", "private", "--image", reference),
        *("--registry-user", images.REGISTRY_USER),
        env=server.settings | {"AIRLOCK_REGISTRY_PASSWORD": images.REGISTRY_PASSWORD},
    )
    assert built.returncode == 0, built.stderr
    store = server.data_dir / "templates"
    for file in (server.log, *store.glob("logs/*"), *store.glob("records/*")):
        assert images.REGISTRY_PASSWORD.encode() not in file.read_bytes()


def test_the_hosts_login_and_mirror_serve_the_operator(workspace, tmp_path):
    private, empty = (images.Registry(workspace, name, needs_password=True) for name in "ab")
    private.push(images.write_layout(tmp_path / "image", [tar(entry("file"))]), "secret:1")
    login = base64.b64encode(f"{images.REGISTRY_USER}:{images.REGISTRY_PASSWORD}".encode()).decode()
    settings = {
        "auth.json": json.dumps({"auths": {private.address: {"auth": login}}}),
        "registries.conf": f"""[[registry]]
            prefix = "company.test"
            location = "{empty.address}"
            [[registry.mirror]]
            location = "{private.address}"
            insecure = true""",
    }
    images.write_files(tmp_path / "containers", settings)
    api = workspace.serve(env={"XDG_CONFIG_HOME": str(tmp_path)}).api
    Template(api, "app", snapshot=False).build(images.from_registry("company.test/secret:1"))


def test_the_hosts_helper_and_keys_serve_the_operator(workspace, tmp_path):
    private = images.Registry(workspace, "private", needs_password=True)
    name = private.push(images.write_layout(tmp_path / "image", [tar(entry("file"))]), "secret:1")
    login = json.dumps({"Username": images.REGISTRY_USER, "Secret": images.REGISTRY_PASSWORD})
    unused = {"type": "signedBy", "keyType": "GPGKeys", "keyPath": str(tmp_path / "key")}
    policy = {
        "default": [{"type": "insecureAcceptAnything"}],
        "transports": {"docker": {f"{private.address}/signed": [unused]}},
    }
    files = {
        "containers/registries.conf": 'credential-helpers = ["company"]\n',
        "containers/policy.json": json.dumps(policy),
        "docker-credential-company": f"#!/bin/sh\necho '{login}'\n",
        "key": b"\x99\xff",
    }
    images.write_files(tmp_path, files)
    (tmp_path / "docker-credential-company").chmod(0o755)
    settings = {"XDG_CONFIG_HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    template = Template(workspace.serve(env=settings).api, "app", snapshot=False)
    template.build(images.from_registry(name))
    unsigned = images.from_registry(private.push(tmp_path / "image", "signed:1"))
    assert "no signature exists" in template.attempt(unsigned)["error"]


def test_a_pull_tries_again_and_fetches_no_layer_twice(api, registry, tmp_path):
    class Flaky(socketserver.BaseRequestHandler):
        has_failed = False

        def handle(self):
            request = self.request.recv(65536)
            if blob.encode() in request and not Flaky.has_failed:
                Flaky.has_failed = True
                self.request.sendall(b"HTTP/1.0 503 Busy\r\n\r\n")
                return
            host, port = registry.address.split(":")
            with socket.create_connection((host, int(port))) as upstream:
                upstream.sendall(request.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
                while block := upstream.recv(65536):
                    self.request.sendall(block)

    shared = tar(entry("shared", os.urandom(1000)))
    blob = images.digest_of(gzip.compress(shared, 1, mtime=0))
    template = Template(api, "flaky", snapshot=False)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Flaky) as front:
        threading.Thread(target=front.serve_forever, daemon=True).start()
        origin = images.from_registry(f"127.0.0.1:{front.server_address[1]}/flaky:1")
        builds = []
        for name in ("first", "second"):
            registry.push(
                images.write_layout(tmp_path / name, [shared, tar(entry(name))]), "flaky:1"
            )
            builds.append(template.build(origin))
        front.shutdown()
    assert "Trying again" in template.log(builds[0]["job_id"])
    assert builds[0]["content_hash"] != builds[1]["content_hash"]
    assert registry.log.read_text().count(f'"GET /v2/flaky/blobs/{blob} ') == 1


def test_a_mirror_supplies_what_its_registry_lacks(api, registry, module_workspace, tmp_path):
    mirror = images.Registry(module_workspace, "mirror")
    mirror.push(images.write_layout(tmp_path, [tar(entry("file"))]), "mirrored:1")
    origin = images.from_registry(f"{registry.address}/mirrored:1")
    template = Template(api, "mirrored", snapshot=False)
    assert "manifest unknown" in template.attempt(origin)["error"]
    template.build(origin, registry={"mirrors": [f"http://{mirror.address}"]})


def declared_only(size):
    info = tarfile.TarInfo("huge")
    info.size = size
    return info.tobuf()


@pytest.mark.parametrize(
    ("layer", "complaint"),
    [
        (tar(entry("../outside")), "Member name contains '..'"),
        (tar(symlink("link", "/tmp"), entry("link/outside")), "Not a directory"),
        (tar(hard_link("link", "/etc/hostname")), "Cannot hard link"),
        (tar(entry("a/.wh...")), "names no file"),
        (declared_only(1 << 40), "Unexpected EOF"),
        (tar(entry("cut", b"x" * 20000))[:5000], "cannot read a tar archive"),
    ],
    ids=["dots", "symlink", "hard-link", "whiteout", "bomb", "truncated"],
)
def test_a_bad_layer_is_refused(api, tmp_path, request, layer, complaint):
    template = Template(api, f"bad-{request.node.callspec.id}")
    build = template.attempt(images.from_layout(api, images.write_layout(tmp_path, [layer])))
    assert complaint in build["error"]
    assert template.releases() == []


def test_what_is_no_usable_image_is_refused(api, tmp_path):
    template = Template(api, "unusable")
    foreign = images.write_layout(tmp_path, [tar(entry("file"))], architecture="arm64")
    assert "linux/arm64" in template.attempt(images.from_layout(api, foreign))["error"]
    plain = {"from_image": {"archive_sha256": images.upload(api, gzip.compress(tar(entry("a"))))}}
    assert "nor an OCI layout" in template.attempt(plain)["error"]
    absent = {"from_image": {"archive_sha256": "../records/unusable.json"}}
    assert template.post_build(absent).error["code"] == "failed_precondition"


def test_a_layout_is_trusted_for_nothing(api, registry, tmp_path):
    template = Template(api, "untrusted", snapshot=False)
    layer = tar(entry("not cached"))
    layout = images.write_layout(tmp_path / "layout", [layer])
    files = {
        str(file.relative_to(layout)): file.read_bytes()
        for file in layout.rglob("*")
        if file.is_file()
    }

    def attempt(files, *extras):
        archive = tar(*extras, *(entry(name, content) for name, content in files.items()))
        return template.attempt({"from_image": {"archive_sha256": images.upload(api, archive)}})

    outside = tmp_path / "outside"
    outside.mkdir()
    refused = attempt(files, symlink("link", str(outside)), entry("link/file"))
    assert "link/file: Cannot open" in refused["error"]
    assert list(outside.iterdir()) == []

    def blob_name(descriptor):
        return "blobs/" + descriptor["digest"].replace(":", "/")

    index = json.loads(files["index.json"])
    manifest = json.loads(files[blob_name(index["manifests"][0])])
    layer_name = blob_name(manifest["layers"][0])
    assert "does not match its digest" in attempt(files | {layer_name: layer})["error"]

    manifest["layers"][0]["urls"] = [f"http://{registry.address}/lure"]
    text = json.dumps(manifest).encode()
    index["manifests"][0] |= {"digest": images.digest_of(text), "size": len(text)}
    files |= {"index.json": json.dumps(index).encode(), blob_name(index["manifests"][0]): text}
    del files[layer_name]
    assert "lacks its blob" in attempt(files)["error"]
    assert "lure" not in registry.log.read_text()


@pytest.fixture
def small_disk_server(workspace):
    """Its templates lie on a filesystem with 16 MiB more than a build must spare."""
    store = workspace.root / "data/templates"
    workspace.serve().stop()
    if subprocess.run(["unshare", "-m", "true"], check=False).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    script = f'mount -t tmpfs -o size=528m tmpfs {store} && exec "$0" "$@"'
    wrapper = workspace.root / "airlock-on-a-small-disk"
    wrapper.write_text(f"#!/bin/sh\nexec unshare -m sh -c '{script}' {workspace.binary} \"$@\"\n")
    wrapper.chmod(0o755)
    workspace.binary = wrapper
    return workspace.serve()


def test_a_build_stops_before_the_disk_is_full(small_disk_server, registry, tmp_path):
    api = small_disk_server.api
    template = Template(api, "large", snapshot=False)
    large = images.write_layout(tmp_path / "large", [tar(entry("noise", os.urandom(24 << 20)))])
    refused = template.attempt(images.from_registry(registry.push(large, "large:1")))
    assert "disk" in refused["error"]


def test_variants_share_the_layers_of_their_base(workspace, registry, tmp_path):
    server = workspace.serve()
    store = server.data_dir / "templates"

    def disk_bytes(of=store):
        return sum(file.stat().st_blocks * 512 for file in of.rglob("*") if file.is_file())

    base = [images.busybox_layer(), tar(entry("bulk", os.urandom(2 << 20)))]
    used = []
    for number in range(3):
        layers = [*base, tar(entry("variant", str(number).encode()))]
        layout = images.write_layout(tmp_path / str(number), layers, Env=[f"NUMBER={number}"])
        origin = images.from_registry(registry.push(layout, f"variant:{number}"))
        Template(server.api, f"variant-{number}", snapshot=False).build(origin)
        used.append(disk_bytes())
    assert disk_bytes(store / "layers") > 2 << 20
    assert used[-1] < 1.1 * used[0]

    for number in range(3):
        server.api.request("DELETE", f"{images.OPERATOR}/templates/variant-{number}").expect(202)
    wait_until(lambda: not any((store / "layers").iterdir()), "the layers are gone")
