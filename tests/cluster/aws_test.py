"""How a node gets its key for S3, and deals with S3's refusals. All of AWS is a mock."""

import signal
from datetime import timedelta

import pytest

from harness.aws_mock import ROLE_ARN, AwsMock, error
from harness.cluster_site import Etcd
from harness.waiting import wait_until
from harness.workspace import serve_arguments


@pytest.fixture
def aws(site):
    with AwsMock() as mock:
        yield mock


@pytest.fixture
def flags(site, workspace, aws):
    etcd = Etcd(site, workspace)
    etcd.launch()
    etcd.await_ready()
    return {
        "etcd": etcd.url,
        "object_store": "s3://bucket/x",
        "object_store_url": aws.url,
        **site.loopback_flags(),
    }


def written(workspace, text):
    (path := workspace.root / "given").write_bytes(text.encode())
    return str(path)


def profile_with(key):
    lines = [
        "\ufeff# A comment",
        "[default]",
        *["s3 =", "  max_concurrent_requests = 1"] * 2,
        "",
        " [work] ",
        f"AWS_Access_Key_ID={key.id} ",
    ]
    return "\r\n".join([*lines, "aws_secret_access_key: secret", f"aws_session_token={key.token}"])


def by_variables(workspace, aws):
    return {"AWS_ACCESS_KEY_ID": aws.issue(False).id, "AWS_SECRET_ACCESS_KEY": "secret"}


def by_profile(workspace, aws):
    file = written(workspace, profile_with(aws.issue()))
    return {"AWS_SHARED_CREDENTIALS_FILE": file, "AWS_PROFILE": "work"}


def by_web_identity(workspace, aws):
    file = written(workspace, f"{aws.proof}\n")
    return {
        "AWS_ROLE_ARN": ROLE_ARN,
        "AWS_WEB_IDENTITY_TOKEN_FILE": file,
        "AWS_ENDPOINT_URL_STS": aws.url,
    }


def by_agent(workspace, aws):
    return {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{aws.url}/agent",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": written(workspace, aws.proof),
    }


def by_instance(workspace, aws):
    return {
        "AWS_EC2_METADATA_DISABLED": "false",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"{aws.url}/",
    }


def spawn_with_log(workspace, flags, env):
    log = workspace.root / "server-waiting.log"
    with log.open("wb") as file:
        return workspace.spawn("serve", *serve_arguments(**flags), env=env, stderr=file), log


@pytest.mark.parametrize(
    "source", [by_variables, by_profile, by_web_identity, by_agent, by_instance]
)
def test_a_key_is_fetched_once_from_each_source(workspace, aws, flags, source):
    workspace.serve(env=source(workspace, aws), **flags)
    assert any(name.startswith("/bucket/x/clusters/") for name in aws.objects)
    assert len(aws.used_keys) > len(aws.keys) == 1


def test_a_key_is_renewed_in_time_and_outlasts_an_outage_of_its_source(workspace, aws, flags):
    aws.lifetime = timedelta(seconds=3)
    node = workspace.serve(env=by_web_identity(workspace, aws), **flags)
    sandbox = node.api.create()
    aws.lifetime = timedelta(hours=1)
    aws.proof = "a newer token"
    written(workspace, aws.proof)
    earlier = set(aws.keys)

    def uses_a_new_key():
        sandbox.output_of("true")
        return aws.used_keys[-1] not in earlier

    wait_until(uses_a_new_key, "an upload has a new key")
    aws.proof = "one that the node lacks"
    aws.upsets.append(error(400, "ExpiredToken"))
    uses = len(aws.used_keys)
    wait_until(lambda: uses_a_new_key() and len(aws.used_keys) > uses + 5, "uploads go on")
    assert "tried again" not in node.log.read_text()


def test_a_profile_is_read_again_when_its_key_is_refused(workspace, aws, flags):
    env = by_profile(workspace, aws)
    aws.keys.clear()
    _, log = spawn_with_log(workspace, flags, env)
    wait_until(lambda: "InvalidAccessKeyId" in log.read_text(), "it says why it waits")
    written(workspace, profile_with(aws.issue()))
    wait_until(lambda: aws.objects, "it uses the new key")


def test_a_revoked_key_is_replaced(workspace, aws, flags):
    aws.upsets = [error(403, "AccessDenied")]
    workspace.serve(env=by_agent(workspace, aws), **flags)
    assert aws.used_keys[-1] != next(iter(aws.keys))


def test_a_key_that_seems_to_have_expired_is_still_tried(workspace, aws, flags):
    aws.lifetime = timedelta(hours=-1)
    workspace.serve(env=by_instance(workspace, aws), **flags)
    assert aws.objects


def test_a_node_says_why_it_gets_no_key(workspace, aws, flags):
    env = by_web_identity(workspace, aws)
    proof, aws.proof = aws.proof, "another"
    server, log = spawn_with_log(workspace, flags, env)
    wait_until(lambda: f"{aws.url} answered 400: no" in log.read_text(), "it says why it waits")
    assert proof not in log.read_text()
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0


@pytest.mark.parametrize(
    "upset", [None, error(429, "SlowDown"), error(503, "SlowDown"), error(400, "RequestTimeout")]
)
def test_passing_trouble_is_tried_again_at_once(workspace, aws, flags, upset):
    aws.upsets = [upset] * 3
    node = workspace.serve(env=by_variables(workspace, aws), **flags)
    assert not aws.upsets
    assert "unavailable" not in node.log.read_text()


@pytest.mark.parametrize(
    ("status", "code"), [(301, "PermanentRedirect"), (400, "AuthorizationHeaderMalformed")]
)
def test_a_wrong_region_is_named(workspace, aws, flags, status, code):
    aws.upsets = [error(status, code, {"x-amz-bucket-region": "eu-west-1"})]
    refused = workspace.run("serve", *serve_arguments(**flags), env=by_variables(workspace, aws))
    assert refused.returncode == 78
    assert b"is in eu-west-1, and not in us-east-1; set AWS_REGION" in refused.stderr


def test_a_bucket_can_be_a_virtual_host(workspace, aws, flags):
    # libcurl takes every name below localhost to loopback, with no look-up.
    flags |= {"object_store_url": f"http://localhost:{aws.port}"}
    workspace.serve(env=by_variables(workspace, aws), object_store_addressing="Virtual", **flags)
    assert aws.hosts == {f"bucket.localhost:{aws.port}"}
    assert all(name.startswith("/x/") for name in aws.objects)
