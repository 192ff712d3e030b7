import subprocess
import sys

import pytest

import benchmarks  # noqa: F401 (keeps the peers offline and silent)
import manipkit

ROBOT_WHEELS = ("gym-hil==0.1.14", "ogbench==1.2.2")


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """The `datasets` cache goes by path and time, and should not fill the user's home."""
    import datasets

    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("huggingface")
        patch.setenv("HF_HOME", str(home))
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", home / "datasets")
        yield


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Two shards, the second of them written by an extension."""
    root = tmp_path_factory.mktemp("recorded") / "pusht"
    for episodes in (30, 104):
        manipkit.collect("pusht", root, episodes=episodes)
    return root


@pytest.fixture(scope="session")
def published_robots(tmp_path_factory):
    """A folder of packages that hold robots. They pin an older MuJoCo, so only their own files are installed."""
    target = tmp_path_factory.mktemp("robots")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*install, "--target", target, *ROBOT_WHEELS], check=True)
    return target
