"""Stamps a build with its git commit, which every dataset then records."""

import subprocess
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CommitStamp(BuildHookInterface):
    def initialize(self, version, build_data):
        self._scratch = tempfile.TemporaryDirectory()
        # An editable install asks git at run time, and an sdist already holds its stamp.
        if version == "editable" or not Path(self.root, ".git").exists():
            return
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        stamp = Path(self._scratch.name, "COMMIT")
        stamp.write_bytes(subprocess.check_output(describe, cwd=self.root))
        package = "manipkit" if self.target_name == "wheel" else "src/manipkit"
        build_data["force_include"][str(stamp)] = f"{package}/COMMIT"

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()
