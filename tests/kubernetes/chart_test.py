"""The chart, as Helm and a real API server take it."""

import re
import subprocess

import pytest
from control_plane import CHART, Release

from harness.contract import ROOT

CLUSTER = {
    "enabled": True,
    "encryptionSecret": "encryption",
    "etcd": {"urls": ["https://a:2379", "https://b:2379"], "existingSecret": "etcd"},
    "objectStore": {"bucket": "s3://b/p", "url": "https://s3", "existingSecret": "s3"},
}
EVERYTHING = {
    "cluster": CLUSTER,
    "image": {"repository": "registry:5000/airlock", "tag": "1", "pullSecrets": ["pull"]},
    "kvm": {"resource": "devices.kubevirt.io/kvm"},
    "token": {"existingSecret": "mine"},
    "tls": {"existingSecret": "tls"},
    "persistence": {"size": "1Ti", "storageClass": "fast"},
    "settings": {"warm": 4, "max-connections": 2000000, "allow-private": ["a/8", "b/8"]},
    "env": [{"name": "A", "value": "b"}],
    "service": {"type": "LoadBalancer", "annotations": {"a": "b"}},
    "resources": {"limits": {"memory": "64Gi"}},
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"metal": "true"},
    "tolerations": [{"operator": "Exists"}],
}
UNJAILED = {"accel": "emulation", "jail": False}
PLAIN = {"tls": {"plainHttp": True}}


def container_of(pod):
    [container] = pod["spec"]["containers"]
    return container


def host_paths_of(pod):
    return [each["hostPath"]["path"] for each in pod["spec"]["volumes"] if "hostPath" in each]


@pytest.mark.parametrize("values", [{}, {"accel": "emulation"}, UNJAILED, PLAIN, EVERYTHING])
def test_helm_lint_has_no_objection(control_plane, values):
    done = control_plane.helm("lint", "--strict", CHART, values=values)
    assert done.returncode == 0, done.stdout


def test_the_chart_names_this_version():
    version = re.search(r"project\(\w+ VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert f"\nappVersion: {version}\n" in (CHART / "Chart.yaml").read_text()


def test_the_default_is_one_node_on_kvm(release):
    release.install()
    pod = release.pod()
    assert release.get("statefulsets/airlock", "apis/apps/v1")["spec"]["replicas"] == 1
    assert host_paths_of(pod) == ["/dev/kvm"]
    assert {"--accel=kvm", "--require-isolation"} <= set(container_of(pod)["args"])
    assert release.get("persistentvolumeclaims/data-airlock-0")
    for name in ("airlock", "airlock-nodes"):
        selector = release.get(f"services/{name}")["spec"]["selector"]
        assert selector.items() <= pod["metadata"]["labels"].items()


def test_an_upgrade_keeps_the_token_and_an_uninstall_the_volume(release):
    notes = release.install()
    release.pod()
    token = release.token
    assert re.fullmatch("alk_[0-9a-f]{64}", token)
    assert token not in notes
    release.install(accel="emulation")
    assert release.token == token
    release.helm("uninstall", "airlock")
    assert release.get("secrets/airlock-token") is None
    claim = release.get("persistentvolumeclaims/data-airlock-0")["metadata"]
    assert not claim.keys() & {"deletionTimestamp", "ownerReferences"}


def test_the_default_is_tls_with_a_certificate_that_an_upgrade_keeps(release, tmp_path):
    assert "SPACE_API_URL=https://" in release.install()
    container = container_of(release.pod())
    assert "--tls-cert=/run/airlock/tls/tls.crt" in container["args"]
    assert "--allow-plain-http" not in container["args"]
    assert container["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"

    files = release.secret("airlock-tls")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    verify = ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", "ca.crt"]
    for check in (
        ("-verify_ip", "127.0.0.1"),
        ("-verify_hostname", f"airlock.{release.namespace}.svc"),
        ("-verify_hostname", f"airlock-0.airlock-nodes.{release.namespace}.svc"),
    ):
        subprocess.run([*verify, *check, "tls.crt"], cwd=tmp_path, check=True)

    release.install(accel="emulation")
    assert release.secret("airlock-tls") == files


def test_plain_http_must_be_asked_for(release):
    assert "in the clear" in release.install(**PLAIN)
    container = container_of(release.pod())
    assert "--allow-plain-http" in container["args"]
    assert container["readinessProbe"]["httpGet"]["scheme"] == "HTTP"
    assert release.get("secrets/airlock-tls") is None


def test_a_cluster_with_every_value_is_admitted(release):
    release.install(**EVERYTHING)
    pod = release.pod(2)
    container = container_of(pod)
    assert "privileged" not in container["securityContext"]
    assert host_paths_of(pod) == []
    assert container["resources"]["limits"] == {"devices.kubevirt.io/kvm": "1", "memory": "64Gi"}
    given = {"--etcd=https://a:2379,https://b:2379", "--max-connections=2000000"}
    given.add("--encryption-key-file=/run/airlock/encryption/keys")
    assert given | {"--allow-private=a/8,b/8"} <= set(container["args"])
    assert pod["spec"]["terminationGracePeriodSeconds"] == 900
    assert release.get("poddisruptionbudgets/airlock", "apis/policy/v1")
    assert release.get("secrets/airlock-tls") is None
    assert release.get("secrets/airlock-token") is None


def test_a_pod_with_no_jail_meets_the_restricted_standard(control_plane):
    release = Release(control_plane).make_namespace("restricted")
    release.install(**UNJAILED)
    assert release.pod()["spec"]["securityContext"]["runAsNonRoot"]


@pytest.mark.parametrize(
    ("values", "finding"),
    [
        ({"acel": "kvm"}, "acel"),
        ({"accel": "tcg"}, "emulation"),
        ({"jail": False}, "jail=false needs accel=emulation"),
        ({"accel": "emulation", "kvm": {"resource": "a/kvm"}}, "kvm.resource is of no use"),
        ({"tls": {"plainHttp": True, "existingSecret": "a"}}, "tls.existingSecret is of no use"),
        ({"settings": {"allow-plain-http": True}}, "set tls.plainHttp"),
        ({"cluster": {"enabled": True}}, "a cluster needs cluster.etcd.urls"),
        ({"cluster": CLUSTER | {"objectStore": {}}}, "a cluster needs cluster.objectStore.bucket"),
        ({"cluster": CLUSTER | {"enabled": False}}, "without cluster.enabled=true"),
        ({"image": {"repository": "airlock:1"}}, "repository"),
        ({"settings": {"on-exit": "keep"}}, "settings.on-exit is the chart's to give"),
    ],
)
def test_bad_values_are_refused(control_plane, values, finding):
    done = control_plane.helm("template", "airlock", CHART, values=values)
    assert done.returncode == 1
    assert finding in done.stderr
