"""Training with torch's CUDA build, on a machine where CUDA does not work."""

import pytest
import torch

import manipkit

pytestmark = pytest.mark.skipif(
    not torch.backends.cuda.is_built() or torch.cuda.is_available(), reason="It needs the CUDA build and no GPU."
)
TINY = {"clone_episodes": 1, "clone_updates": 1, "frames": 1, "worlds": 2, "validation_episodes": 1, "video": False}


@pytest.fixture(autouse=True)
def old_driver(monkeypatch):
    """A driver that is too old still lists its GPU, and then fails to start, as it does here where there is none."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_the_default_is_then_the_cpu(tmp_path):
    assert manipkit.train("teacher", "pusht", tmp_path, **TINY)["device"] == "cpu"


def test_asking_for_cuda_gives_the_reason(tmp_path):
    with pytest.raises(manipkit.UsageError, match=r"Cannot train on cuda: .*driver"):
        manipkit.train("teacher", "pusht", tmp_path, device="cuda", **TINY)
