"""etcd and S3 at greater length: their contract, three members behind TLS, and large sandboxes."""

import ssl
import subprocess

import pytest

from harness import images
from harness.cluster import Cluster
from harness.cluster_checks import in_memory, remember, require_one_chain, under_load
from harness.cluster_site import BUCKET, SERVICES, Etcd
from harness.contract import ROOT
from harness.waiting import DEADLINE_SECONDS


def test_the_seams_keep_their_contract(site, workspace):
    etcd = Etcd(site, workspace)
    etcd.launch()
    etcd.await_ready()
    env = site.s3.env | {"AIRLOCK_TEST_ETCD": etcd.url, "AIRLOCK_TEST_S3": site.s3.url}
    contract = workspace.spawn(program=ROOT / "build/airlock-cluster-contract", env=env)
    report, _ = contract.communicate(timeout=2 * DEADLINE_SECONDS)
    assert contract.returncode == 0, report.decode()


def test_a_cluster_outlives_each_member_of_an_etcd_behind_tls(site, workspace):
    certificate, key = workspace.root / "etcd.crt", workspace.root / "etcd.key"
    make = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -out {certificate}"
    make += f" -keyout {key} -addext subjectAltName=IP:{SERVICES}"
    subprocess.run(make.split(), check=True, capture_output=True)
    tls = ssl.create_default_context(cafile=certificate)
    tls.load_cert_chain(certificate, key)
    demands = ["--cert-file", certificate, "--key-file", key, "--trusted-ca-file", certificate]
    members = [Etcd(site, workspace, *demands, "--client-cert-auth", tls=tls) for _ in range(3)]
    for member in members:
        member.launch(members)
    members[0].await_ready()
    files = {"etcd_ca": certificate, "etcd_cert": certificate, "etcd_key": key}
    cluster = Cluster(site, workspace, 2, members, takeover="auto", lease=15, **files)

    sandbox = cluster.nodes[0].create()
    word = remember(sandbox)
    for member, survivor in zip(members, [*members[1:], members[0]], strict=True):
        with under_load([sandbox]), member.outage():
            survivor.await_ready()
            cluster.await_all_up()
            cluster.nodes[1].api.create().delete()
    assert in_memory(sandbox) == word


def test_a_host_brings_more_releases_than_one_transaction_takes(site, workspace):
    operations_max = 12
    alone = workspace.serve()
    template = images.Template(alone.api, "app", snapshot=False)
    for number in range(operations_max + 1):
        layers = [images.busybox_layer(), images.tar(images.entry("number", b"%d" % number))]
        layout = images.write_layout(workspace.root / f"oci-{number}", layers)
        origin = images.from_layout(alone.api, layout)
        template.build(origin, build_config=images.SMALL, publish_tags=[f"v{number}"])
    alone.stop()

    etcd = Etcd(site, workspace, f"--max-txn-ops={operations_max}")
    etcd.launch()
    etcd.await_ready()
    services = {"etcd": etcd.url, "object_store": f"s3://{BUCKET}/many"}
    services |= {"object_store_url": site.s3.url, **site.loopback_flags()}
    node = workspace.serve(env=site.s3.env, **services)
    assert "lacks layers" not in node.log.read_text()
    assert node.api.create(template="app:v0").output_of("cat /number") == "0"


@pytest.mark.timeout(900)
def test_a_large_sandbox_is_drained_from_node_to_node(cluster):
    sandbox = cluster.nodes[0].create(resources={"memory_mib": 1024})
    sandbox.output_of("for f in /tmp/large /dev/shm/large; do head -c 300M /dev/urandom >$f; done")
    digests = sandbox.output_of("md5sum /tmp/large /dev/shm/large")
    for _ in range(4):
        owner = cluster.owner_of(sandbox)
        with under_load([sandbox]):
            assert owner.run("node", "drain").returncode == 0
        assert owner.run("node", "resume").returncode == 0
    assert sandbox.output_of("md5sum /tmp/large /dev/shm/large") == digests
    require_one_chain(sandbox)
    sandbox.delete()
