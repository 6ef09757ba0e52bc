import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.contract import ROOT


@pytest.fixture(scope="session")
def package():
    given = os.environ.get("AIRLOCK_TEST_PACKAGE")
    return Path(given or subprocess.check_output([ROOT / "scripts/package"], text=True).strip())


@pytest.fixture(scope="session")
def scratch():
    """pytest would keep its own temporary folders, and these hold gigabytes."""
    folder = Path(tempfile.mkdtemp(prefix="airlock-packages-"))
    yield folder
    shutil.rmtree(folder)
