"""An optimiser for the image encoders, which learn in far fewer steps under it than under Adam.

Muon (Jordan and others, 2024) makes each hidden layer's momentum orthogonal, so that rare directions move as far as
common ones. torch's own takes no convolutions, and works in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_ITERATIONS = 5
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # Of the polynomial that takes every singular value towards 1.
_SIZE_OF_ADAMS_STEP = 0.2
_WEIGHT_DECAY = 0.03
_ADAM_BETAS = (0.9, 0.98)
_LARGEST_SIDE = 192  # For a matrix that is larger on both sides, a step would take longer than the gradient.


class Muon(torch.optim.AdamW):
    """Uses Muon for the small convolutions and linear layers of a network, and AdamW for all else."""

    def __init__(self, network: nn.Module) -> None:
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
        matrices = [layer.weight for layer in layers if min(layer.weight.flatten(1).shape) <= _LARGEST_SIDE]
        others = [parameter for parameter in network.parameters() if all(parameter is not each for each in matrices)]
        groups: list[dict[str, Any]] = [{"params": others}, {"params": matrices}]
        super().__init__(groups, betas=_ADAM_BETAS, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Update every parameter that has a gradient."""
        _, matrices = self.param_groups
        for weight in matrices["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            direction = _orthogonalize(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            size = _SIZE_OF_ADAMS_STEP * max(direction.shape) ** 0.5
            weight.mul_(1 - matrices["lr"] * _WEIGHT_DECAY).sub_(direction.view_as(weight), alpha=matrices["lr"] * size)
            weight.grad = None  # AdamW then leaves it alone.
        super().step()


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Bring a matrix's singular values near to 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T.contiguous()
    linear, cubic, quintic = _COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
