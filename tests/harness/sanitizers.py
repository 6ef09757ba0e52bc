"""Collects what ASan, UBSan and TSan report.

Many tests kill their server, or expect a program to fail, so an exit status would not show it.
"""

import os
import shutil
import tempfile
from pathlib import Path


class SanitizerReports:
    def __init__(self):
        """Every program that starts from now on reports to a folder, if it has sanitizers."""
        self._folder = Path(tempfile.mkdtemp(prefix="airlock-reports-"))
        self._folder.chmod(0o1777)  # Some run as other users.
        for variable in ("ASAN_OPTIONS", "TSAN_OPTIONS"):
            options = [os.environ.get(variable), f"log_path='{self._folder}/report'"]
            os.environ[variable] = ":".join(filter(None, options))

    def take(self):
        """The text of those that have come since the last call."""
        reports = []
        for file in sorted(self._folder.iterdir()):
            reports.append(file.read_text(errors="replace"))
            file.unlink()
        return "\n".join(reports)

    def close(self):
        shutil.rmtree(self._folder)
