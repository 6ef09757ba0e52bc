"""Forks with settings of their own, lifetimes, and finding sandboxes by what they have."""

import json

import pytest

from harness.api import unique
from harness.tenants import api_for
from harness.waiting import wait_until


@pytest.fixture
def airlock(session_workspace, server):
    def run(*words, status=0):
        done = session_workspace.run(*words, env=server.settings)
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).decode()

    return run


def found(api, query):
    return [each["id"] for each in api.get(f"/v1/sandboxes?{query}").expect(200)["data"]]


@pytest.mark.lab
def test_each_child_has_its_own_settings_over_those_for_all(server, new_sandbox):
    parent = new_sandbox(metadata={"team": "a", "run": 0}, env={"KEPT": "k", "SEED": "0"})
    children = [{"name": "first", "metadata": {"n": 1}, "env": {"SEED": "opensesame"}}, {}]
    first, second = parent.fork(children=children, metadata={"run": 7}, env={"SEED": "s", "A": "a"})
    assert [(each.read()["name"], each.read()["metadata"]) for each in (first, second)] == [
        ("first", {"team": "a", "run": 7, "n": 1}),
        (None, {"team": "a", "run": 7}),
    ]
    printed = [each.output_of("echo $KEPT $SEED $A") for each in (parent, first, second)]
    assert printed == ["k 0", "k opensesame a", "k s a"]
    for each in (parent, first):
        assert b"opensesame" not in each.api.get(f"{each.path}/audit").body
    secrets = server.data_dir / "secrets" / parent.id
    wait_until(lambda: len(list(secrets.iterdir())) == 1, "the parent keeps only its own")


def test_a_fork_that_a_crash_cuts_short_still_gives_each_its_variables(workspace):
    server = workspace.serve()
    parent = server.api.create()
    operation = parent.begin("fork", children=[{"env": {"SEED": seed}} for seed in "12"])
    server.crash_and_restart()
    results = server.api.await_operation(operation)["result"]["results"]
    words = [("exec", each["sandbox_id"], "printenv", "SEED") for each in results]
    assert [workspace.run(*each, env=server.settings).stdout for each in words] == [b"1\n", b"2\n"]
    secrets = server.data_dir / "secrets" / parent.id
    wait_until(lambda: not any(secrets.iterdir()), "the parent keeps none")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"children": []}, "children"),
        ({"children": [{}] * 101}, "children"),
        ({"children": [{}], "count": 2}, "count"),
        ({"lifetime": "soon"}, "lifetime"),
        (
            {"metadata": {f"a{n}": n for n in range(64)}, "children": [{"metadata": {"b": 1}}]},
            "metadata",
        ),
    ],
)
def test_a_faulty_fork_is_refused(sandbox, body, field):
    answer = sandbox.post_action("fork", body)
    assert (answer.status, answer.details["field"]) == (400, field)


@pytest.mark.parametrize(("field", "count", "size"), [("env", 5, 8000), ("metadata", 10, 1000)])
def test_a_line_of_forks_gathers_no_more_than_a_request_may_give(new_sandbox, field, count, size):
    def entries(letter):
        return {field: {f"{letter}{n}": "x" * size for n in range(count)}}

    parent = new_sandbox(**entries("A"))
    assert parent.post_action("fork", entries("B")).details["field"] == field
    parent.fork(**entries("A"))


def test_a_key_stands_for_the_settings_too(new_sandbox):
    parent, key = new_sandbox(), unique()
    parent.fork(key=key, env={"A": "1"})
    assert parent.post_action("fork", {"env": {"A": "1"}}, key=key).status == 202
    assert parent.post_action("fork", {"env": {"A": "2"}}, key=key).status == 409


def test_a_lifetime_ends_a_sandbox_in_any_state_and_across_a_restart(workspace):
    server = workspace.serve()
    api = server.api
    parent = api.create(lifetime="1d")
    (heir,) = parent.fork()
    assert heir.read()["lifetime_ends_at"] > parent.read()["lifetime_ends_at"]
    busy, asleep = parent.fork(count=2, lifetime="15s")
    assert busy.read()["expires_at"] == busy.read()["lifetime_ends_at"]
    busy.command("sleep 999").attach().read_until("process_started")
    asleep.do("suspend")
    server.crash_and_restart()
    wait_until(lambda: set(api.sandbox_ids()) == {parent.id, heir.id}, "both are deleted")
    ended = api.get("/v1/sandboxes?state=deleted").expect(200)["data"]
    assert [each["state_reason"]["code"] for each in ended] == ["timeout"] * 2


