"""What a container runtime makes of a pod's security context, in the OCI's terms."""

import json
import re
from pathlib import Path

# The default profile of CRI-O and Podman.
SECCOMP_PROFILE = Path("/usr/share/containers/seccomp.json")
MASKED = ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"]
READ_ONLY = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]


def all_capabilities():
    """Those that this process could pass on."""
    header = Path("/usr/include/linux/capability.h").read_text()
    held = int(re.search(r"CapBnd:\s*(\w+)", Path("/proc/self/status").read_text())[1], 16)
    numbered = re.findall(r"^#define (CAP_\w+)\s+(\d+)$", header, re.MULTILINE)
    return [name for name, number in numbered if held >> int(number) & 1]


def default_seccomp(capabilities):
    def applies(rule):
        needs, unless = rule.get("includes", {}), rule.get("excludes", {})
        return (
            "amd64" in needs.get("arches", ["amd64"])
            and set(needs.get("caps", [])) <= set(capabilities)
            and not set(unless.get("caps", [])) & set(capabilities)
        )

    profile = json.loads(SECCOMP_PROFILE.read_text())
    return profile | {"syscalls": list(filter(applies, profile["syscalls"]))}


def system_mounts(privileged):
    access = "rw" if privileged else "ro"
    table = f"""
        /proc proc nosuid,noexec,nodev
        /dev tmpfs nosuid,mode=755,size=65536k
        /dev/pts devpts nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5
        /dev/shm tmpfs nosuid,noexec,nodev,size=65536k
        /sys sysfs nosuid,noexec,nodev,{access}
        /sys/fs/cgroup cgroup nosuid,noexec,nodev,{access}
    """
    return [
        {"destination": path, "type": kind, "source": kind, "options": options.split(",")}
        for path, kind, options in map(str.split, table.strip().splitlines())
    ]


def runtime_spec(pod, network_namespace):
    """All but the root's path, the command and the volumes. Not even a privileged pod gets any of
    the host's devices."""
    shared, own = pod["securityContext"], pod["containers"][0]["securityContext"]
    privileged = own.get("privileged", False)
    if privileged:
        capabilities = all_capabilities()
    else:
        assert own["capabilities"]["drop"] == ["ALL"]
        capabilities = [f"CAP_{name}" for name in own["capabilities"].get("add", [])]
    kinds = ["pid", "ipc", "uts", "mount"]
    if Path("/sys/fs/cgroup/cgroup.controllers").exists() and not privileged:
        kinds.append("cgroup")
    linux = {
        "namespaces": [{"type": "network", "path": network_namespace}]
        + [{"type": kind} for kind in kinds],
        "resources": {"devices": [{"allow": False, "access": "rwm"}]},
        "maskedPaths": [] if privileged else MASKED,
        "readonlyPaths": [] if privileged else READ_ONLY,
    }
    if own.get("seccompProfile") == {"type": "RuntimeDefault"}:
        linux["seccomp"] = default_seccomp(capabilities)
    groups = [shared["fsGroup"]] if "fsGroup" in shared else []
    user = {"uid": shared["runAsUser"], "gid": shared["runAsGroup"], "additionalGids": groups}
    return {
        "ociVersion": "1.0.2",
        "hostname": pod["hostname"],
        "root": {"readonly": own["readOnlyRootFilesystem"]},
        "process": {
            "cwd": "/",
            "user": user,
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
            "noNewPrivileges": not own.get("allowPrivilegeEscalation", True),
        },
        "mounts": system_mounts(privileged),
        "linux": linux,
    }
