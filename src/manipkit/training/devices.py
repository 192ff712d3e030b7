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
        requested: `cpu`, `cuda` or `cuda:N`. With None it is CUDA if that works here, and otherwise the CPU.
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
        has_cuda = torch.cuda.is_available() and _fault_of("cuda") is None
        requested = "cuda" if has_cuda else "cpu"
    fault = _fault_of(requested)
    if fault is not None:
        raise UsageError(f"Cannot train on {requested}: {fault}. Give --device cpu, or leave the option out.")
    return torch.empty(0, device=requested).device  # Unlike plain `cuda`, this names the GPU's index.


def _fault_of(device: str) -> str | None:
    """Only running a kernel shows that the driver, the GPU and this build of torch suit each other."""
    try:
        torch.ones(1, device=device).sum().item()
    except (AssertionError, RuntimeError) as error:  # A build without CUDA raises the former.
        return str(error).strip().partition("\n")[0].rstrip(".")
    return None
