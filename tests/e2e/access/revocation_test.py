"""All access descends from a token, and ends with it."""

import json
import shutil
import signal

import pytest

from harness import auditor, images
from harness.api import ABSENT_TEMPLATE, EVENT_STREAM, Sandbox, bearer, unique
from harness.damage import log_tool, write_ahead_file
from harness.derived import Holder, OpenRequest, envd_routes, still_open
from harness.ports import start_site
from harness.route_cases import CASES
from harness.route_walk import make_things, send
from harness.tenants import TOKENS, api_for, api_with, set_limits
from harness.workspace import serve_arguments


def revoke(api, holder, query=""):
    return api.post(f"{TOKENS}:revoke{query}", {"token": holder.token}).expect(200)


def made_by(server, api, role="administrator", **fields):
    return api_with(server, api.post(TOKENS, {"role": role, **fields}).expect(201)["token"])


def works(api):
    return api.get("/v1/caller").status == 200


def principal_of(api):
    return api.get("/v1/caller").expect(200)["principal"]


def test_every_derived_credential_and_open_request_ends_with_its_token(server):
    tenant = f"t{unique()}"
    maker = api_for(server, tenant, "administrator")
    leaked, innocent = made_by(server, maker, name="leaked"), api_for(server, tenant)
    sandbox = start_site(innocent.create())
    theirs, ours = (Holder(Sandbox(api, {"sandbox_id": sandbox.id})) for api in (leaked, innocent))
    ending, lasting = theirs.open_requests(), ours.open_requests()
    assert {name for name, status in theirs.statuses().items() if status >= 400} == set()
    theirs.ticket = leaked.post(f"{TOKENS}:link").expect(201)["ticket"]
    assert still_open(ending) == set(ending)
    names = {principal_of(leaked), principal_of(innocent), "system"}

    revoke(server.api, maker)
    assert still_open(ending, wait=True) == set()
    refusals = theirs.statuses()
    assert (refusals.pop("traffic"), set(refusals.values())) == (403, {401})
    assert len(envd_routes()) > 16
    for method, path in envd_routes():
        assert send(leaked, method, path, None, theirs.envd)[0] == 401, path
    planted = sandbox.existing_command(theirs.unstarted.id)
    assert planted.try_attach().refusal == (409, "conflict")

    assert still_open(lasting) == set(lasting)
    assert {name for name, status in ours.statuses().items() if status >= 400} == set()
    assert ours.unstarted.attach().finish().ending == ("exited", 0)
    assert not sandbox.existing_command(theirs.command.id).has_exited()
    assert {event["principal"] for event in innocent.list(f"{sandbox.path}/history")} == names
    for request in [*ending.values(), *lasting.values()]:
        request.close()
    sandbox.delete()


def test_no_route_takes_a_revoked_token(workspace):
    server = workspace.serve(allow_private="127.0.0.1")
    operator = api_for(server, "default", "administrator")
    layers = [images.busybox_layer(), images.tar(images.folder("tmp", 0o1777))]
    _, things = make_things(operator, images.write_layout(workspace.root / "small", layers))
    revoke(operator, operator)
    served = {case.route: case.send(operator, things)[0] for case in CASES}
    assert {route: status for route, status in served.items() if status != 401} == {
        "GET /healthz": 200,
        "GET /readyz": 200,
        "GET /v1/sessions/{session_id}/events": 400,
        "GET /v1/sessions/{session_id}/attach": 400,
    }


def test_a_stream_ends_when_its_token_expires(server, api):
    sandbox = api.begin_create(template=ABSENT_TEMPLATE)
    brief = api_for(server, "default", expires_in="3s")
    headers = bearer(brief.token) | EVENT_STREAM
    stream = OpenRequest(api, "GET", f"{sandbox.path}/history", headers, expects=b"data:")
    assert still_open({"history": stream}, wait=True) == set()
    assert not works(brief)
    stream.close()
    sandbox.delete()


