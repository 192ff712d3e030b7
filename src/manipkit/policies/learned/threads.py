"""Runs torch on several cores without torch's own threads.

Torch's threads meet at the end of every operation, and spin until the last one arrives. When another program has one
of the cores, each operation then lasts a whole time slice. The number of those threads also changes the last bits of
a result. So torch is held to one thread, and a large batch is cut into microbatches of a fixed size. These are shared
among manipkit's threads, which sleep when they are idle.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import torch
from torch import Tensor

from manipkit.runtime.threads import thread_count, thread_pool

T = TypeVar("T")


@contextlib.contextmanager
def one_torch_thread() -> Iterator[None]:
    """Hold torch to the calling thread within this block, and then restore the user's setting."""
    user_threads = torch.get_num_threads()
    if user_threads == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(user_threads)


def map_microbatches(function: Callable[[dict[str, Tensor]], T], batch: Mapping[str, Tensor], size: int) -> list[T]:
    """Cut a batch into microbatches, and call `function` on them in parallel.

    Args:
        function: Takes one microbatch. It may run in another thread, which does not inherit `torch.no_grad`.
        batch: Tensors with the same number of rows, on one device. A batch on a GPU is not cut.
        size: The number of rows in a microbatch.

    Returns:
        The result for each microbatch, in order. The results do not depend on the number of cores.
    """
    first_tensor = next(iter(batch.values()))
    if first_tensor.device.type != "cpu":
        return [function(dict(batch))]

    rows = first_tensor.shape[0]
    with one_torch_thread():
        if rows <= size:
            return [function(dict(batch))]

        microbatches = []
        for start in range(0, rows, size):
            microbatches.append({name: tensor[start : start + size] for name, tensor in batch.items()})
        if thread_count() == 1:
            return [function(microbatch) for microbatch in microbatches]
        # Torch keeps a thread count for each thread that calls it, so each of the pool's threads must set it too.
        single_threaded = one_torch_thread()(function)
        return list(thread_pool().map(single_threaded, microbatches))
