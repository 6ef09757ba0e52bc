"""What `cmake --install` puts in place, and the server's side of its systemd unit.

scripts/test-packages tries the package, systemd itself and the image.
"""

import re
import signal
import socket
import subprocess
import tomllib

import pytest

from harness.server import Server
from harness.waiting import DEADLINE_SECONDS
from harness.workspace import BINARY, serve_arguments


def install(prefix):
    command = ["cmake", "--install", BINARY.parent, "--prefix", prefix]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def prefix(module_workspace):
    prefix = module_workspace.root / "my prefix"
    install(prefix)
    return prefix


@pytest.fixture(scope="module")
def config(prefix):
    return prefix / "etc/airlock/airlock.toml"


def flags_of(workspace, *command):
    text = workspace.run(*command, "--help").stdout.decode()
    return set(re.findall(r"^  (?:-\w,)?--([a-z-]+)", text, re.MULTILINE)) - {"help"}


def uncommented(config):
    return re.sub(r"^#(?=[a-z])", "", config.read_text(), flags=re.MULTILINE)


def test_the_configuration_file_names_every_flag_of_serve(workspace, config):
    settings = tomllib.loads(uncommented(config))
    assert settings["warm"] == 2
    assert set(settings) == flags_of(workspace, "serve") - {"config"}


def test_the_defaults_in_the_configuration_file_are_accepted(workspace, config):
    placeholder = re.compile('= "(s3://)?[A-Z]')
    lines = [line for line in uncommented(config).splitlines() if not placeholder.search(line)]
    text = "\n".join(lines).replace("require-isolation = true", "require-isolation = false")
    assert "\nmax-sandboxes = " in text
    (workspace.root / "all.toml").write_text(text)
    server = Server(workspace, ["--config=all.toml", *serve_arguments()], "data")
    assert server.api.get("/readyz").status == 200


def test_doctor_judges_the_host_by_the_configuration_file(workspace, config):
    done = workspace.run("doctor", "--config", config, "--accel=tcg")
    assert done.returncode == 1
    assert b"--require-isolation needs" in done.stdout


def test_a_list_in_the_configuration_file_is_read_item_by_item(workspace):
    (workspace.root / "list.toml").write_text('egress-ceiling = ["example.com", "no host"]')
    done = workspace.run("serve", "--config=list.toml", *serve_arguments())
    assert b"--egress-ceiling: 'no host' is not" in done.stderr


def test_installing_again_keeps_an_edited_configuration_file(workspace):
    config = workspace.root / "etc/airlock/airlock.toml"
    config.parent.mkdir(parents=True)
    config.write_text("warm = 7\n")
    install(workspace.root)
    assert config.read_text() == "warm = 7\n"
    assert (workspace.root / "bin/airlock").exists()


def test_the_manual_is_well_formed_and_has_the_commands(workspace, prefix):
    page = prefix / "share/man/man1/airlock.1.gz"
    subprocess.run(["mandoc", "-Tlint", "-Wwarning", page], check=True)
    text = re.sub(".\b", "", subprocess.check_output(["mandoc", "-Tascii", page], text=True))
    assert "airlock template build" in text
    assert [flag for flag in flags_of(workspace, "serve") if f"--{flag}" not in text] == []


def test_the_unit_and_the_completions_are_for_the_prefix(workspace, prefix, config):
    unit = (prefix / "lib/systemd/system/airlock.service").read_text()
    assert f'ExecStart="{prefix}/bin/airlock" serve --config "{config}"' in unit
    for shell, file in [
        ("bash", "bash-completion/completions/airlock"),
        ("zsh", "zsh/site-functions/_airlock"),
        ("fish", "fish/vendor_completions.d/airlock.fish"),
    ]:
        assert (prefix / "share" / file).read_bytes() == workspace.run("completion", shell).stdout


@pytest.fixture
def manager(workspace):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(workspace.root / "notify"))
        listener.settimeout(DEADLINE_SECONDS)
        yield listener


def test_the_restart_signal_leaves_the_vms_to_the_next_server(workspace, manager):
    server = workspace.serve(env={"NOTIFY_SOCKET": manager.getsockname()})
    assert manager.recv(4096) == b"READY=1"
    sandbox = server.api.create()
    (pid,) = server.vm_pids(sandbox)
    assert server.stop(signal.SIGUSR2) == 0
    server.start()
    assert sandbox.output_of("echo fine") == "fine"
    assert list(server.vm_pids(sandbox)) == [pid]


def test_a_host_without_isolation_is_no_reason_to_restart(workspace, manager):
    arguments = [*serve_arguments(), "--require-isolation", "--accel=tcg"]
    done = workspace.run("serve", *arguments, env={"NOTIFY_SOCKET": manager.getsockname()})
    assert done.returncode == 78
    assert manager.recv(4096).startswith(b"STATUS=--require-isolation needs")
