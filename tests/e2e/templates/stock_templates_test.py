"""What the templates that ship with Airlock hold."""

TOOLS = """
set -e
python -c 'import importlib.util as u; print(all(map(u.find_spec, ["matplotlib", "pandas"])))'
echo 'int main(void) { return 0; }' | cc -x c - && ./a.out && echo compiled
TERM=xterm-256color tput colors
node -p '6 * 7'
"""


def test_base_has_python_node_and_a_compiler(new_sandbox):
    assert new_sandbox(template="base").output_of(TOOLS).split() == [
        "True",
        "compiled",
        "256",
        "42",
    ]


def test_code_runtime_is_base_under_another_name(new_sandbox):
    one, other = (new_sandbox(template=name).read() for name in ("base", "code-runtime"))
    assert one["template_digest"] == other["template_digest"]


def test_a_login_shell_starts_nothing_and_keeps_its_path(new_sandbox):
    sandbox = new_sandbox()
    sandbox.output_of("echo ADDED=yes >/etc/profile.d/added.sh", user="root")
    # The fields are the page faults of the shell's children, of which any child has some.
    script = "read -a stat </proc/$$/stat; echo ${stat[10]} ${stat[12]} $PATH $ADDED"
    for user in ("user", "root"):
        argv = ["env", "PATH=/given", "/bin/bash", "-l", "-c", script]
        assert sandbox.output_of(argv, user=user) == "0 0 /given yes"
    assert "user@sbx-" in sandbox.output_of("bash -l -i -c 'echo \"${PS1@P}\"'")
