"""The versions of E2B's SDKs that SPACE pins, which find the interpreter by its host name."""

import subprocess
import sys

import pytest

from harness.contract import ROOT

SDK = ROOT / "build/sdk/python-space"
DOMAIN = "sandbox.localhost"
PROGRAM = """
import e2b, e2b_code_interpreter
sandbox = e2b_code_interpreter.Sandbox.create()
print(sandbox.run_code("answer = 6 * 7; answer").text)
sandbox.files.write("note", "kept")
sandbox.pause()
again = e2b.Sandbox.connect(sandbox.sandbox_id)
again.set_timeout(600)
print(again.commands.run("cat note").stdout, again.files.list(".")[-1].name)
print(sandbox.connect().run_code("answer + 1").text, again.kill())
"""


@pytest.mark.slow
@pytest.mark.timeout(500)
def test_they_connect_and_run_code_with_the_documented_set_up(workspace):
    manual = (ROOT / "docs/reference/e2b.md").read_text()
    command = next(block for block in manual.split("```") if "openssl req" in block)
    openssl = command[command.index("openssl req") : command.index("airlock serve")]
    subprocess.run(openssl, shell=True, cwd=workspace.root, check=True, capture_output=True)
    settings = workspace.serve_with_tls(tls_cert="cert.pem", tls_key="key.pem", domain=DOMAIN)
    settings |= {"SSL_CERT_FILE": str(workspace.root / "cert.pem"), "PYTHONPATH": str(SDK)}
    built = workspace.run("run", "--template=code-interpreter-v1", "--", "true", env=settings)
    assert built.returncode == 0, built.stderr
    done = workspace.run("-c", PROGRAM, program=sys.executable, env=settings)
    assert done.stdout.split() == [b"42", b"kept", b"note", b"43", b"True"], done.stderr.decode()
