"""Warp keeps its kernels in the home folder, which a container or a cluster's node may not let anyone write."""

import os
import subprocess
import sys


def test_warp_starts_without_a_writable_home(tmp_path):
    (tmp_path / "file").touch()
    caches = ("XDG_CACHE_HOME", "WARP_CACHE_PATH")
    environment = {key: value for key, value in os.environ.items() if key not in caches}
    environment |= {"HOME": str(tmp_path / "file/home"), "TMPDIR": str(tmp_path)}
    code = "import manipkit.sim.warp.physics, warp; warp.init(); print(warp.config.kernel_cache_dir)"
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.splitlines()[-1].startswith(str(tmp_path / "manipkit"))
