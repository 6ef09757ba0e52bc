"""Dockerfiles, which BuildKit builds in a sandbox."""

import gzip
import os

import pytest

from harness import images
from harness.images import Template, entry, serve_with_small, tar, write_files
from harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

DOCKERFILE = r"""# syntax=docker/dockerfile:1
ARG BASE=small
FROM ${BASE} AS tools
RUN --mount=type=cache,target=/cache --mount=type=bind,source=one.txt,target=/in \
    --mount=type=secret,id=key echo kept >/cache/note && cat /in /run/secrets/key | wc -c >/size
RUN --mount=type=secret,id=key cat /run/secrets/key
FROM registry.invalid/never-pulled AS unused
FROM ${BASE} AS app
ARG FLAVOUR=plain
ENV APP=/srv/app \
    MOTTO="two words"
ENV PATH=$APP/bin:$PATH SHORT="${MOTTO% *}"
WORKDIR $APP
COPY --chown=app:staff . ./
COPY --link --chmod=755 tool.sh bin/tool
COPY *.txt nothing* /texts/
COPY nothing* /texts/
COPY --from=tools /size /
ADD bundle.tar.gz /unpacked
COPY <<EOT /here
$FLAVOUR text
EOT
SHELL ["/bin/ash", "-ec"]
RUN <<EOT
echo "building $FLAVOUR"; echo $FLAVOUR >flavour; ln flavour twin
mkdir -pm 750 /run/daemon; chown app /run/daemon; rm /bin/vi; mv /home /people
EOT
RUN test -n "$MOTTO"
USER app
VOLUME /data
EXPOSE 8000
STOPSIGNAL SIGINT
HEALTHCHECK --interval=1s CMD wget -qO- 127.0.0.1:8000/one.txt
ONBUILD COPY late.txt /tmp/
ENTRYPOINT ["sh", "-c", "sleep 2; exec httpd -f -p 8000 -h $0"]
CMD ["/texts"]
FROM app AS broken
RUN false
"""
FLAGS = [
    "--target=app",
    "--build-arg=FLAVOUR=spicy",
    "--build-secret=id=key,env=KEY",
    "--entrypoint",
]


@pytest.fixture(scope="module")
def hub(module_workspace):
    """Stands in for Docker Hub."""
    return images.Registry(module_workspace, "hub")


@pytest.fixture(scope="module")
def server(module_workspace, hub):
    rule = f'[[registry]]\nprefix = "docker.io"\nlocation = "{hub.address}"\ninsecure = true\n'
    write_files(module_workspace.root, {"containers/registries.conf": rule})
    return serve_with_small(module_workspace, env={"XDG_CONFIG_HOME": str(module_workspace.root)})


@pytest.fixture(scope="module")
def api(server):
    return server.api


@pytest.fixture(scope="module")
def template_command(server, module_workspace):
    def run(*words):
        return module_workspace.run("template", *words, env=server.settings | {"KEY": "opensesame"})

    return run


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    files = {
        "Dockerfile": DOCKERFILE,
        ".dockerignore": "Dockerfile*\r\n**/*.log\r\n!keep.log\r\n/secrets/\r\n.dockerignore",
        "tool.sh": "#!/bin/sh\necho $MOTTO\n",
        "one.txt": "1",
        "twö.txt": "2",
        "bundle.tar.gz": gzip.compress(tar(entry("inner/file", b"bundled"))),
        **dict.fromkeys(["keep.log", "src/main.c", "src/debug.log", "secrets/key"], ""),
    }
    return write_files(tmp_path_factory.mktemp("context"), files)


@pytest.fixture(scope="module")
def built(template_command, context):
    built = template_command("build", "app", context, *FLAGS)
    assert built.returncode == 0, built.stderr.decode()
    return built


@pytest.fixture(scope="module")
def app(api, built):
    return api.create(template=built.stdout.decode().strip())


@pytest.mark.lab
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("tool; pwd; id -un; echo ${FLAVOUR-unset} $SHORT", "two words /srv/app app unset two"),
        ("find . -name '*.log' -o -name '*.c' -o -name key | sort", "./keep.log ./src/main.c"),
        (
            "stat -c %U:%G src/main.c bin/tool; stat -c %U:%a /run/daemon",
            "app:staff root:root app:750",
        ),
        ("cat /texts/twö.txt /unpacked/inner/file /size /here", "2bundled11 spicy text"),
        ("[ flavour -ef twin ] && cat twin; ls /people", "spicy app"),
        ("for f in /home /bin/vi /cache /in /run/secrets; do [ ! -e $f ] || echo $f; done", ""),
        ("wget -qO- 127.0.0.1:8000/one.txt", "1"),
    ],
)
def test_a_dockerfile_gives_what_it_says(app, script, expected):
    assert " ".join(app.output_of(script).split()) == expected


def test_it_has_the_size_and_the_layers_of_its_base(server, api, app):
    assert app.read()["machine"]["memory_mib"] == 128
    layers = (server.data_dir / "templates/layers").iterdir()
    assert sum(layer.stat().st_size > 500_000 for layer in layers) == 1


def test_the_log_shows_steps_and_output_but_no_values(server, built):
    log = built.stderr.decode()
    assert "] WORKDIR $APP\n" in log
    assert '] RUN test -n "$MOTTO"\n' in log
    assert "building spicy" in log
    for value in ("two words", "opensesame"):
        assert value not in log + server.log.read_text()


def test_a_fresh_checkout_needs_no_builder(server, template_command, context, built):
    (context / "one.txt").touch()
    again = template_command("build", "app", context, *FLAGS)
    assert again.stdout == built.stdout, again.stderr.decode()
    assert b"(cached)" in again.stderr
    assert b"#" not in again.stderr


