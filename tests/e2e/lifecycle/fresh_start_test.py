"""What the agent keeps from one command for the next never shows."""

OWN_CGROUP = "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"
SHOW_CGROUP = ["cat", "/proc/self/cgroup"]


def test_a_cgroup_is_used_again_only_if_it_is_as_good_as_new(new_sandbox):
    sandbox = new_sandbox()
    # The first may fill the page cache.
    assert len({sandbox.output_of(SHOW_CGROUP) for _ in range(4)}) <= 2
    for deed in (
        f"echo 50 > {OWN_CGROUP}/pids.max",
        f"mkdir {OWN_CGROUP}/inner",
        "head -c 4M /dev/zero > /dev/shm/file",
        "sleep 1000 &",
    ):
        used = sandbox.output_of(f"cat /proc/self/cgroup; {deed}", user="root")
        assert sandbox.output_of(SHOW_CGROUP) != used, deed


def test_a_changed_account_counts_at_once(new_sandbox):
    sandbox = new_sandbox()
    assert "4242" not in sandbox.output_of(["id", "-G"]).split()
    sandbox.output_of("echo late:x:4242:user | sudo tee -a /etc/group")
    assert "4242" in sandbox.output_of(["id", "-G"]).split()
