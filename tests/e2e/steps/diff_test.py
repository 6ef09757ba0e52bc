"""Reading the files of steps and of sandboxes that do not run, and comparing them."""

import subprocess

import pytest

from harness.api import unique
from harness.files import Files, open_tar
from harness.tenants import api_for, set_limits
from harness.vms import kill_each, processes_in
from harness.waiting import wait_until

BEFORE = r"""
mkdir work; cd work; mkdir moved emptied linked
seq 20 > edited; echo same > touched; echo one > swapped; echo run > script; echo bye > removed
echo a > moved/a; echo b > emptied/b; echo c > linked/c; printf 'a\0' > binary; ln -s edited link
head -c 2M /dev/zero > large; cp large large-touched
"""
CHANGES = r"""
cd work; sed -i s/^10$/ten/ edited; echo same > touched; echo two > swapped; chmod +x script
rm -r removed emptied; mkdir emptied; mv moved new; printf 'b\0' > binary; ln -sf script link
mv linked ../away; ln -s ../away linked; printf 'no end' > "$(printf 'odd \377\n"name')"
echo >> large; touch large-touched
sudo sh -c 'rm -r /usr/share/doc/bash; mv /etc/skel /etc/bones; echo more >> /etc/issue'
"""


@pytest.fixture(scope="module")
def changed(api):
    sandbox = api.create(steps=True)
    sandbox.output_of(BEFORE)
    sandbox.output_of(["sh", "-ec", CHANGES])
    yield sandbox
    sandbox.delete()


def diff_of(sandbox, query):
    files = sandbox.api.get(f"{sandbox.path}/diff?{query}").expect(200)["files"]
    return {file["path"].removeprefix("/home/user/work/"): file for file in files}


def statuses_of(files):
    return {path: file["status"] for path, file in files.items()}


@pytest.mark.lab
def test_a_diff_has_exactly_the_files_that_differ(changed):
    files = diff_of(changed, "from=1&path=/home/user/work/")
    assert statuses_of(files) == {
        **dict.fromkeys(["edited", "swapped", "script", "binary", "link", "large"], "modified"),
        **dict.fromkeys(["removed", "emptied/b", "moved/a", "linked/c"], "removed"),
        **dict.fromkeys(["new/a", "linked", 'odd \0ff\n"name'], "added"),
    }
    assert files["edited"]["hunks"] == "@@ -7,7 +7,7 @@\n 7\n 8\n 9\n-10\n+ten\n 11\n 12\n 13\n"
    assert (files["script"]["hunks"], files["script"]["after"]["mode"]) == ("", 0o100755)
    assert (files["binary"]["omitted"], files["large"]["omitted"]) == ("binary", "too_large")
    assert diff_of(changed, "from=2&to=2") == {}


def test_changes_to_the_templates_own_files_show(changed):
    statuses = statuses_of(diff_of(changed, "from=1&to=2&names_only=true"))
    assert {path: status for path, status in statuses.items() if path.startswith("/etc")} == {
        "/etc/issue": "modified",
        **{f"/etc/skel/{name}": "removed" for name in (".bashrc", ".profile")},
        **{f"/etc/bones/{name}": "added" for name in (".bashrc", ".profile")},
    }
    narrow = diff_of(changed, "from=2&to=1&path=/etc/skel/.profile")
    assert statuses_of(narrow) == {"/etc/skel/.profile": "added"}


def test_git_applies_what_the_command_prints(workspace, api, changed):
    def run(*arguments):
        done = workspace.run(*arguments, env=api.settings)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for step in ("1", "2"):
        run("cp", "--at", step, f"{changed.id}:work", step)
    patch = run("diff", changed.id, "1", "--path", "/home/user/work")
    apply = ["git", "apply", "-p4", "--exclude=binary", "--exclude=large"]
    for partial in (apply[:-1], apply[:-2] + apply[-1:]):
        refused = subprocess.run(partial, input=patch, cwd=workspace.root / "1", check=False)
        assert refused.returncode == 1
    subprocess.run(apply, input=patch, cwd=workspace.root / "1", check=True)
    compare = ["diff", "-rq", "--no-dereference", "-x", "emptied", "1", "2"]
    differing = subprocess.run(compare, cwd=workspace.root, capture_output=True, check=False).stdout
    assert [line.split()[1] for line in differing.splitlines()] == [b"1/binary", b"1/large"]
    assert run("diff", changed.id, "1", "--name-only", "--path", "/etc/issue") == b"M /etc/issue\n"


def test_a_diff_with_the_present_is_up_to_date_and_takes_none_of_the_tenants_memory(server):
    tenant = f"t{unique()}"
    api = api_for(server, tenant)
    set_limits(server, tenant, memory_mib=1024)
    sandbox = api.create(steps=True)
    sandbox.update(steps=False)
    sandbox.output_of("mkdir work; touch work/late")
    for _ in range(2):
        assert statuses_of(diff_of(sandbox, "from=0")) == {"late": "added"}
    assert [step["causes"][0]["type"] for step in sandbox.steps()] == ["start", "diff"]
    (copy,) = sandbox.fork(at=1)
    assert copy.state == "running"
    for each in (sandbox, copy):
        each.delete()


def test_a_steps_files_are_read_and_an_auditor_reads_none(server, changed):
    files = Files(changed)
    assert files.content("work/removed", step=1) == b"bye\n"
    assert files.get("work/removed", step=2).status == 404
    assert files.names("work/moved", step=1) == ["a"]
    assert "moved/a" in open_tar(files.content("work/moved", step=1, format="tar")).getnames()
    assert files.get("/root/.profile", step=1).status == 403
    assert files.get("work", step=99).status == 404
    assert files.put("work/new", b"", step=1).status == 400
    history = changed.api.list(f"{changed.path}/history")
    assert any(event["summary"].startswith("file call read of step 1") for event in history)
    assert changed.current_step() == 2

    auditor = api_for(server, "default", "auditor")
    assert len(auditor.list(f"{changed.path}/steps")) == 3
    for target in (files.target("work/edited", step=1), f"{changed.path}/diff?from=0"):
        assert auditor.get(target).status == 403


@pytest.mark.lab
@pytest.mark.slow
def test_the_disk_of_a_sandbox_that_does_not_run_is_read_without_a_wake(workspace):
    server = workspace.serve()
    sandbox = server.api.create(steps=True)
    files = Files(sandbox)
    sandbox.output_of("echo asleep > file")
    sandbox.do("suspend")
    assert (files.content("file", step="now"), sandbox.state) == (b"asleep\n", "suspended")
    sandbox.do("wake")
    stream = sandbox.command("echo dead > file; sync; echo synced; sleep 999").attach()
    stream.read_until_stdout(b"synced")
    kill_each(server.vm_pids(sandbox))
    sandbox.await_state("failed")
    (file,) = diff_of(sandbox, "from=1").values()
    assert file["hunks"] == "@@ -1 +1 @@\n-asleep\n+dead\n"
    assert (files.content("file", step="now"), sandbox.state) == (b"dead\n", "failed")

    scratch = server.data_dir / "scratch"
    assert list(scratch.glob("*.view"))
    wait_until(lambda: not any(scratch.iterdir()), "the viewers have gone")
    assert not processes_in(scratch)