def test_a_dockerfile_from_windows_builds_the_same_from_the_cache(template_command, context, built):
    text = DOCKERFILE.replace("RUN", "run").replace("ENV", "# A comment\n\n  Env")
    windows = context / "Dockerfile.windows"
    windows.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b"# caf\xe9\r\n")
    again = template_command("build", "app", context, "-f", windows, *FLAGS)
    assert again.stdout == built.stdout, again.stderr.decode()
    assert b"building spicy" not in again.stderr


def test_a_bases_onbuild_shell_and_service_apply(api, template_command, built, tmp_path):
    base = built.stdout.decode().strip()[: len("app@sha256:") + 12]
    text = f"FROM {base}\nRUN echo $0 >/people/app/shell\n"
    write_files(tmp_path, {"Dockerfile": text, "late.txt": "late\n"})
    done = template_command("build", "child", tmp_path)
    assert done.returncode == 0, done.stderr.decode()
    script = "cat /tmp/late.txt /people/app/shell; wget -qO- 127.0.0.1:8000/one.txt"
    assert api.create(template="child").output_of(script).split() == ["late", "/bin/ash", "1"]


def test_files_that_differ_only_in_content_are_told_apart(api, template_command, tmp_path):
    for version in "12":
        write_files(tmp_path, {"Dockerfile": "FROM small\nCOPY version /\n", "version": version})
        os.utime(tmp_path / "version", (0, 0))
        assert template_command("build", "versioned", tmp_path).returncode == 0
    assert api.create(template="versioned").output_of("cat /version") == "2"


def test_what_only_looks_like_an_images_name_is_not_taken_for_one(api, tmp_path):
    twice = tar(entry("twice", b"upper"))
    layers = [images.busybox_layer(), twice, tar(entry("twice", b"lower")), twice]
    layers.append(tar(entry("run/large/file", bytes(30 << 20)), entry("run/small", b"kept")))
    origin = images.from_layout(api, images.write_layout(tmp_path, layers))
    Template(api, "repeats", snapshot=False).build(origin, build_config=images.SMALL)
    text = """# syntax=docker/dockerfile:1
# escape=\\
FROM repeats AS repeats
RUN cp /twice /copy
FROM repeats
RUN echo >>/copy \\
from pathlib
"""
    Template(api, "named").build(dockerfile={"text": text, "secrets": {"word": "repeats"}})
    found = api.create(template="named").output_of("cat /copy /run/small; wc -c </run/large/file")
    assert found.split() == ["upperfrom", "pathlib", f"kept{30 << 20}"]


def test_newer_syntax_goes_to_a_newer_frontend(api, hub, tmp_path):
    template = Template(api, "newer")
    file = {"text": "FROM small\nRUN --mount=type=secret,id=a,env=A true\n"}
    assert "a newer frontend cannot be had" in template.attempt(dockerfile=file)["error"]

    config = {
        "Entrypoint": ["false"],
        "Labels": {"moby.buildkit.frontend.network.none": "true"},
    }
    frontend = images.write_layout(tmp_path, [images.busybox_layer()], **config)
    hub.push(frontend, "docker/dockerfile:1")
    assert "docker/dockerfile:1: exit code" in template.attempt(dockerfile=file)["error"]


def test_finished_steps_outlast_a_failure_and_a_crash_until_they_are_pruned(workspace):
    server = serve_with_small(workspace)
    template = Template(server.api, "app", snapshot=False)
    start = "FROM small\nRUN --mount=type=cache,target=/c echo $((6 * 7)) | tee /c/answer\n"
    job = template.begin(dockerfile={"text": start + "RUN echo $((1 + 1))nd; sleep 999"})
    log = server.data_dir / "templates/logs" / job
    while "2nd" not in (log.read_text() if log.exists() else ""):
        answer = server.api.get(f"{template.path}/builds/{job}", headers={"Prefer": "wait=1"})
        assert answer.json["error"] is None
    server.crash_and_restart()
    assert "the server stopped" in template.finish(job)["error"]
    wait_until(lambda: not server.vm_pids(), "the builder has stopped")

    secret = "echo https://ann:opensesame@host/"
    text = f"{start}\nRUN --mount=type=cache,target=/c echo was $(cat /c/answer); {secret}; exit 7"
    failed = template.attempt(dockerfile={"text": text})
    assert failed["error"].startswith("Dockerfile line 4: ")
    assert failed["error"].endswith("exit code: 7")
    log = template.log(failed["job_id"])
    assert ("CACHED" in log, "was 42" in log) == (True, True)
    assert "opensesame" not in log + failed["error"]

    assert (server.api.sandbox_ids(), server.vm_pids()) == ([], [])
    assert any((server.data_dir / "sandboxes").iterdir())
    assert workspace.run("template", "prune", env=server.settings).returncode == 0
    assert not any((server.data_dir / "sandboxes").iterdir())
    assert not any((server.data_dir / "templates/cache").iterdir())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("FROM small\n\nVOLUMES /data\n", "Dockerfile line 3: unknown instruction: VOLUMES"),
        ("FROM small:absent", "there is no release 'small:absent'"),
        ("FROM small\nCOPY --link --chmod=+x a /", "--chmod needs a number"),
    ],
)
def test_a_fault_is_named(api, text, complaint):
    template = Template(api, f"faulty-{len(text)}")
    assert complaint in template.attempt(dockerfile={"text": text})["error"]


def test_a_dockerfile_that_is_not_utf_8_is_refused_at_once(template_command, tmp_path):
    write_files(tmp_path, {"Dockerfile": b"FROM small\nRUN echo caf\xe9\n"})
    assert b"is not UTF-8" in template_command("build", "latin", tmp_path).stderr
