"""Templates built through the SDK."""

import asyncio
import http.client
import json
import os
import socketserver
import traceback
from urllib.parse import urlsplit

import pytest
from e2b import (
    AsyncTemplate,
    BuildException,
    CommandExitException,
    Template,
    TemplateException,
    wait_for_file,
    wait_for_port,
)

from harness import images
from harness.api import unique
from harness.island import PUBLIC, Island
from harness.waiting import wait_until
from sdk import needs_new_sdk, output_of, point_sdk_at

LIKE_SEED = {"cpu_count": 1, "memory_mb": 512}
SMALL = {"cpu_count": 1, "memory_mb": 128}
RESETTING_PROFILE = b"PATH=/bin:/usr/bin\nfor f in /etc/profile.d/*.sh; do . $f; done\n"


def new_name():
    return f"built-{unique()}"


def build(template, name, size=LIKE_SEED, **options):
    """Returns the log."""
    log = []
    Template.build(template, name, on_build_logs=log.append, **size, **options)
    return log


def name_with_no_snapshot(api):
    """Its builds spare the time of booting it."""
    return images.Template(api, new_name(), snapshot=False).name


def messages(log):
    return [entry.message for entry in log]


def call(method, url, body=None, *, keyed=True):
    parts = urlsplit(url if "://" in url else os.environ["E2B_API_URL"] + url)
    connection = http.client.HTTPConnection(parts.netloc)
    content = json.dumps(body) if isinstance(body, dict) else body
    headers = {"X-API-Key": os.environ["E2B_API_KEY"]} if keyed else {}
    connection.request(method, f"{parts.path}?{parts.query}", content, headers)
    response = connection.getresponse()
    return response.status, json.loads(response.read() or "null")


def announce(name):
    status, answer = call("POST", "/v3/templates", {"name": name})
    assert status == 202, answer
    return f"/templates/{name}/builds/{answer['buildID']}"


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    root = tmp_path_factory.mktemp("context")
    (root / "src/deep").mkdir(parents=True)
    for name in ("note.txt", "src/a.py", "src/deep/b.py", "src/deep/c.txt"):
        (root / name).write_text(name)
    (root / "src/link.py").symlink_to("a.py")
    (root / "src/twin.py").hardlink_to(root / "src/a.py")
    return root


def application(context):
    return (
        Template(file_context_path=context)
        .from_template("seed")
        .copy("note.txt", "renamed.txt")
        .copy("src/**/*.py", "code")
        .copy("src", "/srv/all", user="root", mode=0o700)
        .set_envs({"PATH": "$HOME/tools:$PATH", "ODD": r"""it's "$USER" \$x a\b $(id)"""})
        .run_cmd("shopt -q login_shell && echo $USER $PWD $RANDOM$RANDOM >ran; echo said it")
        .set_user("worker")
        .set_workdir("/work/here")
        .set_start_cmd("echo $USER $PWD >started; exec sleep 9999", wait_for_file("started"))
    )


@pytest.fixture(scope="module")
def built(context):
    name = new_name()
    return name, build(application(context), name)


def test_steps_follow_the_rules_of_e2b(built, create):
    sandbox = create(built[0])
    assert output_of(sandbox, "cat started; stat -c %U . ~; pgrep -c sleep").split() == [
        *("worker", "/work/here", "worker", "worker", "1")
    ]
    odd, path = output_of(sandbox, "printenv ODD PATH").splitlines()
    assert odd == r"""it's "user" $x a\b $(id)"""
    assert path.startswith("/home/user/tools:/usr/local/sbin:")

    def listing(folder, columns):
        text = f"find {folder} -mindepth 1 -printf '{columns}\\n' | sort"
        return output_of(sandbox, text, user="root").splitlines()

    assert listing("/home/user/code", "%P %u %y") == [
        *("a.py user f", "deep user d", "deep/b.py user f", "link.py user l", "twin.py user f")
    ]
    assert listing("/srv/all/deep", "%P %u %m") == ["b.py root 700", "c.txt root 700"]
    text = "cd /home/user; cat renamed.txt code/twin.py ran"
    assert output_of(sandbox, text, user="root").startswith("note.txtsrc/a.pyuser /home/user ")


