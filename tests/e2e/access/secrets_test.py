"""Tokens and environment values stay out of the history, and values can be erased."""

import base64
import hashlib
import json
import stat
import struct
from urllib.parse import quote

import pytest

from harness import images
from harness.api import bearer, unique
from harness.leaks import content_of, places_holding
from harness.route_walk import e2b, send
from harness.tenants import api_for
from harness.waiting import wait_until


def folders_holding(text, server):
    """The top folders of the data directory in which `text` is stored."""
    files = [file for file in server.data_dir.rglob("*") if file.is_file()]
    folders = {file: file.relative_to(server.data_dir).parts[0] for file in files}
    return {
        folder
        for file, folder in folders.items()
        if folder not in ("images", "sandboxes") and text.encode() in content_of(file)
    }


def test_secrets_are_kept_apart_and_go_with_the_sandbox(workspace):
    server = workspace.serve()
    name, sandbox_value, command_value = unique(), unique(), unique()
    sandbox = server.api.create(name=name, env={"FIRST": sandbox_value})
    command = sandbox.command('echo "${#FIRST} ${#SECOND}"', env={"SECOND": command_value})
    assert command.attach().finish().stdout == b"32 32\n"

    assert "log" in folders_holding(name, server), "the search cannot see into the log"
    assert (server.data_dir / "secrets" / sandbox.id).exists()
    for value in (sandbox_value, command_value):
        assert folders_holding(value, server) <= {"secrets"}
        assert value not in str([sandbox.read(), sandbox.await_create(), command.process()])
    assert folders_holding(command.token, server) == set()
    assert "log" not in folders_holding(server.api.token, server)

    sandbox.delete()
    assert not (server.data_dir / "secrets" / sandbox.id).exists()
    for value in (sandbox_value, command_value):
        assert folders_holding(value, server) == set()
    printed = server.log.read_text()
    for secret in (sandbox_value, command_value, command.token, server.api.token):
        assert secret not in printed


def test_a_command_whose_environment_is_damaged_fails_and_names_the_file(server, new_sandbox):
    sandbox = new_sandbox(env={"NAME": "value"})
    file = server.data_dir / "secrets" / sandbox.id / sandbox.id
    whole = file.read_bytes()
    file.write_bytes(whole[:10])
    refusal = sandbox.command(["true"], env={"OWN": "value"}).try_attach()
    assert f"secrets/{sandbox.id}/{sandbox.id}" in refusal.body.decode()
    wait_until(lambda: list(file.parent.iterdir()) == [file], "the command's own values are erased")
    file.write_bytes(whole)
    assert sandbox.output_of("echo $NAME") == "value"


def plant_natively(api, marker):
    values = {place: unique() for place in ("sandbox", "command", "terminal", "refused")}
    sandbox = api.create(name=marker, env={"FIRST": values["sandbox"]})
    command = sandbox.command(f": {marker}; echo ${{#SECOND}}", env={"SECOND": values["command"]})
    assert command.attach().finish().stdout == b"32\n"
    terminal = {"env": {"THIRD": values["terminal"]}}
    api.post(f"{sandbox.path}/terminal-sessions", terminal, key=unique()).expect(201)
    assert sandbox.post_command("true", env={"no name": values["refused"]}).status >= 400

    api.post(f"{sandbox.path}/ports/8000/open", key=unique()).expect(200)
    link = api.post(f"{sandbox.path}/ports/8000/link").expect(200)["url"]
    host, target = link.removeprefix("http://").split("/", 1)
    assert send(api, "GET", f"/{target}", headers={"Host": host})[0] < 400
    # Where a careless client may put one.
    api.get(f"{command.events_path}?token={command.token}").expect(400)
    api.get(f"/v1/templates/{api.token}").expect(404)
    api.get(f"/v1/{api.token}").expect(404)
    return values | {"attachment": command.token, "ticket": link.partition("=")[2]}


