"""Reading templates, and naming one in a create."""

import pytest


def test_the_default_template_is_listed(api, sandbox):
    seed = api.get("/v1/templates/seed").expect(200)
    assert seed in api.list("/v1/templates")
    digests = {variant["reference"]: variant["content_hash"] for variant in seed["variants"]}
    assert digests["seed:latest"] == sandbox.read()["template_digest"]
    assert api.get("/v1/templates/absent").refusal == (404, "not_found")


def test_the_initramfs_stays_clear_of_the_acpi_tables(server, sandbox):
    (initramfs,) = server.data_dir.glob(f"sandboxes/{sandbox.id}/initramfs")
    assert initramfs.stat().st_size % 4096 == 0


def test_a_bare_name_and_a_digest_prefix_name_the_same_release(sandbox, new_sandbox):
    digest = sandbox.read()["template_digest"]
    for reference in ("seed", f"seed@{digest[: len('sha256:') + 12]}"):
        assert new_sandbox(template=reference).read()["template_digest"] == digest


@pytest.mark.parametrize(
    ("reference", "code"),
    [
        ("absent", "not_found"),
        ("seed:absent", "failed_precondition"),
        ("seed@sha256:000000000000", "failed_precondition"),
    ],
)
def test_an_unknown_template_fails_the_operation(api, reference, code):
    sandbox = api.begin_create(template=reference)
    operation = sandbox.await_create()
    assert (operation["state"], operation["terminal_error_code"]) == ("failed", code)
    assert reference in operation["terminal_error"]["message"]
    assert sandbox.read()["state"] == "failed"
    sandbox.delete()
    assert api.get(sandbox.path).status == 404
