"""The small modules that the networks share."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

Inputs = Mapping[str, Tensor]
"""A batch from `Processor.inputs`: the (batch, size) `VECTOR`, and each camera's (batch, height, width, channels).

A network that takes an instruction also gets the (batch, words) `WORDS`.
"""

_STD_EPSILON = 0.01  # Keeps an input that never varied from being divided by zero.


class Normalizer(nn.Module):
    """Normalises vectors by the running mean and standard deviation of all the rows passed to `update`."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    @torch.no_grad()
    def update(self, rows: Tensor) -> None:
        """Merge a (batch, size) tensor into the running mean and variance."""
        self.count += len(rows)
        batch_share = len(rows) / self.count
        batch_mean = rows.mean(dim=0)
        batch_variance = (rows - batch_mean).square().mean(dim=0)
        mean_shift = batch_mean - self.mean
        self.variance += batch_share * (batch_variance - self.variance + (1 - batch_share) * mean_shift.square())
        self.mean += batch_share * mean_shift

    def forward(self, rows: Tensor) -> Tensor:
        """Return a (batch, size) tensor minus the mean, divided by the standard deviation."""
        return (rows - self.mean) / (self.variance.sqrt() + _STD_EPSILON)

    def invert(self, rows: Tensor) -> Tensor:
        """Undo `forward`."""
        return rows * (self.variance.sqrt() + _STD_EPSILON) + self.mean


def mlp(input_size: int, hidden_sizes: Sequence[int], output_size: int) -> nn.Sequential:
    """Build an MLP with a layer norm and a SiLU after each hidden layer."""
    layers: list[nn.Module] = []
    previous_size = input_size
    for size in hidden_sizes:
        layers += [nn.Linear(previous_size, size), nn.LayerNorm(size), nn.SiLU()]
        previous_size = size
    layers.append(nn.Linear(previous_size, output_size))
    return nn.Sequential(*layers)
