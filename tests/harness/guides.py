"""Runs a page of the manual.

A page's `sh` and `python` blocks run in order, as one script. A `text` block is output that the
block before it must print, where `…` stands for anything. A comment that begins with
`<!-- Not run` exempts the next block.
"""

import re
import shlex
import sys

import pytest

from harness.contract import ROOT
from harness.settings import scaled
from harness.workspace import FREE_PORT

SDK = ROOT / "build/sdk/python-new"
BLOCK = re.compile(r"^(<!-- Not run.*?-->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
END_OF_STEP = "--- end of step ---"
SECONDS_FOR_A_PAGE = 200


def steps_of(page):
    """Each block's commands, with the output that the page shows for them."""
    steps = []
    for exemption, language, text in BLOCK.findall((ROOT / page).read_text()):
        if language == "text":
            steps[-1][1] = text
        elif language == "sh" and not exemption:
            steps.append([text, ""])
        elif language == "python" and not exemption:
            if not SDK.exists():
                pytest.skip(f"{SDK} is missing: run scripts/test")
            command = ["env", f"PYTHONPATH={SDK}", sys.executable, "-c", text]
            steps.append([shlex.join(command) + "\n", ""])
    return steps


def run_script(workspace, script, variables):
    programs = workspace.root / "bin"
    programs.mkdir()
    (programs / "airlock").symlink_to(workspace.binary.resolve())
    env = {
        "PATH": f"{programs}:{workspace.env['PATH']}",
        "AIRLOCK_LISTEN": FREE_PORT,
        "AIRLOCK_DATA_LISTEN": FREE_PORT,
        **variables,
    }
    # Into files, since a page leaves its server running, which would keep a pipe open.
    output, errors = workspace.root / "script.out", workspace.root / "server-script.log"
    with output.open("wb") as stdout, errors.open("wb") as stderr:
        kill_server = "trap 'kill -KILL $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
        arguments = ["-euxo", "pipefail", "-c", kill_server + script]
        shell = workspace.spawn(*arguments, program="bash", env=env, stdout=stdout, stderr=stderr)
    assert shell.wait(scaled(SECONDS_FOR_A_PAGE)) == 0, output.read_text()
    return output.read_text()


def run_page(workspace, page, variables=None):
    steps = steps_of(page)
    assert any(shown for _, shown in steps)
    script = "".join(f"{commands}echo '{END_OF_STEP}'\n" for commands, _ in steps)
    outputs = run_script(workspace, script, variables or {}).split(f"{END_OF_STEP}\n")[:-1]
    for (commands, shown), printed in zip(steps, outputs, strict=True):
        pattern = ".*".join(re.escape(part.strip("\n")) for part in shown.split("…"))
        assert re.search(pattern, printed, re.DOTALL), f"{commands}\nprinted:\n{printed}"
