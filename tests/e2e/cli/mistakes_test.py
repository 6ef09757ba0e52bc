"""What the command line says about a mistyped command or template, and a refused token."""

import pytest

from harness.api import unique
from harness.images import Template
from harness.tenants import TOKENS, api_for


def complaint(workspace, status, *arguments, **options):
    done = workspace.run(*arguments, **options)
    assert (done.returncode, done.stdout) == (status, b""), done.stderr
    return done.stderr.decode()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("crate --name web", "'crate'; did you mean `airlock create`?"),
        ("rnu -- true", "'rnu'; did you mean `airlock run`?"),
        ("unpuase web", "'unpuase'; did you mean `airlock unpause`?"),
        ("tempalte ls", "'tempalte'; did you mean `airlock template`?"),
        ("template biuld app .", "'biuld'; did you mean `airlock template build`?"),
        ("log verfy", "'verfy'; did you mean `airlock log verify`?"),
        ("frobnicate", "'frobnicate'; see `airlock --help`"),
        ("token frobnicate", "'frobnicate'; see `airlock token --help`"),
    ],
)
def test_a_mistyped_command_suggests_the_right_one(workspace, line, advice):
    assert complaint(workspace, 2, *line.split()) == f"airlock: there is no command {advice}\n"


@pytest.mark.parametrize("line", ["ls extra", "--nope", "template", "snapshot web label extra"])
def test_other_mistakes_are_not_taken_for_commands(workspace, line):
    assert "no command" not in complaint(workspace, 2, *line.split())


def test_a_mistyped_stock_template_suggests_the_right_one(workspace, api):
    said = complaint(workspace, 1, "create", "sede", env=api.settings)
    assert "there is no template 'sede'; did you mean 'seed'?" in said
    assert "did you mean 'seed'?" in api.get("/v1/templates/sede").error["message"]
    assert "did you mean" not in complaint(workspace, 1, "create", "absent", env=api.settings)


def test_only_the_tenant_s_own_templates_are_suggested(workspace):
    server = workspace.serve()
    owner, stranger = api_for(server, "owner"), api_for(server, "stranger")
    Template(owner, "payroll")
    for command in (("create", "payrol"), ("template", "rm", "payrol")):
        assert "did you mean 'payroll'?" in complaint(workspace, 1, *command, env=owner.settings)
        assert "payroll" not in complaint(workspace, 1, *command, env=stranger.settings)


@pytest.mark.parametrize(
    ("line", "status"),
    [("ls", 1), ("create", 1), ("template ls", 1), ("exec web true", 125), ("run true", 125)],
)
def test_a_refused_token_says_so(workspace, api, line, status):
    revoked = api.post(TOKENS, {"name": unique(), "role": "member"}).expect(201)["token"]
    assert workspace.run("token", "revoke", revoked, env=api.settings).returncode == 0
    for token, why in {"wrong": "has not issued it", revoked: "has been revoked"}.items():
        env = {**api.settings, "SPACE_API_TOKEN": token}
        said = complaint(workspace, status, *line.split(), env=env)
        assert said.startswith("airlock: the token was refused: ")
        assert (why in said, token in said, said.count("\n")) == (True, False, 1)