def test_keeping_the_tokens_that_it_made_is_a_choice(workspace):
    server = workspace.serve()
    first = api_for(server, "blue", "administrator")
    second = made_by(server, first)
    third = made_by(server, second)
    done = workspace.run("token", "revoke", first.token, "--keep-descendants", "--data-dir", "data")
    assert done.returncode == 0, done.stderr
    server.crash_and_restart()
    assert [works(api) for api in (first, second, third)] == [False, True, True]

    refused = server.api.post(f"{TOKENS}:revoke?descendants=some", {"token": first.token})
    assert refused.refusal == (400, "invalid_request")
    revoke(server.api, first)
    server.crash_and_restart()
    assert [works(api) for api in (second, third)] == [False, False]
    assert all(each["revoked_at"] for each in server.api.get(TOKENS).expect(200)["data"])


def test_the_first_token_is_rotated_and_the_audit_key_stays(workspace):
    server = workspace.serve()

    def rotate(*flags):
        old = api_with(server, server.api.token)
        done = workspace.run("token", "rotate", *flags, "--data-dir", "data")
        assert done.returncode == 0, done.stderr
        server.settings["SPACE_API_TOKEN"] = done.stdout.decode().strip()
        assert (works(old), works(server.api)) == (False, True)
        return old

    key = server.api.get("/v1/audit/key").expect(200)
    kept = api_for(server, "blue")
    sandbox = server.api.begin_create(template=ABSENT_TEMPLATE)
    ticket = {"ticket": server.api.post(f"{TOKENS}:link").json["ticket"]}
    console = api_with(server, server.api.post(f"{TOKENS}:redeem", ticket).expect(201)["token"])
    headers = bearer(server.api.token) | EVENT_STREAM
    stream = OpenRequest(server.api, "GET", f"{sandbox.path}/history", headers, expects=b"data:")
    original = rotate()
    assert still_open({"history": stream}, wait=True) == set()
    stream.close()
    assert (works(kept), works(console)) == (True, False)
    assert principal_of(server.api).startswith("administrator/first/tok_")

    token = server.api.token
    server.crash_and_restart()
    assert (server.api.token, works(original)) == (token, False)
    assert server.api.get("/v1/audit/key").expect(200) == key
    rotate("--revoke-descendants")
    assert not works(kept)


def test_rotating_does_not_hand_the_first_token_to_the_caller(workspace):
    server = workspace.serve()
    thief = api_for(server, "default", "administrator")
    assert "token" not in thief.post(f"{TOKENS}:rotate").expect(200)
    assert not works(server.api)
    server.crash_and_restart()
    revoke(server.api, thief)
    assert works(server.api)


def test_a_console_link_works_once(workspace):
    server = workspace.serve()
    link = workspace.run("console", "--data-dir", "data").stdout.decode().strip()
    assert server.api.token[4:] not in link
    ticket = link.partition("#ticket=")[2]

    def redeem(text):
        return server.api.post(
            f"{TOKENS}:redeem", {"ticket": text}, headers={"Authorization": None}
        )

    browser = api_with(server, redeem(ticket).expect(201)["token"])
    assert browser.get("/v1/caller").expect(200)["operator"]
    assert browser.post(f"{TOKENS}:link").status == 403
    server.crash_and_restart()
    assert works(browser)
    assert [redeem(text).status for text in (ticket, "dpt_" + ticket[4:].upper())] == [401, 401]