def test_a_builds_id_names_its_release_after_the_tag_has_moved(api, create):
    name = name_with_no_snapshot(api)
    first, _ = (
        Template.build(Template().from_template("seed").set_envs({"V": value}), name, **LIKE_SEED)
        for value in "12"
    )
    assert output_of(create(f"{name}:{first.build_id}"), "echo $V") == "1\n"


@needs_new_sdk
def test_a_template_from_the_default_image_has_systemd(create):
    name = new_name()
    build(Template().from_base_image(), name, {"cpu_count": 1, "memory_mb": 1024})
    assert output_of(create(name), "sudo systemctl is-active dbus.socket") == "active\n"


@pytest.mark.parametrize(
    ("path", "body", "tags"),
    [
        ("/v2/templates", {"alias": "older", "cpuCount": 1}, ["default"]),
        ("/v3/templates", {"names": ["older:a", "older:b"]}, ["a", "b"]),
    ],
)
def test_a_build_is_announced_as_earlier_sdks_do_it(path, body, tags):
    status, answer = call("POST", path, body)
    assert (status, answer["templateID"], answer["tags"]) == (202, "older", tags)


def test_the_log_has_each_line_once_and_no_value_of_a_variable(built):
    lines = messages(built[1])
    assert lines.count("said it") == 1
    assert "[4/8] ENV PATH ODD" in lines
    assert "tools" not in str(lines)
    assert any(line.startswith(f"Built {built[0]}@sha256:") for line in lines)


def test_a_rebuild_uploads_and_runs_nothing(built, context):
    lines = messages(build(application(context), f"{built[0]}:again"))
    assert sum("Skipping upload" in line for line in lines) == 3
    assert lines.count("(cached)") == 6
    assert "said it" not in lines


def test_skip_cache_holds_from_its_step_on(api):
    name = name_with_no_snapshot(api)

    def steps_that_ran(*, skips_second=False, **options):
        template = Template().from_template("seed").run_cmd(f"echo first # {name}")
        if skips_second:
            template = template.skip_cache()
        lines = messages(build(template.run_cmd("echo second"), name, **options))
        return [line for line in lines if line in {"first", "second"}]

    assert steps_that_ran() == ["first", "second"]
    assert steps_that_ran(skips_second=True) == ["second"]
    assert steps_that_ran(skip_cache=True) == ["first", "second"]


def test_a_failure_points_at_the_line_of_its_step():
    name, log = new_name(), []
    template = Template().from_template("seed").set_envs({"A": "b"})
    template = template.run_cmd("seq 600; printf unfinished; exit 3")
    template = template.run_cmd("echo never")
    with pytest.raises(BuildException, match=r"RUN seq 600.*exited with 3") as raised:
        Template.build(template, name, on_build_logs=log.append, **LIKE_SEED)
    assert "exit 3" in traceback.extract_tb(raised.value.__traceback__)[-1].line
    lines = messages(log)
    assert lines[lines.index("1") :][:601] == [*map(str, range(1, 601)), "unfinished"]
    assert [entry.message[:7] for entry in log if entry.level == "error"] == ["Failed:"]
    assert not Template.exists(name)


def failure_of(template, size=LIKE_SEED):
    info = Template.build_in_background(template, new_name(), **size)
    wait_until(lambda: Template.get_build_status(info).status != "building", "the build ends")
    return Template.get_build_status(info).reason


def test_a_failure_before_or_after_the_steps_names_its_stage():
    reason = failure_of(Template().from_template("absent"))
    assert (reason.step, "no template 'absent'" in reason.message) == ("base", True)
    reason = failure_of(Template().from_template("seed").set_start_cmd("echo why; false", "false"))
    assert reason.step == "finalize"
    assert reason.message == "the start command failed; its last output: why"


def test_tags_are_assigned_listed_and_removed(built, api):
    name = built[0]

    def tags():
        return {each.tag: each.build_id for each in Template.get_tags(name) if each.tag != "again"}

    assigned = Template.assign_tags(name, ["v1.0", "stable"])
    assert assigned.tags == ["v1.0", "stable"]
    assert tags() == dict.fromkeys(["default", "v1.0", "stable"], assigned.build_id)
    variants = api.get(f"/v1/templates/{name}").expect(200)["variants"]
    assert {f"{name}:latest", f"{name}:stable"} <= {each["reference"] for each in variants}

    with pytest.raises(TemplateException, match="a tag has up to 128"):
        Template.assign_tags(name, ["fine", "not:fine"])
    with pytest.raises(TemplateException, match=f"no release '{name}:absent'"):
        Template.remove_tags(name, ["stable", "absent"])
    Template.remove_tags(name, "v1.0")
    assert sorted(tags()) == ["default", "stable"]
    asked = [name, f"{name}:stable", f"{name}:v1.0", "seed", "absent"]
    assert [Template.exists(each) for each in asked] == [True, True, False, True, False]


