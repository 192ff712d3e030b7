"""Chooses the device that a training runs on, and keeps its random numbers apart from the user's."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import torch

from manipkit.runtime.errors import UsageError

_device = ContextVar[torch.device]("device")


@contextlib.contextmanager
def training_on(requested: str | None) -> Iterator[None]:
    """Train on a device within this block, and put torch's random generators back afterwards.

    Args:
        requested: `cpu`, `cuda` or `cuda:N`. None means CUDA if it works here, and otherwise the CPU.

    Raises:
        UsageError: If the requested device does not work.
    """
    device = _working_device(requested)
    # Without a list, `fork_rng` would start every GPU, even one whose driver is too old.
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        token = _device.set(device)
        try:
            yield
        finally:
            _device.reset(token)


def training_device() -> torch.device:
    """Return the device that `training_on` chose, or the CPU outside it."""
    return _device.get(torch.device("cpu"))


def seed_torch(seed: int) -> None:
    """Seed the generators that a training draws from. `torch.manual_seed` would also seed the user's other GPUs."""
    torch.default_generator.manual_seed(seed)
    device = training_device()
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def _working_device(requested: str | None) -> torch.device:
    if requested is None:
        has_cuda = torch.cuda.is_available() and _device_error("cuda") is None
        requested = "cuda" if has_cuda else "cpu"
    reason = _device_error(requested)
    if reason is not None:
        raise UsageError(f"Cannot train on {requested}: {reason}. Give --device cpu, or leave the option out.")
    return torch.empty(0, device=requested).device  # Unlike plain `cuda`, this names the GPU's index.


def _device_error(device: str) -> str | None:
    """Say why a device does not work, or return None if it does."""
    try:
        # Only running a kernel shows that the driver, the GPU and this build of torch suit each other.
        torch.ones(1, device=device).sum().item()
    except (AssertionError, RuntimeError) as error:  # A build without CUDA raises the former.
        first_line, _, _ = str(error).strip().partition("\n")
        return first_line.rstrip(".")
    return None
