"""Building templates from recipes, and what becomes of their releases."""

import base64

import pytest

from harness import images
from harness.api import idle_policy
from harness.images import OPERATOR, Template, from_template, serve_with_small
from harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

BASE = from_template("small")


def run(command):
    return {"run": {"command": command}}


def env(**variables):
    return {"env": {"vars": variables}}


@pytest.fixture(scope="module")
def server(module_workspace):
    return serve_with_small(module_workspace)


@pytest.fixture(scope="module")
def api(server):
    return server.api


@pytest.fixture(scope="module")
def template_command(server, module_workspace):
    return lambda *words: module_workspace.run("template", *words, env=server.settings)


@pytest.fixture(scope="module")
def changed(api):
    """Each step is a layer, and there are more than a VM has drives."""
    commands = [
        "echo 1 >/a; ln /a /twin; mkdir -p /d/deep /b; "
        "touch /d/deep/file /b/old /brief; sleep 999 &",
        "mv /d /moved && rm /brief /bin/vi && mv /home /people && rm -r /b && mkdir /b",
        "! pidof sleep && touch /b/new && chmod 4711 /b/new "
        "&& mkdir /run/daemon && chown app /run/daemon",
        *(f"echo {number} >>/count" for number in range(8)),
    ]
    Template(api, "changed").build(BASE, *map(run, commands))
    return api.create(template="changed")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("[ /a -ef /twin ] && cat /twin /count", "1 0 1 2 3 4 5 6 7"),
        ("find /moved /b; ls /people", "/moved /moved/deep /moved/deep/file /b /b/new app"),
        ("for f in /d /home /brief /bin/vi /moved; do [ ! -e $f ] || echo $f; done", "/moved"),
        ("stat -c %a /b/new; stat -c %U /run/daemon", "4711 app"),
    ],
)
def test_what_steps_change_comes_through(changed, script, expected):
    assert " ".join(changed.output_of(script).split()) == expected


def test_a_build_that_goes_on_does_not_hold_up_the_collection(server, api):
    stuck = Template(api, "endless", snapshot=False)
    job = stuck.begin(BASE, run("echo kept >/kept"), run("echo running; sleep 999"))
    log = server.data_dir / "templates/logs" / job
    wait_until(lambda: log.exists() and "\nrunning" in log.read_text(), "the step runs")
    layers = server.data_dir / "templates/layers"
    in_use = set(layers.iterdir())
    passing = Template(api, "passing", snapshot=False)
    passing.build(BASE, env(ONLY="here"))
    assert set(layers.iterdir()) > in_use
    api.request("DELETE", passing.path).expect(202)
    wait_until(lambda: set(layers.iterdir()) == in_use, "its layer is gone, and no other")
    api.post(f"{stuck.path}/builds/{job}:cancel").expect(200)


def test_a_template_has_a_default_idle_policy(api):
    policy = idle_policy(("1h", "delete"))
    template = Template(api, "brief", snapshot=False, default_auto_lifecycle=policy)
    template.build(BASE)
    shown = api.get(template.path).expect(200)["default_auto_lifecycle"]
    assert shown["stages"] == [{"condition_set": "access_idle", "at": "3600s", "action": "delete"}]

    def idle_time(sandbox):
        return sandbox.read()["idle_timeout"], sandbox.read()["idle_action"]

    assert idle_time(api.create(template="brief")) == ("3600s", "delete")
    own = api.create(template="brief", idle_timeout="2h")
    assert idle_time(own) == ("7200s", "suspend")
    own.update(auto_lifecycle={"mode": "inherit_template_default"})
    assert idle_time(own) == ("3600s", "delete")
    api.request("PATCH", template.path, {"default_auto_lifecycle": None}).expect(200)
    assert idle_time(api.create(template="brief")) == ("21600s", "suspend")


def test_a_failed_step_leaves_no_name_and_no_sandbox(server, api):
    template = Template(api, "failing")
    sandboxes = sorted((server.data_dir / "sandboxes").glob("*"))
    build = template.attempt(BASE, run("echo last words >&2; exit 7"))
    assert build["error"].endswith("exit 7: the command exited with 7")
    assert "\nlast words\n" in template.log(build["job_id"])
    assert api.get("/v1/templates/failing").status == 404
    assert sorted((server.data_dir / "sandboxes").glob("*")) == sandboxes


def test_identical_builds_share_one(api):
    steps = (BASE, run("cat /proc/sys/kernel/random/uuid > /unique"))
    first, other = Template(api, "first", snapshot=False), Template(api, "other", snapshot=False)
    jobs = {first.begin(*steps) for _ in range(5)}
    elsewhere = other.begin(*steps)
    assert len(jobs) == 1
    digest = first.finish(jobs.pop())["content_hash"]
    assert digest is not None
    assert other.finish(elsewhere)["content_hash"] == digest
    assert first.build(*steps, force=True)["content_hash"] != digest


def test_a_recipes_service_is_ready_in_every_sandbox(api):
    page = base64.b64encode(b"it's \xff served").decode()
    service = {
        "command": "sleep 1; echo started; exec httpd -f -p $PORT -h /www",
        "ready_command": "wget -qO- localhost:$PORT/page",
    }
    Template(api, "served").build(
        BASE,
        env(PORT="8000", LITERAL="$PORT 'quoted'"),
        {"copy": {"dest": "/www/page", "inline_bytes_base64": page}},
        {"copy": {"dest": "/www/blob", "blob_sha256": images.upload(api, b"uploaded")}},
        {"set_runtime": {"applications": [service]}},
    )
    script = 'wget -qO- 127.0.0.1:8000/page 127.0.0.1:8000/blob; echo " $LITERAL"'
    printed = api.create(template="served").run(script).stdout
    assert printed == b"it's \xff serveduploaded $PORT 'quoted'\n"


