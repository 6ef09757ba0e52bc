"""One host with a bucket and no etcd, and the host that takes its place."""

import secrets
import shutil
import signal
import subprocess

import pytest

from harness import images
from harness.api import Sandbox, unique
from harness.cluster_checks import await_arrival, in_memory, on_disk, remember, upload
from harness.cluster_site import BUCKET
from harness.sealing import KEY, key_flags
from harness.tenants import TOKENS, api_for, api_with
from harness.vms import kill_processes_in, remove_cgroups, vm_cgroups_in
from harness.waiting import wait_until


@pytest.fixture
def serve(site, workspace):
    flags = {"object_store": f"s3://{BUCKET}/{unique()}", "object_store_url": site.s3.url}
    flags |= {"lease": 6, "on_exit": "keep", **key_flags(workspace)}
    return lambda **more: workspace.serve(env=site.s3.env, **flags | more)


def destroy(server):
    cgroups = vm_cgroups_in(server.data_dir)
    server.stop(signal.SIGKILL)
    kill_processes_in(server.data_dir)
    remove_cgroups(cgroups)
    shutil.rmtree(server.data_dir)


def test_a_host_is_restored_from_its_bucket(site, workspace, serve, tmp_path):
    alone = workspace.serve(data_dir="first", on_exit="keep")
    sandbox = alone.api.create()
    kept, revoked = (api_for(alone, name).token for name in ("blue", "red"))
    alone.stop()
    first = serve(data_dir="first")
    sandbox.api = first.api
    layers = [images.busybox_layer(), images.tar(images.entry("word", b"built"))]
    origin = images.from_layout(first.api, images.write_layout(tmp_path / "oci", layers))
    template = images.Template(first.api, "app", snapshot=False)
    template.build(origin, build_config=images.SMALL, publish_tags=["latest"])

    with site.s3.outage():
        first.crash_and_restart()
        made_offline = first.api.create()
        first.api.post(f"{TOKENS}:revoke", {"token": revoked}).expect(200)
        assert len(first.api.sandbox_ids()) == 2
    words = {each.id: remember(each) for each in (sandbox, made_offline)}
    for each in (sandbox, made_offline):
        upload(each)
    assert first.api.post("/admin/api/v1/nodes/local:drain").status == 412
    key = secrets.token_hex(32)
    key_flags(workspace, key, KEY)
    wait_until(lambda: "has been rotated" in first.log.read_text(), "the key is rotated")
    token = first.api.token
    destroy(first)
    key_flags(workspace, key)

    with pytest.raises(AssertionError, match="has the uploads of another host"):
        serve(data_dir="second")
    second = serve(data_dir="second", restore="true")
    assert second.api.token == token
    for name, word in words.items():
        back = Sandbox(second.api, {"sandbox_id": name})
        assert await_arrival(back)["state"] == "suspended"
        back.do("wake")
        assert (in_memory(back), on_disk(back)) == (word, word)
    statuses = [api_with(second, each).get("/v1/caller").status for each in (kept, revoked)]
    assert statuses == [200, 401]
    assert second.api.create(template="app").output_of("cat /word") == "built"


def test_only_a_restore_with_the_right_key_takes_the_bucket_from_a_host(workspace, serve):
    with pytest.raises(AssertionError, match="has no host to restore"):
        serve(data_dir="early", restore="true")
    first = serve(data_dir="first")
    sandbox = first.api.create()
    upload(sandbox)
    wrong = key_flags(workspace, secrets.token_hex(32), name="wrong")
    with pytest.raises(AssertionError, match="is the one that the uploads are encrypted with"):
        serve(data_dir="second", restore="true", **wrong)
    first.crash_and_restart()

    serve(data_dir="second", restore="true")
    remember(sandbox)
    refused = first.api.post(f"{sandbox.path}:upload")
    assert "another host has been restored" in refused.error["message"]
    first.stop()
    with pytest.raises(AssertionError, match="another host has been restored"):
        first.start()
    with pytest.raises(AssertionError, match="is uploaded to a bucket; give --object-store"):
        workspace.serve(data_dir="first")


def test_a_data_directory_that_is_older_than_its_bucket_is_refused(workspace, serve):
    server = serve(data_dir="first")
    server.stop(signal.SIGTERM)
    subprocess.run(["cp", "-a", server.data_dir, workspace.root / "older"], check=True)
    server.start()
    api_for(server, "blue")
    server.stop(signal.SIGTERM)
    with pytest.raises(AssertionError, match="has newer uploads"):
        serve(data_dir="older")
