"""What SPACE's wrapper of E2B's API takes, and the calls that no SDK makes."""

import json

import pytest
from e2b import Sandbox, SandboxException

from harness.route_walk import e2b, send
from sdk import output_of


def test_a_create_needs_no_template_and_takes_a_disks_size(api):
    made = e2b(api, "POST", "/sandboxes", {"metadata": {"resources.disk_mib": " 1024"}})
    sandbox = Sandbox.connect(made["sandboxID"])
    assert made["templateID"] == "seed"
    assert 900 < int(output_of(sandbox, "df -m --output=size / | tail -1")) <= 1024
    sandbox.kill()
    with pytest.raises(SandboxException, match="whole number of MiB"):
        Sandbox.create("seed", metadata={"resources.disk_mib": "1G"})


def test_a_paused_sandbox_forks_and_stays_paused(create, api):
    sandbox = create()
    sandbox.files.write("note", "kept")
    sandbox.pause()
    (fork,) = e2b(api, "POST", f"/sandboxes/{sandbox.sandbox_id}/fork", {})
    child = Sandbox.connect(fork["sandbox"]["sandboxID"])
    assert (child.files.read("note"), sandbox.get_info().state) == ("kept", "paused")
    child.kill()


def test_a_file_is_written_from_json(api, sandbox, folder):
    token = e2b(api, "POST", f"/sandboxes/{sandbox.sandbox_id}/connect", {})["envdAccessToken"]
    headers = {
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "E2b-Sandbox-Port": "49983",
        "X-Access-Token": token,
    }

    def post(content):
        return send(api, "POST", "/files", {"path": f"{folder}/a/b", "content": content}, headers)

    status, text = post("caf\u00e9\0")
    assert (status, json.loads(text)[0]["path"]) == (200, f"{folder}/a/b")
    assert [post(7)[0], post("x" * (1 << 20))[0]] == [400, 413]
    assert sandbox.files.read(f"{folder}/a/b") == "caf\u00e9\0"


def test_the_logs_tell_what_has_happened(create, api):
    sandbox = create()
    for word in ("first", "second"):
        sandbox.commands.run(f"echo {word}")
    path = f"/sandboxes/{sandbox.sandbox_id}/logs"
    whole = e2b(api, "GET", path)
    assert [line["line"] for line in whole["logs"]] == [
        one["message"] for one in whole["logEntries"]
    ]
    assert e2b(api, "GET", f"{path}?limit=2")["logs"] == whole["logs"][:2]
    assert e2b(api, "GET", f"{path}?start={2**50}")["logs"] == []

    def found(query):
        return [one["message"] for one in e2b(api, "GET", f"/v2{path}?{query}")["logs"]]

    first, second = found("search=echo")
    assert ("first" in first, "second" in second) == (True, True)
    assert found("search=echo&direction=backward&limit=1") == [second]
    assert found("level=warn") == []
