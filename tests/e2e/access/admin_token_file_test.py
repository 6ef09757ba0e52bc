"""An operator's token that is chosen before the server starts."""

import signal
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from harness.api import ABSENT_TEMPLATE
from harness.tenants import TOKENS, api_with
from harness.workspace import serve_arguments

SECRET = "0123456789abcdef" * 4
TOKEN = f"alk_{SECRET}"


def test_it_is_an_operators_token_until_the_file_has_another(workspace):
    file = workspace.root / "token"
    file.write_bytes(f"\ufeff  {TOKEN} \r\n\r\n".encode())
    server = workspace.serve(admin_token_file="token")
    given = api_with(server, TOKEN)
    given.post(TOKENS, {"tenant": "blue", "role": "member"}).expect(201)
    url = server.settings["E2B_API_URL"]
    as_e2b = Request(f"{url}/v2/sandboxes", headers={"X-API-Key": f"e2b_{SECRET}"})
    with build_opener(ProxyHandler({})).open(as_e2b) as answer:
        assert answer.read() == b"[]"
    sandbox = given.begin_create(template=ABSENT_TEMPLATE)
    assert server.api.sandbox_ids() == [sandbox.id]
    assert b"administrator/file" in server.api.get(f"{sandbox.path}/history").body
    for wrong in (TOKEN[:-1], TOKEN + "0", SECRET, "alk_"):
        assert api_with(server, wrong).get(TOKENS).refusal == (401, "unauthorized")

    server.stop(signal.SIGTERM)
    file.write_text("alk_" + "f" * 32)
    server.start()
    assert given.get(TOKENS).refusal == (401, "unauthorized")
    api_with(server, "alk_" + "f" * 32).get(TOKENS).expect(200)
    assert SECRET not in server.log.read_text()


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        (None, "does not exist"),
        (" \r\n", "is empty"),
        (TOKEN[:35], "32 to 128 hex digits"),
        (SECRET, "alk_ and then"),
        (f"{TOKEN}\n{TOKEN}\n", "one token"),
    ],
)
def test_a_bad_file_is_refused_without_showing_it(workspace, text, finding):
    if text is not None:
        (workspace.root / "my-token").write_text(text)
    done = workspace.run("serve", *serve_arguments(admin_token_file="my-token"))
    complaint = done.stderr.decode()
    assert done.returncode == 1
    assert "my-token" in complaint
    assert finding in complaint
    assert SECRET[:16] not in complaint
