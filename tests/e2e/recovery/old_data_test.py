"""Data directories that earlier versions wrote with scripts/write-fixture."""

import pytest

from harness.old_data import FIXTURES, OldData, unpack
from harness.workspace import Workspace

ARCHIVES = sorted(FIXTURES.glob("data-*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.name)
def old(request):
    with Workspace() as workspace:
        notes = unpack(request.param, workspace.root)
        verified = workspace.run("log", "verify", "--data-dir", "data")
        assert verified.returncode == 0, verified.stderr
        yield OldData(workspace, workspace.serve(), notes)


def test_there_is_one():
    assert ARCHIVES


def test_the_server_answers_as_it_did_also_from_the_events_alone(old):
    old.require_answers_as_then()
    old.tool("log", "rebuild")
    old.require_answers_as_then()


def test_an_old_snapshot_has_a_size(old):
    sizes = [snapshot["size_bytes"] for snapshot in old.api().list("/v1/snapshots")]
    assert sizes
    assert min(sizes) > 0


def test_history_and_output_are_whole(old):
    old.require_whole_history_and_output()


def test_an_old_disk_boots_with_its_files_and_variables(old):
    old.require_disk_to_boot()
