"""Templates from OCI images: where they come from, and what becomes of their layers."""

import gzip
import json
import os
import subprocess
import tarfile

import pytest

from harness import images
from harness.images import Template, entry, folder, hard_link, symlink, tar
from harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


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


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("ls -A /data", "kept"),
        ("ls -A /opaque", "new"),
        ("ls -A /passing /lonely | xargs", "/lonely: /passing: stays"),
        ("ls /many | xargs", "1 2 3 4 5 6 7 8 9"),
        ("cat /becomes-file /absolute /twice /naïve*", "file2odd"),
        ("stat -c '%u %g %a' /owned /setuid /home/app", "70000 7 640\n0 0 4755\n1234 2345 750"),
        ("[ /first -ef /second ] && stat -c %h /first && cat /second", "2\nlinked"),
    ],
)
def test_layers_come_through(layered, script, expected):
    assert layered.output_of(script, user="root") == expected


def test_extended_attributes_come_through(api):
    read = "import os; print(os.getxattr('/marked', 'user.colour'), os.getxattr('/made', 'user.a'))"
    marked = entry("marked", pax_headers={"SCHILY.xattr.user.colour": "green"})
    dockerfile = """FROM seed
        USER root
        ADD files.tar /
        RUN touch /made && python3 -c "import os; os.setxattr('/made', 'user.a', b'\\0\\xff')"
    """
    context = images.upload(api, tar(entry("files.tar", tar(marked))))
    Template(api, "marked").build(dockerfile={"text": dockerfile, "context_sha256": context})
    printed = api.create(template="marked").output_of(["python3", "-c", read])
    assert printed == r"b'green' b'\x00\xff'"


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
        (tar(entry("../outside")), "leads out of its folder"),
        (tar(symlink("link", "/tmp"), entry("link/outside")), "not a folder in it"),
        (tar(hard_link("link", "/etc/hostname")), "no file of its own layer"),
        (tar(entry("a/.wh...")), "names no file"),
        (declared_only(1 << 40), "more than the limit"),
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
    layer = tar(entry("file"))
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
    assert attempt(files, symlink("link", str(outside)), entry("link/file"))["error"] is None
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
    context = images.upload(api, gzip.compress(tar(entry("zeroes", bytes(64 << 20))), 1))
    dockerfile = {"text": "FROM scratch\nADD zeroes /", "context_sha256": context}
    assert "disk is full" in template.attempt(dockerfile=dockerfile)["error"]

    large = images.write_layout(tmp_path / "large", [tar(entry("noise", os.urandom(24 << 20)))])
    refused = template.attempt(images.from_registry(registry.push(large, "large:1")))
    assert "disk" in refused["error"]


def test_twenty_variants_take_under_twice_the_disk_of_one(workspace, registry, tmp_path):
    server = workspace.serve()
    store = server.data_dir / "templates"

    def disk_bytes(of=store):
        return sum(file.stat().st_blocks * 512 for file in of.rglob("*") if file.is_file())

    base = [images.busybox_layer(), tar(entry("bulk", os.urandom(2 << 20)))]
    used = []
    for number in range(20):
        layers = [*base, tar(entry("variant", str(number).encode()))]
        layout = images.write_layout(tmp_path / str(number), layers, Env=[f"NUMBER={number}"])
        origin = images.from_registry(registry.push(layout, f"variant:{number}"))
        Template(server.api, f"variant-{number}", snapshot=False).build(origin)
        used.append(disk_bytes())
    print(f"one variant takes {used[0]} bytes, and twenty take {used[-1]}")
    assert disk_bytes(store / "layers") > 2 << 20
    assert used[-1] < 2 * used[0]

    for number in range(20):
        server.api.request("DELETE", f"{images.OPERATOR}/templates/variant-{number}").expect(202)
    wait_until(lambda: not any((store / "layers").iterdir()), "the layers are gone")
