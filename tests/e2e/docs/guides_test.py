"""The README and the guides work as written. harness/guides.py says how a page is run."""

import pytest

from harness.contract import ROOT
from harness.guides import run_page

RUN = [
    "README.md",
    "docs/guides/first-sandbox.md",
    "docs/guides/rewind.md",
    "docs/guides/rollouts.md",
    "docs/guides/python-sdk.md",
    "docs/guides/http-api.md",
    "docs/guides/team.md",
    "docs/guides/after-a-leak.md",
]
RUN_SLOWLY = ["docs/guides/after-damage.md"]
# These need more than one plain host, or an assistant. Other tests take their steps.
TESTED_ELSEWHERE = {
    "docs/guides/install.md": "tests/packages",
    "docs/guides/cluster.md": "tests/cluster",
    "docs/guides/kubernetes.md": "tests/kubernetes",
    "docs/guides/coding-agent.md": "tests/e2e/network",
    "docs/guides/mcp.md": "tests/e2e/cli",
}


@pytest.mark.parametrize(
    "page", [*RUN, *(pytest.param(page, marks=pytest.mark.slow) for page in RUN_SLOWLY)]
)
def test_a_page_works_as_written(workspace, page):
    run_page(workspace, page)


def test_every_guide_is_tested():
    guides = {str(page.relative_to(ROOT)) for page in (ROOT / "docs/guides").glob("*.md")}
    assert guides == {*RUN, *RUN_SLOWLY, *TESTED_ELSEWHERE} - {"README.md"}
    assert all((ROOT / tests).is_dir() for tests in TESTED_ELSEWHERE.values())
