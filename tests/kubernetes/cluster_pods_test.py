"""The pods of a cluster under runc, with real etcd and S3."""

import pytest

from harness.api import unique
from harness.cluster_site import BUCKET, Etcd
from harness.sealing import KEY
from harness.waiting import at_once, wait_until
from harness.workspace import Workspace


@pytest.fixture
def etcd(site):
    with Workspace() as workspace:
        etcd = Etcd(site, workspace)
        etcd.launch()
        etcd.await_ready()
        yield etcd


def install_cluster(release, site, etcd, takeover="manual", **values):
    release.add_secret("s3", site.s3.env)
    store = {"bucket": f"s3://{BUCKET}/{unique()}", "url": site.s3.url, "existingSecret": "s3"}
    cluster = {"enabled": True, "nodes": 2, "takeover": takeover, "objectStore": store}
    release.add_secret("encryption", {"keys": KEY})
    cluster |= {"etcd": {"urls": [etcd.url]}, "encryptionSecret": "encryption"}
    release.install(accel="emulation", settings={"warm": 0}, cluster=cluster, **values)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("takeover", "has_tls"), [("manual", False), ("auto", True)])
def test_a_rolling_update_keeps_a_sandbox_running(release, host, site, etcd, takeover, has_tls):
    install_cluster(release, site, etcd, takeover, tls={"plainHttp": not has_tls})
    pods = [host.pod(release, number).launch() for number in (0, 1)]
    for pod in pods:
        pod.await_ready()
    sandbox = pods[0].airlock("create")
    pods[1].airlock("exec", sandbox, "sh", "-c", "echo memory >/dev/shm/note")

    for leaving, staying in (pods[::-1], pods):
        hook = leaving.run_pre_stop_hook()
        assert hook.returncode == 0, hook.stderr
        assert not leaving.passes("readinessProbe")
        assert leaving.passes("livenessProbe")
        assert leaving.stop() == 0
        assert staying.inspect(sandbox)["node"] == staying.name
        assert staying.airlock("exec", sandbox, "cat", "/dev/shm/note") == "memory"
        leaving.launch().await_ready()
        assert leaving.get(f"/v1/sandboxes/{sandbox}", release.token)[0] == 200

    # As in an uninstall, where no node is left to take anything.
    at_once(lambda pod: pod.run_pre_stop_hook(), pods)
    assert [pod.stop() for pod in pods] == [0, 0]
    for pod in pods:
        pod.launch()
    for pod in pods:
        pod.await_ready()
    assert pods[0].airlock("exec", sandbox, "cat", "/dev/shm/note") == "memory"


def test_a_pod_that_waits_for_etcd_is_not_ready_and_can_be_stopped(release, host, site, etcd):
    install_cluster(release, site, etcd)
    etcd.kill()
    pod = host.pod(release).launch()
    wait_until(lambda: "etcd" in pod.log, "it says what it waits for")
    assert not pod.passes("readinessProbe")
    pod.stop()
    assert "etcd" in pod.log