def plant_through_e2b(api):
    values = {"variable": unique(), "process variable": unique()}
    body = {"templateID": "seed", "envVars": {"FIRST": values["variable"]}}
    made = e2b(api, "POST", "/v2/sandboxes", body | {"network": {"allowPublicTraffic": False}})
    token, traffic_token = made["envdAccessToken"], made["trafficAccessToken"]
    address = {"E2b-Sandbox-Id": made["sandboxID"], "E2b-Sandbox-Port": "49983"}
    envd = address | {"X-Access-Token": token, "Content-Type": "application/connect+json"}
    process = {"cmd": "true", "envs": {"SECOND": values["process variable"]}}
    start = json.dumps({"process": process}).encode()
    frame = struct.pack(">BI", 0, len(start)) + start
    assert "exit status 0" in send(api, "POST", "/process.Process/Start", frame, envd)[1]
    assert values["variable"] in send(api, "GET", "/envs", headers=envd)[1]

    visit = address | {"E2b-Sandbox-Port": "8000", "E2b-Traffic-Access-Token": traffic_token}
    assert "port is not open" in send(api, "GET", "/", headers=visit)[1]
    digest = hashlib.sha256(f"/tmp/signed:write::{token}".encode()).digest()
    signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
    signed = f"/files?path=/tmp/signed&signature={quote(signature, safe='')}"
    assert (
        send(api, "POST", signed, b"text", {"Content-Type": "application/octet-stream"})[0] == 200
    )
    e2b(api, "POST", f"/sandboxes/{made['sandboxID']}/snapshots")

    url = e2b(api, "GET", f"/templates/any/files/{unique()}")["url"]
    assert send(api, "PUT", url[url.index("/templates") :], images.tar())[0] == 204
    tokens = {"envd": token, "traffic": traffic_token, "signature": signature}
    return values | tokens | {"upload": url.partition("token=")[2]}


def plant_in_a_build(api, marker):
    values = {"ENV": unique(), "ARG": unique(), "password": unique()}
    text = f"FROM seed\nARG GIVEN\nENV SET={values['ENV']}\nRUN : {marker}; test -n $GIVEN$SET"
    template = images.Template(api, unique(), snapshot=False)
    build = template.build(
        dockerfile={"text": text, "build_args": {"GIVEN": values["ARG"]}},
        registry={"username": "someone", "password": values["password"]},
    )
    return template.log(build["job_id"]), values


def all_that_is_written(workspace, server, api, marker):
    def printed(*arguments):
        result = workspace.run(*arguments, "--data-dir", server.data_dir)
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    def served(target, token=api.token):
        status, text = send(api, "GET", target, headers=bearer(token) | {"X-Request-Id": marker})
        assert status == 200, text
        return text.encode()

    def stored(folder):
        files = (server.data_dir / folder).rglob("*")
        return b"".join(map(content_of, files))

    def of_each_sandbox(read):
        return b"".join(read(sandbox) for sandbox in api.sandbox_ids())

    places = {
        "log/": stored("log"),
        "airlock log": printed("log") + printed("log", "--json"),
        "airlock replay": of_each_sandbox(lambda one: printed("replay", one, "--all")),
        "airlock audit": of_each_sandbox(lambda one: printed("audit", "export", one)),
        "audit": served("/v1/audit?output=true"),
        "audit as CSV": served("/v1/audit?format=csv"),
        "history": of_each_sandbox(lambda one: served(f"/v1/sandboxes/{one}/history?limit=100")),
        "metrics": served("/metrics", server.api.token),
    }
    wait_until(lambda: "GET /metrics" in server.log.read_text(), "the last request is logged")
    return places | {"the server's log": server.log.read_bytes()}


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_planted_secret_is_in_a_log_an_export_or_a_metric(workspace, log_format):
    server = workspace.serve(log_format=log_format, log_requests="all")
    marker = f"t{unique()}"
    api, expired = api_for(server, marker), api_for(server, marker, expires_in="1s")
    secrets = plant_natively(api, marker)
    build_log, in_build = plant_in_a_build(api, marker)
    secrets |= plant_through_e2b(api) | in_build
    secrets |= {"first": server.api.token, "tenant's": api.token, "expired": expired.token}
    wait_until(lambda: expired.get("/v1/sandboxes").status == 401, "the token has expired")

    places = all_that_is_written(workspace, server, api, marker) | {"build": build_log.encode()}
    assert places_holding(marker, places) == set(places), "the search cannot see everywhere"
    found = {name: places_holding(secret, places) for name, secret in secrets.items()}
    assert {name: where for name, where in found.items() if where} == {}


@pytest.mark.parametrize("lead", [b"", b"a", b"ab"])
def test_the_search_sees_through_encodings(lead):
    secret = unique()
    text, raw = lead + secret.encode() + b"}", lead + bytes.fromhex(secret) + b"}"
    places = {"hex": text.hex().encode(), "base64": base64.b64encode(text), "raw": raw}
    assert places_holding(f"alk_{secret}", places) == set(places)
    assert places_holding(unique(), places) == set()


def test_the_key_is_for_its_owner_alone(server):
    assert stat.S_IMODE((server.data_dir / "key").stat().st_mode) == 0o600
