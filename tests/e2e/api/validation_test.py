"""The limits on request fields, from both sides."""

import pytest

from harness.api import ABSENT_TEMPLATE, unique


def entries(count, size=1):
    return {f"K{number}": "v" * size for number in range(count)}


def brief(value):
    return f"{value!a:.48}"


@pytest.fixture
def create(api):
    def post(fields):
        return api.post("/v1/sandboxes", {"template": ABSENT_TEMPLATE, **fields}, key=unique())

    return post


@pytest.fixture
def command(api, sandbox):
    def post(fields):
        return api.post(f"{sandbox.path}/commands", {"command": ["true"], **fields}, key=unique())

    return post


ENV_AT_LIMIT = [entries(256), {"K" * 128: "v" * 8192}, entries(8, 8190)]


@pytest.mark.parametrize(
    "fields",
    [
        {"template": "n" * 255 + ":" + "t" * 128},
        {"name": "é" * 128},
        {"name": None, "runtime": None, "resources": None},
        *({"runtime": name} for name in ["firecracker", "cloud-hypervisor", "ch", "gvisor", "gv"]),
        *({"env": env} for env in ENV_AT_LIMIT),
        {"metadata": entries(64)},
        {"metadata": {"k" * 128: "v" * 1024, "largest": 2**63 - 1}},
        {"resources": {"vcpu": 1, "memory_mib": 128, "disk_mib": 1}},
        {"resources": {"vcpu": 32, "memory_mib": 8192, "disk_mib": 131072}},
    ],
    ids=brief,
)
def test_a_create_within_the_limits_is_accepted(create, fields):
    assert create(fields).status == 202


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("name", "é" * 128 + "x"),
        ("name", "a\0b"),
        ("env", entries(257)),
        ("metadata", entries(65)),
        ("resources.vcpu", 0),
        ("resources.vcpu", 33),
        ("resources.memory_mib", 127),
        ("resources.memory_mib", 8193),
        ("resources.disk_mib", 0),
        ("resources.disk_mib", 131073),
    ],
    ids=brief,
)
def test_a_create_past_a_limit_names_the_field(api, create, field, value):
    before = api.sandbox_ids()
    outer, _, inner = field.partition(".")
    answer = create({outer: {inner: value} if inner else value})
    assert answer.refusal == (400, "invalid_request")
    assert answer.details["field"] == field
    assert api.sandbox_ids() == before


def test_a_malformed_template_is_refused(create):
    assert create({"template": "../seed"}).refusal == (400, "invalid_request")


def test_an_unknown_runtime_is_refused(create):
    assert create({"runtime": "docker"}).status in (400, 422)


@pytest.mark.parametrize(
    "fields",
    [
        {"template": None},
        {"template": 7},
        {"name": ["list"]},
        {"env": {"A": 1}},
        {"metadata": {"k": 1.5}},
        {"resources": "large"},
        {"resources": {"vcpu": "2"}},
        {"resources": {"vcpu": 1.5}},
    ],
    ids=brief,
)
def test_a_create_of_the_wrong_shape_is_refused(create, fields):
    assert create(fields).refusal == (422, "invalid_request")


def test_the_operator_sets_the_largest_memory(workspace):
    api = workspace.serve(max_memory_mib=1024).api
    for memory_mib, status in [(1024, 202), (1025, 400)]:
        body = {"template": ABSENT_TEMPLATE, "resources": {"memory_mib": memory_mib}}
        assert api.post("/v1/sandboxes", body, key=unique()).status == status


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["x"] * 4096},
        {"command": ["x" * 262143]},
        {"cwd": "/" + "d" * 4095},
        *({"env": env} for env in ENV_AT_LIMIT),
        *({"timeout": timeout} for timeout in ["0.5s", "1.5m", "2h", "1d", "999999999s"]),
    ],
    ids=brief,
)
def test_a_command_within_the_limits_is_accepted(command, fields):
    assert command(fields).status == 201


@pytest.mark.parametrize(
    "fields",
    [
        *({"command": argv} for argv in [[], ["x"] * 4097, ["x" * 131072] * 2, ["a\0b"]]),
        *({"cwd": cwd} for cwd in ["", "/" + "d" * 4096, "/a\nb", "C:/x", "//host", "\\\\host"]),
        {"timeout": "5"},
    ],
    ids=brief,
)
def test_a_command_past_a_limit_is_refused(command, fields):
    assert command(fields).refusal == (400, "invalid_request")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("env", env) for env in [entries(257), {"1ST": ""}]),
        ("pty", {"cols": 0, "rows": 24}),
    ],
    ids=brief,
)
def test_a_refused_command_names_the_field(command, field, value):
    answer = command({field: value})
    assert answer.refusal == (400, "invalid_request")
    assert answer.details["field"] == field


@pytest.mark.parametrize(
    "fields",
    [{"command": None}, {"command": "ls -l"}, {"command": [1]}, {"timeout": 5}, {"stdin": "yes"}],
    ids=brief,
)
def test_a_command_of_the_wrong_shape_is_refused(command, fields):
    assert command(fields).refusal == (422, "invalid_request")


def test_the_largest_command_reaches_the_guest_whole(sandbox):
    # Control characters grow sixfold as JSON, on the guest link as well.
    argv = ["sh", "-c", 'printf %s "$@" "$K7" | wc -c', "sh", *["\x01" * 65000] * 4]
    assert sandbox.output_of(argv, env=entries(8, 8190)) == str(4 * 65000 + 8190)


@pytest.mark.parametrize(
    "body", [b"", {}, {"signal": 0}, {"signal": 65}, {"signal": "TERM"}], ids=brief
)
def test_a_bad_signal_is_refused(api, sandbox, body):
    process = sandbox.command(["true"])
    process.attach().finish()
    assert api.post(f"{process.process_path}:signal", body).refusal == (400, "invalid_request")
