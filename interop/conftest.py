import pytest

import benchmarks  # noqa: F401 (keeps the peers offline and silent)
import manipkit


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