@needs_new_sdk
def test_templates_and_their_builds_are_listed(built, context):
    name = built[0]
    newest = Template.build(application(context), name, tags=["listed"], **LIKE_SEED)

    def every(pages):
        found = []
        while pages.has_next:
            found += pages.next_items()
        return found

    listed = {each.template_id: each for each in every(Template.list(limit=1))}
    assert (listed[name].memory_mb, listed[name].build_status) == (512, "ready")
    assert (listed[name].is_default, listed["seed"].is_default) == (False, True)
    builds = every(Template.list_builds(name, limit=1))
    assert builds[0].build_id == newest.build_id
    assert len(builds) == Template.get_info(name).build_count > 1
    assert every(Template.list_builds(name, tags=["listed"])) == builds[:1]
    assert every(Template.list_builds(name, statuses=["error"])) == []


def test_a_private_image_with_no_bash_or_sudo_becomes_usable(workspace, tmp_path, create, api):
    registry = images.Registry(workspace, "private", needs_password=True)
    layers = [images.busybox_layer(), images.tar(images.entry("etc/profile", RESETTING_PROFILE))]
    config = {"Env": ["PATH=/opt/own:/usr/bin:/bin"], "User": "app", "WorkingDir": "/bin"}
    reference = registry.push(images.write_layout(tmp_path / "image", layers, **config), "small")
    assert failure_of(Template().from_image(reference, images.REGISTRY_USER, "bad")).step == "base"

    name = new_name()
    template = Template().from_image(reference, images.REGISTRY_USER, images.REGISTRY_PASSWORD)
    template = template.run_cmd("sudo touch /made")
    log = build(template.set_start_cmd("httpd -f -p 8000", wait_for_port(8000)), name, SMALL)
    warnings = " ".join(entry.message for entry in log if entry.level == "warn")
    assert "no bash" in warnings
    assert "no sudo" in warnings

    sandbox = create(name)
    assert sandbox.get_info().memory_mb == 128
    text = "id -un; pwd; echo $PATH; stat -c %U /made .; sudo -n -u app A=b sh -c 'id -un; echo $A'"
    assert output_of(sandbox, text).split() == [
        *("user", "/home/user", "/opt/own:/usr/bin:/bin", "root", "user", "app", "b")
    ]
    assert output_of(sandbox, "ss -Htuln sport = :800; ss -Htuln sport = :8000").count("\n") == 1
    with pytest.raises(CommandExitException, match="app may not use sudo"):
        sandbox.commands.run("sudo true", user="app")
    with pytest.raises(CommandExitException, match="knows only"):
        sandbox.commands.run("sudo --list")
    native = api.create(template=name)
    assert native.output_of(["id", "-un"]) == "user"
    native.delete()


def test_the_async_sdk_builds_on_a_template_of_the_operator_api(api):
    base, log = images.Template(api, new_name(), snapshot=False), []
    base.build(images.from_template("seed"), {"env": {"vars": {"FROM": "operator"}}})
    template = AsyncTemplate().from_template(base.name).set_envs({"FROM": "$FROM and SDK"})
    building = AsyncTemplate.build(
        template.run_cmd("echo $FROM"), base.name, on_build_logs=log.append, **LIKE_SEED
    )
    asyncio.run(building)
    assert "operator and SDK" in messages(log)


@pytest.mark.parametrize("image", ["e2bdev/base", "docker.io/e2bdev/base:latest"])
def test_the_default_image_is_the_stock_template(api, image):
    log = build(Template().from_image(image), name_with_no_snapshot(api))
    assert "Starting from the template base:latest" in messages(log)


class Page(socketserver.StreamRequestHandler):
    def handle(self):
        b"".join(iter(self.rfile.readline, b"\r\n"))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfetched")


