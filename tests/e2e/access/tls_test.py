"""TLS, and listening beyond loopback."""

import contextlib
import http.client
import random
import socket
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest

from harness.island import Island
from harness.waiting import DEADLINE_SECONDS
from harness.workspace import serve_arguments

FILES = {"tls_cert": "server.crt", "tls_key": "server.key"}


def make_certificate(folder, name="server"):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test"
    command += f" -addext subjectAltName=IP:127.0.0.1 -out {name}.crt -keyout {name}.key"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return (folder / f"{name}.crt").read_text()


def health(url, certificate):
    context = ssl.create_default_context(cadata=certificate)
    connection = http.client.HTTPSConnection(url.netloc, context=context, timeout=DEADLINE_SECONDS)
    with contextlib.closing(connection):
        connection.request("GET", "/healthz")
        return connection.getresponse().read()


def test_commands_and_their_streams_pass_through_tls(workspace):
    make_certificate(workspace.root)
    settings = workspace.serve_with_tls(**FILES)
    assert settings["E2B_SANDBOX_URL"].startswith("https://")
    data = random.Random(1).randbytes(2_000_000)
    assert workspace.run("run", "--data-dir", "data", "--", "cat", stdin=data).stdout == data

    untrusting = workspace.run("run", "--", "true", env=settings)
    assert (untrusting.returncode, b"certificate" in untrusting.stderr) == (125, True)
    trusting = workspace.run("run", "--", "true", env=settings | {"SSL_CERT_FILE": "server.crt"})
    assert trusting.returncode == 0


def test_a_new_certificate_is_used_once_it_is_whole(workspace):
    old = make_certificate(workspace.root)
    url = urlsplit(workspace.serve_with_tls(**FILES)["SPACE_API_URL"])
    with socket.create_connection((url.hostname, url.port), DEADLINE_SECONDS) as plain:
        plain.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        with contextlib.suppress(ConnectionResetError):
            assert b"ok" not in plain.recv(1000)

    new = make_certificate(workspace.root, "next")
    (workspace.root / "next.crt").rename(workspace.root / "server.crt")
    assert health(url, old) == b"ok"
    (workspace.root / "next.key").rename(workspace.root / "server.key")
    assert health(url, new) == b"ok"
    with pytest.raises(ssl.SSLCertVerificationError):
        health(url, old)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"tls_cert": "server.crt"}, "give both"),
        (FILES | {"tls_cert": "absent.crt"}, "cannot read PEM certificates from absent.crt"),
        (FILES | {"tls_key": "other.key"}, "cannot read the key of server.crt from other.key"),
    ],
    ids=["alone", "absent", "mismatched"],
)
def test_unusable_files_are_named(workspace, flags, complaint):
    make_certificate(workspace.root)
    make_certificate(workspace.root, "other")
    done = workspace.run("serve", *serve_arguments(**flags))
    assert (done.returncode, complaint in done.stderr.decode()) == (1, True)


def test_listening_beyond_loopback_takes_tls_or_a_flag(workspace):
    with Island():
        for flag in ("listen", "data_listen"):
            done = workspace.run("serve", *serve_arguments(**{flag: "0.0.0.0:0"}))
            assert (done.returncode, b"--allow-plain-http" in done.stderr) == (1, True)
        flags = {"allow_plain_http": "true", "advertise": "HTTPS://Sandboxes.test/"}
        settings = workspace.serve_with_tls(listen="0.0.0.0:0", **flags)
    assert (settings["E2B_API_URL"], settings["E2B_DOMAIN"]) == (
        "https://sandboxes.test",
        "localhost",
    )
