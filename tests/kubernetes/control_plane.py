"""Kubernetes on loopback, with no kubelet: it makes the chart's pods, and runs none."""

import base64
import contextlib
import json
import os
import socket
import ssl
import subprocess
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from harness.api import unique
from harness.contract import ROOT
from harness.waiting import DEADLINE_SECONDS, wait_until

CHART = ROOT / "deploy/helm/airlock"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def make_certificate(folder, *names):
    """Writes tls.key and a self-signed tls.crt. A name is like DNS:host or IP:address."""
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test"
    files = ["-keyout", folder / "tls.key", "-out", folder / "tls.crt"]
    extension = ["-addext", f"subjectAltName={','.join(names)}"]
    subprocess.run([*command.split(), *files, *extension], check=True, capture_output=True)
    return {name: (folder / name).read_text() for name in ("tls.crt", "tls.key")}


class ControlPlane:
    def __init__(self, folder):
        self._folder = folder
        self._address = free_address()
        self._token = unique()
        trust = ssl.create_default_context(
            cadata=make_certificate(folder, "IP:127.0.0.1")["tls.crt"]
        )
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))
        # Nothing may lead Helm to the developer's own cluster.
        self.env = {"PATH": os.environ["PATH"], "HOME": folder, "KUBECONFIG": folder / "kubeconfig"}
        (folder / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        (folder / "kubeconfig").write_text(json.dumps(self._kubeconfig()))

    def _kubeconfig(self):
        cluster = {"server": f"https://{self._address}", "certificate-authority": "tls.crt"}
        return {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "kind-test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "kind-test",
        }

    def __enter__(self):
        etcd, peer = f"http://{free_address()}", f"http://{free_address()}"
        with contextlib.ExitStack() as self._stack:
            self._start(
                f"etcd --data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd}"
                f" --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}"
                f" --initial-cluster=default={peer}"
            )
            self._start(
                f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1"
                f" --secure-port={self._address.partition(':')[2]} --advertise-address=127.0.0.1"
                " --endpoint-reconciler-type=none --service-cluster-ip-range=192.0.2.0/24"
                " --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens"
                " --service-account-key-file=tls.key --service-account-signing-key-file=tls.key"
                " --service-account-issuer=test --authorization-mode=RBAC --allow-privileged"
            )
            wait_until(self._is_ready, "the API server is ready")
            self._start(
                "kube-controller-manager --kubeconfig=kubeconfig --secure-port=0"
                " --leader-elect=false --controllers=statefulset,serviceaccount"
            )
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, command):
        argv = command.split()
        with (self._folder / f"{argv[0]}.log").open("wb") as log:
            process = subprocess.Popen(argv, cwd=self._folder, env=self.env, stdout=log, stderr=log)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)

    def _is_ready(self):
        with contextlib.suppress(OSError):
            return self.call("GET", "/api/v1/namespaces/default")

    def call(self, method, path, body=None):
        """None if there is no such thing."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        request = Request(f"https://{self._address}{path}", data, headers, method=method)
        try:
            with self._opener.open(request, timeout=DEADLINE_SECONDS) as answer:
                return json.load(answer)
        except HTTPError as error:
            if error.code != 404:
                raise OSError(error.read().decode()) from error
            return None

    def helm(self, *arguments, values=None):
        command = ["helm", *arguments, *(["--values", "-"] if values else [])]
        text = json.dumps(values)
        return subprocess.run(command, input=text, env=self.env, capture_output=True, text=True)


class Release:
    """The chart, under the name `airlock`, in a namespace of its own."""

    def __init__(self, control_plane, namespace=None):
        self._plane = control_plane
        self.namespace = namespace or f"test-{unique()[:8]}"

    def make_namespace(self, pod_security="privileged"):
        labels = {"pod-security.kubernetes.io/enforce": pod_security}
        body = {"metadata": {"name": self.namespace, "labels": labels}}
        self._plane.call("POST", "/api/v1/namespaces", body)
        wait_until(lambda: self.get("serviceaccounts/default"), "the namespace can have pods")
        return self

    def helm(self, *arguments, values=None):
        done = self._plane.helm(*arguments, "--namespace", self.namespace, values=values)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, **values):
        return self.helm("upgrade", "--install", "--reset-values", "airlock", CHART, values=values)

    def call(self, method, path, body=None, group="api/v1"):
        return self._plane.call(method, f"/{group}/namespaces/{self.namespace}/{path}", body)

    def get(self, path, group="api/v1"):
        return self.call("GET", path, group=group)

    def pod(self, number=0):
        return wait_until(
            lambda: self.get(f"pods/airlock-{number}"), "the controller makes the pod"
        )

    def add_secret(self, name, texts):
        self.call("POST", "secrets", {"metadata": {"name": name}, "stringData": texts})

    def secret(self, name):
        data = self.get(f"secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    @property
    def token(self):
        return self.secret("airlock-token")["token"]