def test_a_build_reaches_public_addresses_and_asks_for_missing_tools(workspace, monkeypatch):
    with Island() as island:
        island.serve(socketserver.ThreadingTCPServer, (PUBLIC, 80), Page)
        server = workspace.serve()
        point_sdk_at(server, monkeypatch)
        apt = images.entry("bin/apt-get", b'#!/bin/sh\necho "$*"; [ $1 = update ]', mode=0o755)
        layers = [images.busybox_layer(), images.tar(apt)]
        layout = images.write_layout(workspace.root / "image", layers)
        image = images.Registry(workspace, "open").push(layout, "small")
        plan = {"fromImage": image, "steps": [{"type": "RUN", "args": [f"wget -qO- {PUBLIC}"]}]}
        # The SDK's own threads are not on the island.
        path = announce(name_with_no_snapshot(server.api))
        assert call("POST", f"/v2{path}", plan)[0] == 202
        wait_until(lambda: call("GET", f"{path}/status")[1]["status"] != "building", "it ends")
        lines = call("GET", f"{path}/status")[1]["logs"]
    assert "install -y --no-install-recommends bash sudo curl ca-certificates iproute2" in str(
        lines
    )
    assert "fetched" in lines


@pytest.mark.parametrize(
    ("template", "options", "sentence"),
    [
        (Template().from_aws_registry("a", "b", "c", "d"), {}, "AWS keys is not supported"),
        (Template().from_gcp_registry("a", {"b": "c"}), {}, "service account is not supported"),
        (Template().from_template("seed"), {"name": "seed"}, "is a stock template"),
        (Template().from_template("seed"), {"name": "Capital"}, "lower-case letters"),
        (Template().from_template("seed"), {"cpu_count": 999}, "vcpu"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_build_that_cannot_be_served_says_why(api, template, options, sentence):
    with pytest.raises(BuildException, match=sentence):
        Template.build(template, **{"name": "refused"} | options)
    assert api.get(f"{images.OPERATOR}/templates/refused").status == 404


@pytest.mark.parametrize(
    ("step", "sentence"),
    [
        ({"type": "VOLUME", "args": ["/a"]}, "steps[0].type must be one of"),
        ({"type": "RUN", "args": []}, "must have from 1 to 2"),
        ({"type": "RUN", "args": ["true"], "network": "none"}, "network is not supported"),
        ({"type": "ENV", "args": ["a", "b", "c"]}, "a value for each name"),
        ({"type": "COPY", "args": ["a", "b", "", "u+x"], "filesHash": "0"}, "octal digits"),
        ({"type": "COPY", "args": ["a", "b"], "filesHash": "0"}, "were not uploaded"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_step_is_refused(step, sentence):
    plan = {"fromTemplate": "seed", "steps": [step]}
    assert sentence in call("POST", f"/v2{announce('refused')}", plan)[1]["message"]


def test_an_upload_url_opens_only_its_own_files():
    files = "/templates/any/files/" + "a" * 64
    _, offer = call("GET", files)
    url = offer["url"]
    for wrong in (url.replace("a" * 64, "b" * 64), url.replace("tenant=", "tenant=00"), url[:-2]):
        assert call("PUT", wrong, b"x", keyed=False)[0] == 401
    assert not call("GET", files)[1]["present"]
    assert call("PUT", url, b"x", keyed=False)[0] == 204
    assert call("GET", files)[1]["present"]
    assert call("GET", files, keyed=False)[0] == 401


def test_a_restart_ends_builds_clearly_and_leaves_nothing(workspace, monkeypatch):
    server = workspace.serve()
    point_sdk_at(server, monkeypatch)
    unstarted = announce("unstarted")
    assert call("GET", f"{unstarted}/status")[1]["status"] == "waiting"
    template = Template().from_template("seed").run_cmd("echo running; sleep 999")
    info = Template.build_in_background(template, "cut", **LIKE_SEED)
    wait_until(lambda: "running" in Template.get_build_status(info).logs, "the step runs")

    server.crash_and_restart()
    point_sdk_at(server, monkeypatch)
    status = Template.get_build_status(info)
    assert (status.status, status.logs[-1]) == ("error", "running")
    assert "the server stopped" in status.reason.message
    assert "never started" in call("GET", f"{unstarted}/status")[1]["message"]
    assert "build again" in call("POST", f"/v2{unstarted}", {"fromTemplate": "seed"})[1]["message"]
    records = server.api.get("/admin/api/v1/templates").expect(200)
    assert [each["name"] for each in records] == ["cut"]
    wait_until(lambda: not server.vm_pids(), "the build's VM is gone")
