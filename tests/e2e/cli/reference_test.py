"""The reference pages are what the program generates."""

from pathlib import Path

import pytest

REFERENCE = Path(__file__).resolve().parents[3] / "docs" / "reference"
ANOTHER_USER = {"HOME": "/elsewhere", "XDG_DATA_HOME": "/elsewhere", "AIRLOCK_WARM": "77"}


@pytest.mark.parametrize("env", [{}, ANOTHER_USER], ids=["here", "elsewhere"])
@pytest.mark.parametrize("page", ["command-line", "routes"])
def test_the_page_is_up_to_date(workspace, page, env):
    done = workspace.run(f"__{page}", env=env)
    assert done.returncode == 0, done.stderr
    stored = (REFERENCE / f"{page}.md").read_text()
    assert stored == done.stdout.decode(), "run scripts/write-reference"
