"""Runs torch on several cores without torch's own threads.

Those meet at the end of every operation, and spin until the last one arrives. When another program has one of the
cores, each operation then lasts a whole time slice. They also change a result's last bits with their number. So torch
is held to one thread, and large batches are cut into parts of a fixed size, which threads that sleep when idle share.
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
    """Hold torch to the calling thread, and then put the user's own setting back."""
    users_threads = torch.get_num_threads()
    if users_threads == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(users_threads)


def map_parts(function: Callable[[dict[str, Tensor]], T], batch: Mapping[str, Tensor], rows: int) -> list[T]:
    """Call `function` on each part of a batch. The results do not depend on the number of cores.

    Args:
        function: It may run in another thread, which does not inherit `torch.no_grad`.
        batch: Tensors with the same number of rows, on one device. A batch on a GPU is not cut.
        rows: The number of rows in a part.
    """
    first = next(iter(batch.values()))
    if first.device.type != "cpu":
        return [function(dict(batch))]
    starts = range(0, len(first), rows)
    parts = [{name: tensor[start : start + rows] for name, tensor in batch.items()} for start in starts]
    with one_torch_thread():
        if len(parts) == 1 or thread_count() == 1:
            return [function(part) for part in parts]
        # torch keeps its number of threads for each thread that calls it.
        return list(thread_pool().map(one_torch_thread()(function), parts))
