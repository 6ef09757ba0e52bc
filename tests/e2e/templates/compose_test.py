"""A Compose file as one sandbox."""

import pytest

from harness import images
from harness.images import serve_with_small, write_files

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

COMPOSE = """
services:
  store:
    image: REGISTRY/store:1
    command: sh -c 'sleep 3; echo $$GREETING >/data/note; exec httpd -f -h /data'
    environment: {GREETING: "${WORD:-unset}"}
    volumes: ["data:/data"]
    healthcheck: {test: "wget -qO- 127.0.0.1/note", interval: 2s, retries: 100}
  once:
    image: REGISTRY/store:1
    command: "true"
  web:
    build: {context: ../web, args: {PAGE: "bu$$ilt", EMPTY: ""}}
    depends_on: {store: {condition: service_healthy}}
    ports: ["8080:80"]
    volumes: ["../shared:/www/shared"]
    healthcheck: {test: "wget -qO- 127.0.0.1/copy", interval: 2s, retries: 100}
  work:
    image: company/tools
    command: "true"
    build:
      dockerfile_inline: |
        FROM small
        RUN mkdir /www
volumes: {data: {}}
"""
WEB = """FROM company/tools
ARG PAGE EMPTY=default
RUN echo $PAGE$EMPTY >/www/page
CMD wget -O /www/copy store/note && exec httpd -f -h /www
"""
FETCH = "curl -sf localhost:8080/page localhost:8080/copy localhost:8080/shared/file"


@pytest.mark.lab
def test_its_services_are_up_and_go_where_the_sandbox_goes(workspace):
    server = serve_with_small(workspace)
    registry = images.Registry(workspace, "registry")
    registry.push(workspace.root / "small", "store:1")
    files = {
        "dev/stack.yml": COMPOSE.replace("REGISTRY", registry.address),
        "dev/.env": "WORD=hello",
        "web/Dockerfile": WEB,
        "shared/file": "mounted",
    }
    project = write_files(workspace.root / "project", files)
    words = ["template", "build", "stack", "--compose", project / "dev/stack.yml"]
    assert b"above the project's" in workspace.run(*words, env=server.settings).stderr
    built = workspace.run(*words, project, "--memory-mib=1024", env=server.settings)
    assert built.returncode == 0, built.stderr.decode()

    sandbox = server.api.create(template="stack")
    assert sandbox.output_of(FETCH).split() == ["bu$ilt", "hello", "mounted"]
    before = sandbox.checkpoint()
    sandbox.output_of("docker compose exec -T web sh -c 'echo changed >/www/page'")
    sandbox.do("suspend")
    (fork,) = sandbox.fork()
    assert fork.output_of(FETCH).split()[0] == "changed"
    sandbox.do("rollback", snapshot_name=before, auto_restart=True)
    assert sandbox.output_of(FETCH).split()[0] == "bu$ilt"
