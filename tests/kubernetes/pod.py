"""Stands in for the kubelet: runs a pod from the API server under runc, as the pod says."""

import contextlib
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from runtime_spec import runtime_spec

from harness.api import bearer, unique
from harness.waiting import DEADLINE_SECONDS, wait_until

MIB = 2**20
# The kubelet checks no certificate either.
PROBER = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl._create_unverified_context()))


def expand(text, variables):
    """$(NAME) is a variable that was defined earlier, and $$ is $."""
    return re.sub(
        r"\$\$|\$\((\w+)\)",
        lambda found: variables.get(found[1], found[0]) if found[1] else "$",
        text,
    )


def bytes_in(quantity):
    return int(quantity[:-2]) * {"Mi": MIB, "Gi": 1024 * MIB}[quantity[-2:]]


class Pod:
    def __init__(self, release, number, host):
        self._release = release
        self._host = host
        self.manifest = release.pod(number)
        self.name = self.manifest["metadata"]["name"]
        self.container = self.manifest["spec"]["containers"][0]
        self.folder = host.folder / f"{self.name}-{unique()[:8]}"
        self.folder.mkdir()
        self._log = self.folder / "log"
        self._process = None

    def _runc(self, *arguments):
        return ["runc", "--root", self.folder / "runc", *arguments]

    def _variables(self):
        variables = dict(pair.split("=", 1) for pair in self._host.image["Env"])
        for source in self.container.get("envFrom", []):
            variables |= self._release.secret(source["secretRef"]["name"])
        fields = {"metadata.name": self.name, "status.podIP": self.address}
        for each in self.container["env"]:
            match each.get("valueFrom"):
                case None:
                    value = expand(each["value"], variables)
                case {"fieldRef": {"fieldPath": path}}:
                    value = fields[path]
                case {"resourceFieldRef": {"resource": "limits.memory", "divisor": divisor}}:
                    value = str(self._memory_limit() // bytes_in(divisor))
                case other:
                    raise NotImplementedError(other)
            variables[each["name"]] = value
        return variables

    def _memory_limit(self):
        limit = self.container["resources"].get("limits", {}).get("memory")
        return bytes_in(limit) if limit else -1

    def _make_volume(self, volume):
        folder = self.folder / volume["name"]
        if "persistentVolumeClaim" in volume and folder.exists():
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        group = self.manifest["spec"]["securityContext"].get("fsGroup")
        if group is not None:
            os.chown(folder, 0, group)
            folder.chmod(0o2775)
        texts, source = {}, volume.get("secret") or volume.get("configMap")
        if "persistentVolumeClaim" in volume:
            (folder / "lost+found").mkdir(0o700)
        elif "emptyDir" in volume:
            folder.chmod(0o777)
        elif "secret" in volume:
            texts = self._release.secret(source["secretName"])
        else:
            texts = self._release.get(f"configmaps/{source['name']}")["data"]
        for name, text in texts.items():
            (folder / name).write_text(text)
            (folder / name).chmod(source["defaultMode"])
        return folder

    def _mounts(self):
        volumes = {volume["name"]: volume for volume in self.manifest["spec"]["volumes"]}
        binds = [(self._host.folder / "hosts", "/etc/hosts", True)]
        for mount in self.container["volumeMounts"]:
            if "hostPath" not in volumes[mount["name"]]:
                source = self._make_volume(volumes[mount["name"]])
                binds.append((source, mount["mountPath"], mount.get("readOnly")))
        return [
            {"source": str(source), "destination": path, "options": ["rbind", "ro" if ro else "rw"]}
            for source, path, ro in binds
        ]

    def launch(self):
        """Like a new pod of this name, it gets a new address and keeps its persistent volume."""
        spec = self.manifest["spec"]
        dns_name = f"{spec['hostname']}.{spec['subdomain']}.{self._release.namespace}.svc"
        self.address, network_namespace = self._host.connect(dns_name)
        variables = self._variables()
        argv = (
            self.container.get("command", self._host.image["Entrypoint"]) + self.container["args"]
        )
        config = runtime_spec(spec, network_namespace)
        config["root"]["path"] = str(self._host.root)
        config["process"]["args"] = [expand(word, variables) for word in argv]
        config["process"]["env"] = [f"{name}={value}" for name, value in variables.items()]
        config["mounts"] += self._mounts()
        config["linux"]["resources"]["memory"] = {"limit": self._memory_limit()}
        (self.folder / "config.json").write_text(json.dumps(config))
        self._id = f"pod-{unique()}"
        with self._log.open("ab") as log:
            command = self._runc("run", "--bundle", self.folder, self._id)
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    def await_ready(self):
        def passes(probe):
            assert self._process.poll() is None, self.log
            assert "Z error " not in self.log, self.log
            return self.passes(probe)

        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            wait_until(lambda probe=probe: passes(probe), f"the {probe} passes")
        return self

    def passes(self, probe):
        check = self.container[probe]["httpGet"]
        with contextlib.suppress(OSError):
            return self.get(check["path"], port=check["port"])[0] == 200
        return False

    def get(self, path, token=None, port="api"):
        """The status and the body."""
        number = {each["name"]: each["containerPort"] for each in self.container["ports"]}[port]
        scheme = self.container["startupProbe"]["httpGet"]["scheme"].lower()
        request = Request(
            f"{scheme}://{self.address}:{number}{path}", headers=bearer(token or "none")
        )
        try:
            answer = PROBER.open(request, timeout=DEADLINE_SECONDS)
        except HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, answer.read().decode()

    def execute(self, *argv):
        """As `kubectl exec` does."""
        command = self._runc("exec", self._id, *argv)
        return subprocess.run(
            command, input="", capture_output=True, text=True, timeout=DEADLINE_SECONDS
        )

    def airlock(self, *arguments):
        done = self.execute("airlock", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def inspect(self, sandbox):
        return json.loads(self.airlock("inspect", sandbox))[0]

    def run_pre_stop_hook(self):
        return self.execute(*self.container["lifecycle"]["preStop"]["exec"]["command"])

    def stop(self, how=signal.SIGTERM):
        subprocess.run(self._runc("kill", self._id, how.name), check=True)
        return self.await_exit()

    def await_exit(self):
        return self._process.wait(DEADLINE_SECONDS)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def remove(self):
        if self._process and self._process.poll() is None:
            subprocess.run(self._runc("delete", "--force", self._id), check=False)
            self.await_exit()
        # pytest shows it if the test has failed.
        print(f"{self.name}:\n{self.log[-3000:]}" if self._process else "")
        shutil.rmtree(self.folder)