def test_a_service_that_fails_fails_the_build(api):
    start = {"command": "echo no such port; exit 1", "ready_command": "false"}
    build = Template(api, "unready").attempt(BASE, start=start)
    assert build["error"] == "the start command failed; its last output: no such port"
    assert api.get("/v1/templates/unready").status == 404


def test_releases_stay_and_tags_move(api, template_command):
    template = Template(api, "tagged", snapshot=False)
    old = template.build(BASE, env(VERSION="1"), publish_tags=["latest", "v1"])["content_hash"]
    new = template.build(BASE, env(VERSION="2"))["content_hash"]

    def references():
        variants = api.get("/v1/templates/tagged").expect(200)["variants"]
        return {variant["reference"]: variant["content_hash"] for variant in variants}

    assert references() == {"tagged:v1": old, "tagged:latest": new}
    first, second = (f"{OPERATOR}/template-releases/{one['id']}" for one in template.releases())
    stale = {"tag": "v1", "expected_current_release_id": second.rpartition("/")[2]}
    assert api.request("PUT", f"{second}/tag", stale).refusal == (409, "conflict")
    assert api.request("DELETE", first).refusal == (409, "conflict")

    assert template_command("tag", "tagged", "v1").returncode == 0
    assert references() == {f"tagged@{old}": old, "tagged:v1": new, "tagged:latest": new}
    assert f"tagged@{old[:19]} " in template_command("ls").stdout.decode()
    for reference in (f"tagged@{old[:19]}", "tagged:v1"):
        assert template_command("rm", reference).returncode == 0
    assert references() == {"tagged:latest": new}
    assert template_command("rm", "tagged").returncode == 0
    assert api.get(template.path).status == 404
    assert b"stock template" in template_command("rm", "seed").stderr


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("", {"name": "../up"}, "name"),
        ("", {"name": "fine", "colour": "red"}, "colour"),
        ("/small/builds", {"recipe": {"origin": {}}}, "recipe.origin"),
        ("/small/builds", {"recipe": {"origin": BASE, "steps": [{"x": 1}]}}, "recipe.steps[0].x"),
        ("/small/builds", {"recipe": {"origin": BASE}, "publish_tags": ["a b"]}, "tag"),
    ],
)
def test_a_bad_request_names_its_field(api, path, body, field):
    answer = api.post(f"{OPERATOR}/templates{path}", body)
    assert (answer.status, answer.details) == (400, {"field": field})


def test_the_operator_api_needs_the_token(api):
    answer = api.post(f"{OPERATOR}/blobs", b"bytes", headers={"Authorization": None})
    assert answer.status == 401


def test_without_a_server_the_command_says_how_to_start_one(workspace):
    assert b"airlock serve" in workspace.run("template", "ls").stderr


def test_a_cancel_and_a_crash_leave_nothing_behind(workspace):
    server = serve_with_small(workspace)
    template = Template(server.api, "stuck")

    def begin_stuck_build():
        job = template.begin(BASE, run("echo running; sleep 999"))
        log = server.data_dir / "templates/logs" / job
        wait_until(lambda: log.exists() and "\nrunning" in log.read_text(), "the step runs")
        assert server.vm_pids()
        assert server.api.sandbox_ids() == []
        return job

    job = begin_stuck_build()
    assert server.api.request("DELETE", template.path).refusal == (409, "conflict")
    canceled = server.api.post(f"{template.path}/builds/{job}:cancel").expect(200)
    assert canceled["error"] == "the build was canceled"
    assert not server.vm_pids()

    job = begin_stuck_build()
    server.crash_and_restart()
    assert "the server stopped" in template.finish(job)["error"]
    wait_until(lambda: not server.vm_pids(), "the build's VM is gone")
    assert server.api.create(template="small").output_of("echo still here") == "still here"


def test_evicting_and_deleting_harm_no_sandbox(workspace):
    server = serve_with_small(workspace, max_base_snapshots=1)
    store = server.data_dir / "templates"
    first = server.api.create(template="small")
    first.do("suspend")
    (older,) = (store / "snapshots").glob("*[0-9]")
    server.api.create(template="small", resources={"memory_mib": 160})
    wait_until(lambda: not older.exists(), "the older snapshot is evicted")
    (variant,) = server.api.get("/v1/templates/small").expect(200)["variants"]
    assert [snapshot["memory_mib"] for snapshot in variant["snapshots"]] == [160]

    server.api.request("DELETE", f"{OPERATOR}/templates/small").expect(202)
    wait_until(lambda: not [*store.glob("snapshots/*"), *store.glob("layers/*")], "all is gone")
    first.do("wake")
    assert first.output_of("sha1sum /bin/busybox | wc -l") == "1"


def test_a_password_in_a_url_is_masked_in_the_log_and_the_record(server, api):
    template = Template(api, "masked", snapshot=False)
    start = "printf %s https://ann:opensesame; sleep 0.2; echo @host/; "
    # The title is cut in the middle of this one.
    command = start + f"echo https://bob:{'opensesame' * 20}@host/ | wc -c; false"
    build = template.attempt(BASE, run(command))

    assert build["state"] == "failed"
    log = template.log(build["job_id"])
    assert {"https://ann:***@host/", "219"} <= set(log.splitlines())
    record = (server.data_dir / f"templates/details/{build['job_id']}").read_text()
    for text in (log, record):
        assert "https://bob:***@host/" in text
        assert "bob:open" not in text
    for file in (server.data_dir / "output").glob("*/*/*"):
        assert b"ann:opensesame" not in file.read_bytes()
