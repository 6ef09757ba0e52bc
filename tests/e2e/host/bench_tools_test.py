"""The benchmarks' fake server and load client, which no other test would keep working."""

import json

from harness.api import Api
from harness.waiting import wait_until
from harness.workspace import BINARY, serve_arguments

LIVES = 20


def test_the_load_client_counts_whole_lives_on_the_fake_server(workspace):
    flags = serve_arguments(log_requests="none")
    server = workspace.spawn(*flags, program=BINARY.with_name("airlock-fake-server"))

    def printed_settings():
        assert server.poll() is None, server.stderr.read()
        return workspace.run("env", "--data-dir=data").stdout.decode()

    lines = wait_until(printed_settings, "the fake server listens").splitlines()
    settings = dict(line.removeprefix("export ").split("=", 1) for line in lines)

    def run_load(count, **overrides):
        flags = ("--clients=4", f"--count={count}", "--seconds=60", "--accepted=accepted")
        program = BINARY.with_name("airlock-load")
        ended = workspace.run(*flags, program=program, env=settings | overrides)
        assert ended.returncode == 0, ended.stderr
        return json.loads(ended.stdout)

    figures = run_load(LIVES)
    assert (figures["whole"], figures["failed"]) == (LIVES, 0), figures
    assert figures["statuses"]["command"] == {"201": LIVES}
    stored = Api(settings).get("/v1/sandboxes?include_deleted=true").expect(200)["data"]
    accepted = (workspace.root / "accepted").read_text().split()
    assert {each["id"]: each["state"] for each in stored} == dict.fromkeys(accepted, "deleted")
    assert len(accepted) == LIVES

    figures = run_load(1, SPACE_API_TOKEN="wrong")
    assert (figures["whole"], figures["failed"]) == (0, 1)
    assert figures["statuses"] == {"create": {"401": 1}}
