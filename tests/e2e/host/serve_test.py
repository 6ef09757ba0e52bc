"""Starting a server: its data directory, its settings, and the `env` and `doctor` commands."""

import os
import socket

import pytest

from harness.server import Server
from harness.workspace import FREE_PORT, serve_arguments


def complaint_of(done):
    assert (done.returncode, done.stdout) == (1, b""), done
    (line,) = done.stderr.decode().splitlines()
    return line


@pytest.mark.parametrize(
    "data_dir",
    [
        pytest.param("-a b,c=d:e'f\"$g;%h\\i\nj é", id="punctuation"),
        pytest.param("/".join(["d" * 255] * 3), id="longer than a socket address"),
        pytest.param(os.fsdecode(b"latin-\xe9"), id="not UTF-8"),
    ],
)
def test_any_legal_path_works_as_the_data_directory(workspace, data_dir):
    server = workspace.serve(data_dir=data_dir)
    sandbox = server.api.create()
    server.crash_and_restart()
    assert sandbox.output_of("echo fine") == "fine"
    assert len(server.vm_pids(sandbox)) == 1
    sandbox.delete()
    assert server.vm_pids() == []


def test_a_second_server_on_one_directory_is_refused(workspace, server, sandbox):
    second = workspace.run("serve", *serve_arguments(data_dir=server.data_dir))
    assert "already" in complaint_of(second)
    assert sandbox.output_of("echo fine") == "fine"
    printed = workspace.run("env", "--data-dir", server.data_dir).stdout.decode()
    assert server.settings["SPACE_API_URL"] in printed


@pytest.mark.parametrize("flag", ["listen", "data_listen"])
def test_a_port_in_use_is_refused(workspace, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        complaint = complaint_of(workspace.run("serve", *serve_arguments(**{flag: address})))
    assert "already" in complaint
    assert address in complaint


def test_a_file_is_refused_as_the_data_directory(workspace):
    (workspace.root / "plain-file").touch()
    done = workspace.run("serve", *serve_arguments(data_dir="plain-file"))
    assert "plain-file" in complaint_of(done)


@pytest.mark.parametrize(
    ("flag", "value"), [("vmm", "fake"), ("warm", "many"), ("output_limit_mib", 0)]
)
def test_a_bad_setting_is_refused_by_name(workspace, flag, value):
    done = workspace.run("serve", *serve_arguments(**{flag: value}))
    assert done.returncode > 0
    assert flag.replace("_", "-") in done.stderr.decode()


def test_settings_come_from_the_environment(workspace):
    env = {
        "AIRLOCK_DATA_DIR": "from-env",
        "AIRLOCK_LISTEN": FREE_PORT,
        "AIRLOCK_DATA_LISTEN": FREE_PORT,
    }
    server = Server(workspace, [], "from-env", env)
    assert server.api.address()[1] != 8080
    assert server.api.address(data_plane=True)[1] != 8090


def test_settings_come_from_a_toml_file_with_crlf(workspace):
    lines = [
        "# Saved on Windows",
        'data-dir = "from file"',
        f'listen = "{FREE_PORT}"',
        f'data-listen = "{FREE_PORT}"',
        "warm = 0",
    ]
    (workspace.root / "airlock.toml").write_text("\r\n".join(lines) + "\r\n")
    server = Server(workspace, ["--config", "airlock.toml"], "from file")
    assert server.api.address()[1] != 8080
    assert server.api.address(data_plane=True)[1] != 8090


def test_a_flag_beats_the_environment(workspace):
    server = workspace.serve(env={"AIRLOCK_DATA_DIR": "from-env"})
    assert (server.data_dir / "key").exists()
    assert not (workspace.root / "from-env").exists()


def test_env_is_for_a_shell_and_needs_a_live_server(workspace):
    assert "data" in complaint_of(workspace.run("env", "--data-dir", "data"))
    server = workspace.serve()
    script = 'eval "$("$0" env --data-dir data)" && printenv SPACE_API_URL SPACE_API_TOKEN'
    exported = workspace.run("-c", script, workspace.binary, program="sh").stdout.decode()
    assert exported.split() == [server.settings["SPACE_API_URL"], server.api.token]
    server.stop()
    assert "data" in complaint_of(workspace.run("env", "--data-dir", "data"))


def test_doctor_says_what_will_be_used(workspace):
    done = workspace.run("doctor", "--accel", "tcg")
    assert done.returncode == 0, done
    assert b"qemu" in done.stdout.lower()


def test_doctor_says_what_to_install(workspace):
    done = workspace.run("doctor", "--accel", "tcg", env={"PATH": str(workspace.temp)})
    assert done.returncode == 1
    assert b"qemu-system-x86" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "mentioned"),
    [
        ([], ["serve", "env", "run", "doctor"]),
        (["serve"], ["--data-dir", "--listen", "--warm", "--config"]),
        (["env"], ["--data-dir"]),
        (["run"], ["--template", "--timeout"]),
        (["doctor"], ["--build-images"]),
    ],
)
def test_help_names_the_choices(workspace, arguments, mentioned):
    done = workspace.run(*arguments, "--help")
    assert done.returncode == 0
    assert [word for word in mentioned if word not in done.stdout.decode()] == []
