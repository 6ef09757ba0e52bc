"""Runs each file of js/ with the JavaScript SDK that is as old as the Python one."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.contract import ROOT
from sdk import AGE

SDK = ROOT / "build/sdk" / f"js-{AGE}"
TESTS = Path(__file__).parent / "js"


def numbers(version):
    return [int(part) for part in version.strip().lstrip("v>=").split(".")]


@pytest.fixture(scope="module")
def node():
    program = shutil.which("node", path=f"{SDK.parent}/node/bin:{os.environ['PATH']}")
    if not program or not SDK.exists():
        pytest.skip("there is no Node.js; with micromamba on PATH, scripts/test installs one")
    needed = json.loads((SDK / "node_modules/e2b/package.json").read_text())["engines"]["node"]
    present = subprocess.check_output([program, "--version"], text=True)
    if numbers(present) < numbers(needed.split()[0]):
        pytest.skip(f"this SDK needs Node.js {needed}; with micromamba, scripts/test installs it")
    return program


@pytest.fixture
def project(tmp_path):
    shutil.copytree(TESTS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "node_modules").symlink_to(SDK / "node_modules")
    return tmp_path


@pytest.mark.parametrize("name", sorted(file.name for file in TESTS.glob("*.test.mjs")))
def test_file(node, project, name):
    command = [node, "--test-reporter=tap", name]
    run = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "# pass 0\n" not in run.stdout


def test_the_example(node, project):
    shutil.copy(ROOT / "examples/e2b-sdk/hello.mjs", project)
    assert subprocess.check_output([node, "hello.mjs"], cwd=project) == b"Hello from linux\n"
