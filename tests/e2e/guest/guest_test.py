"""What the default template offers."""

import pytest

from harness.settings import ACCEL


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param("bash -lc 'echo ${BASH_VERSION:+bash}'", "bash", id="bash"),
        pytest.param("python3 -c 'print(6*7)'", "42", id="python3"),
        pytest.param("python3 -m pip --version | cut -d' ' -f1", "pip", id="pip"),
        pytest.param("cd $(mktemp -d); git init -q; git rev-parse --git-dir", ".git", id="git"),
        pytest.param("echo text > /tmp/page; curl -sS file:///tmp/page", "text", id="curl"),
        pytest.param(
            "grep -m1 BEGIN /etc/ssl/certs/ca-certificates.crt",
            "-----BEGIN CERTIFICATE-----",
            id="CA certificates",
        ),
        pytest.param("ps -o comm= -p $$; true", "sh", id="procps"),
        pytest.param("sudo -n id -un 2>&1", "root", id="sudo, with no warning"),
        pytest.param("stat -fc %T /proc /sys /dev/pts", "proc\nsysfs\ndevpts", id="mounts"),
        pytest.param("cd /dev; stat -Lc %a null zero urandom ptmx | uniq", "666", id="devices"),
        pytest.param("bash -c 'cat <(echo piped)'", "piped", id="/dev/fd"),
        pytest.param("echo named > /dev/stdout", "named", id="/dev/stdout"),
        pytest.param("stat -c %a /tmp /dev/shm", "1777\n1777", id="temporary folders"),
        pytest.param("touch ~/mine; stat -c %U ~ ~/mine", "user\nuser", id="home"),
        pytest.param("locale charmap; printf é | wc -m", "UTF-8\n1", id="UTF-8 locale"),
    ],
)
def test_a_facility_works(sandbox, script, expected):
    assert sandbox.output_of(script) == expected


def test_ipv6_is_ready_and_quiet_and_comes_second(new_sandbox):
    sandbox = new_sandbox()
    assert "via fec0:a9fe:4d::1 dev eth0" in sandbox.output_of("ip -6 route get 2001:db8::10")
    assert sandbox.output_of("ip -6 address show tentative") == ""
    sent = sandbox.output_of("awk '/Icmp6Out(Router|Neighbor)Solicits/ {print $2}' /proc/net/snmp6")
    assert sent.split() == ["0", "0"]
    script = """printf '%s both\n' 2001:db8::10 203.0.113.10 >>/etc/hosts
    echo 'multi on' >/etc/host.conf; getent ahosts both | awk '/STREAM/ {print $1}'"""
    assert sandbox.output_of(script, user="root").split() == ["203.0.113.10", "2001:db8::10"]


def test_terminals_shared_memory_and_loopback_work(sandbox):
    program = """
import multiprocessing, os, socket
with multiprocessing.Lock():
    print(os.ttyname(os.openpty()[1]).rstrip("0123456789"))
listener = socket.create_server(("127.0.0.1", 0))
socket.create_connection(("localhost", listener.getsockname()[1])).sendall(b"loopback")
print(listener.accept()[0].recv(8).decode())
"""
    assert sandbox.output_of(["python3", "-c", program]) == "/dev/pts/\nloopback"


def test_tmp_is_on_the_20_gib_disk(sandbox):
    blocks, block_size = sandbox.output_of(["stat", "-fc", "%b %S", "/tmp"]).split()
    assert 18 < int(blocks) * int(block_size) / 2**30 <= 20


@pytest.mark.skipif(ACCEL != "tcg", reason="runs in software emulation")
def test_an_emulated_kernel_avoids_cmpxchg16b_and_programs_keep_it(sandbox):
    assert "cx16" not in sandbox.output_of("grep -m1 ^flags /proc/cpuinfo").split()
    # The C library asks the CPU itself, and that level needs the instruction.
    assert "x86-64-v2 (supported" in sandbox.output_of("/lib64/ld-linux-x86-64.so.2 --help")