def test_the_log_and_an_export_say_who_made_a_token_or_changed_a_limit(workspace):
    server = workspace.serve()
    boss = api_for(server, "blue", "administrator", name="boss")
    helper = made_by(server, boss, "member", name="ci")
    api_for(server, "red")
    set_limits(server, "blue", sandboxes=3)
    by, of = principal_of(boss), principal_of(helper)
    revoke(boss, helper, "?descendants=keep")
    told = [
        ("administrator", "made the tenant blue"),
        ("administrator", "set the limits of blue: none"),
        ("administrator", f"made the token {by}, administrator of blue"),
        (by, f"made the token {of}, member of blue"),
        ("administrator", "set the limits of blue: sandboxes 3"),
        (by, f"revoked the token {of}"),
    ]
    pem = boss.get("/v1/audit/key").expect(200)["pem"].encode()
    exported = auditor.verify(boss.get("/v1/audit").body, pem)
    assert [(line["principal"], line["summary"]) for line in exported if "summary" in line] == told
    printed = workspace.run("log", "--json", "--type", "token", "--data-dir", "data").stdout
    events = [json.loads(line) for line in printed.splitlines()]
    assert [(each["principal"], each["summary"]) for each in events][-1] == told[-1]
    assert all(each["request_id"] for each in events)
    log_tool(workspace, "verify")


@pytest.mark.parametrize("loss", ["its end", "all of it"])
def test_damage_to_the_log_brings_no_token_back(workspace, loss):
    server = workspace.serve()
    original, leaked = api_with(server, server.api.token), api_for(server, "blue")
    size = write_ahead_file(server.data_dir).stat().st_size
    revoke(server.api, leaked)
    server.api.post(f"{TOKENS}:rotate").expect(200)
    server.stop(signal.SIGKILL)
    if loss == "its end":
        with write_ahead_file(server.data_dir).open("r+b") as file:
            file.truncate(size)
    else:
        shutil.rmtree(server.data_dir / "log")
    log_tool(workspace, "repair")
    server.start()
    server.crash_and_restart()
    assert [works(api) for api in (original, leaked, server.api)] == [False, False, True]


def test_a_build_ends_with_its_token(server):
    tenant = f"t{unique()}"
    leaked = api_for(server, tenant)
    template = images.Template(api_for(server, tenant), "app")
    body = {
        "recipe": {
            "origin": images.from_template("seed"),
            "steps": [{"run": {"command": "sleep 600"}}],
        }
    }
    job = leaked.post(f"{template.path}/builds", body).expect(202)["job_id"]
    revoke(server.api, leaked)
    build = template.finish(job)
    assert (build["state"], "canceled" in str(build["error"])) == ("failed", True)


def test_the_given_tokens_descendants_can_all_be_ended(workspace):
    file = workspace.root / "token"
    file.write_text("alk_" + "1" * 64)
    server = workspace.serve(admin_token_file="token")
    given = api_with(server, file.read_text())
    made = made_by(server, given)
    ticket = {"ticket": given.post(f"{TOKENS}:link").json["ticket"]}
    console = api_with(server, given.post(f"{TOKENS}:redeem", ticket).expect(201)["token"])
    sandbox = given.create()
    kept, ended = (sandbox.command("true") for _ in range(2))
    server.crash_and_restart()
    assert works(console)
    assert kept.attach().finish().ending == ("exited", 0)

    file.write_text("alk_" + "2" * 64)
    server.crash_and_restart()
    planted = Sandbox(server.api, {"sandbox_id": sandbox.id}).existing_command(ended.id)
    assert planted.try_attach().refusal == (409, "conflict")
    assert (works(console), works(made)) == (False, True)
    server.api.post(f"{TOKENS}:rotate?descendants=revoke").expect(200)
    assert not works(made)

    server.stop(signal.SIGTERM)
    file.write_text(made.token)
    refused = workspace.run("serve", *serve_arguments(admin_token_file="token"))
    assert b"that this server has issued" in refused.stderr


def test_a_rotation_that_cannot_publish_its_token_still_ends_the_old_one(workspace):
    server = workspace.serve()
    old = api_with(server, server.api.token)
    addresses = server.data_dir / "addresses.json"
    addresses.unlink()
    addresses.mkdir()
    assert old.post(f"{TOKENS}:rotate").status == 500
    assert not works(old)
    server.crash_and_restart()
    assert (works(old), works(server.api)) == (False, True)