def test_filters_go_together_and_follow_changes(api, new_sandbox):
    run = unique()
    parent = new_sandbox(metadata={"run": run})
    one, two = parent.fork(children=[{"metadata": {"n": 1}}, {"metadata": {"n": "a,b=\\"}}])
    two.do("suspend")
    assert set(found(api, f"label=run={run}")) == {parent.id, one.id, two.id}
    assert found(api, f"label=run={run},n=1&template=seed") == [one.id]
    assert found(api, f"label=n=a%5C,b=%5C%5C,run={run}") == [two.id]
    assert found(api, f"parent={parent.id}&state=suspended,stopped") == [two.id]
    assert found(api, f"label=run={run}&template=base") == []
    parent.update(metadata={})
    two.delete()
    assert found(api, f"label=run={run}") == [one.id]
    assert found(api, f"label=run={run}&state=deleted") == [two.id]


@pytest.mark.parametrize(
    "query", ["label=", "label=run", "label=a=1,a=2", "template=", "template=seed:1", "parent="]
)
def test_a_filter_that_names_nothing_is_refused(api, query):
    assert api.get(f"/v1/sandboxes?{query}").status == 400


def test_a_sandbox_keeps_what_its_snapshot_had_if_it_asks(new_sandbox):
    def policy_of(sandbox):
        return sandbox.api.get(f"{sandbox.path}/network-policy").expect(200)

    policy = {"egress": {"default_action": "deny", "allow": [{"domain": "mirror.test"}]}}
    source = new_sandbox(metadata={"run": 7, "n": 0}, network_policy=policy)
    snapshot, earlier = source.checkpoint(), policy_of(source)
    source.update(metadata={}, network_policy={"mode": "inherit_template_default"})
    kept = new_sandbox(snapshot=snapshot, keep=["metadata", "network_policy"], metadata={"n": 1})
    plain = new_sandbox(snapshot=snapshot)
    assert (kept.read()["metadata"], plain.read()["metadata"]) == ({"run": 7, "n": 1}, {})
    assert policy_of(kept) == earlier != policy_of(plain)


def test_the_command_line_forks_a_run_and_removes_it(airlock, new_sandbox):
    parent, run = new_sandbox(), unique()
    label = f"run={run},1"
    flags = ["-n2", f"--name={run}-{{n}}", "-l", label, "-e", "SEED={n}", "--lifetime=1h"]
    children = airlock("fork", parent.id, *flags).split()
    assert airlock("exec", f"{run}-2", "printenv", "SEED") == "2\n"
    assert "two sandboxes would have the name" in airlock("fork", parent.id, *flags, status=1)
    airlock("stop", f"{run}-1")
    assert airlock("ls", "-q", "--parent", parent.id, "--state=stopped").split() == children[:1]
    assert "must be KEY=VALUE" in airlock("rm", "-l", "", status=1)
    assert "not both" in airlock("rm", "-l", label, parent.id, status=2)
    assert sorted(airlock("rm", "-l", label).split()) == sorted(children)
    assert airlock("rm", "-l", label) == ""
    assert parent.state == "running"


def test_a_detached_command_is_listed_and_killed(airlock, new_sandbox):
    sandbox = new_sandbox()
    first, second = (airlock("exec", "-d", sandbox.id, "sleep", n).strip() for n in ("998", "999"))
    assert "sleep 998" in airlock("job", "ls", sandbox.id)
    airlock("job", "kill", sandbox.id, first)
    airlock("job", "kill", "-s", "15", sandbox.id, second)
    ends = [sandbox.existing_command(each).attach().finish().ending for each in (first, second)]
    assert ends == [("signaled", 137), ("signaled", 143)]
    assert json.loads(airlock("job", "ls", "--json", sandbox.id)) == []


def test_run_takes_a_size(airlock):
    total = airlock("run", "-m", "128m", "--", "grep", "MemTotal", "/proc/meminfo").split()[1]
    assert 64 << 10 < int(total) < 128 << 10


def test_an_operator_acts_for_a_tenant(airlock, server, tmp_path):
    tenant = unique()
    own = api_for(server, tenant)
    flag = f"--tenant={tenant.upper()}"
    sandbox = airlock("create", flag, "--name=theirs").strip()
    assert own.sandbox_ids() == airlock("ls", "-q", flag).split() == [sandbox]
    (tmp_path / "file").write_text("text")
    airlock("cp", flag, tmp_path / "file", "theirs:/tmp/")
    assert airlock("exec", flag, "theirs", "cat", "/tmp/file") == "text"
    assert airlock("logs", flag, "theirs") == "text"
    assert "there is no sandbox" in airlock("rm", sandbox, status=1)
    airlock("rm", flag, "theirs")
