"""The actor: a spatial-softmax CNN for each camera, then an MLP or an ACT-style transformer."""

import itertools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from manipkit.policies.learned.card import Architecture
from manipkit.policies.learned.processor import VECTOR

Inputs = Mapping[str, Tensor]

_KEYPOINTS, _PATCH_PX = 16, 4
_TOKEN, _TOKEN_GRID = 96, 4


class Standardiser(nn.Module):
    """Subtracts the mean of all that it was shown, and divides by its deviation."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    @torch.no_grad()
    def show(self, rows: Tensor) -> None:
        self.count += len(rows)
        share, shift = len(rows) / self.count, rows.mean(0) - self.mean
        spread = (rows - rows.mean(0)).square().mean(0)
        self.variance += share * (spread - self.variance + (1 - share) * shift.square())
        self.mean += share * shift

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / (self.variance.sqrt() + 0.01)


class Eye(nn.Module):
    """Finds keypoints: for each, where in the picture it is, and how sure of that."""

    size = 3 * _KEYPOINTS
    map_depth = 32

    def __init__(self, channels: int) -> None:
        super().__init__()
        depth = self.map_depth
        self.maps = nn.Sequential(
            nn.Conv2d(channels, depth, _PATCH_PX, _PATCH_PX),
            nn.ReLU(inplace=True),
            nn.Conv2d(depth, depth, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(depth, depth, 3, padding=1),
            nn.ReLU(inplace=True),
        )
        self.scores = nn.Conv2d(depth, _KEYPOINTS, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The keypoints and the feature maps, of pictures whose channels come last."""
        maps = self.maps(pictures.permute(0, 3, 1, 2))
        scores = self.scores(maps).flatten(2)
        places = torch.cartesian_prod(*(torch.linspace(-2, 2, side, device=maps.device) for side in maps.shape[2:]))
        weights = scores.softmax(2)
        sureness = (weights * scores).sum(2) / 4
        return torch.cat([(weights @ places).flatten(1), sureness], 1), maps


def mlp(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    layers = ([nn.Linear(*pair), nn.LayerNorm(pair[1]), nn.SiLU()] for pair in itertools.pairwise([inputs, *hidden]))
    return nn.Sequential(*itertools.chain(*layers), nn.Linear(hidden[-1], outputs))


class ChunkTransformer(nn.Module):
    """Encodes a token for the features and a grid of them for each camera, and decodes one query an action."""

    def __init__(self, features: int, cameras: int, widths: Sequence[int], queries: int, outputs: int) -> None:
        super().__init__()
        self.from_features, self.from_maps = mlp(features, [_TOKEN], _TOKEN), nn.Linear(Eye.map_depth, _TOKEN)
        self.places = nn.Parameter(0.02 * torch.randn(1 + cameras * _TOKEN_GRID**2, _TOKEN))
        self.queries = nn.Parameter(0.02 * torch.randn(queries, _TOKEN))
        self.encoder, self.decoder = (
            nn.ModuleList(layer(_TOKEN, 4, width, dropout=0, batch_first=True, norm_first=True) for width in widths)
            for layer in (nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)
        )
        self.head = nn.Linear(_TOKEN, outputs)

    def forward(self, features: Tensor, maps: Sequence[Tensor]) -> Tensor:
        grids = (nn.functional.adaptive_avg_pool2d(each, _TOKEN_GRID).flatten(2).mT for each in maps)
        summary = self.from_features(features)[:, None]
        tokens, queries = torch.cat([summary, *map(self.from_maps, grids)], 1) + self.places, summary + self.queries
        for layer in self.encoder:
            tokens = layer(tokens)
        for layer in self.decoder:
            queries = layer(queries, tokens)
        return self.head(queries)


class Actor(nn.Module):
    """Proposes several chunks of actions, since the mean of two good moves is often a bad one."""

    def __init__(self, architecture: Architecture, shapes: Mapping[str, Sequence[int]], action_size: int) -> None:
        super().__init__()
        self.architecture, self.action_size = architecture, action_size
        self.cameras = [name for name in shapes if name != VECTOR]
        self.standardiser = Standardiser(shapes[VECTOR][0])
        self.eyes = nn.ModuleList(Eye(shapes[name][-1]) for name in self.cameras)
        self.feature_size = shapes[VECTOR][0] + Eye.size * len(self.eyes)
        # Beside its actions, a mode has a weight and a spread.
        chunk, each_step = architecture.chunk, architecture.modes * (action_size + 2)
        self.trunk: nn.Module
        if architecture.trunk == "mlp":
            self.trunk = mlp(self.feature_size, architecture.hidden, chunk * each_step)
        else:
            self.trunk = ChunkTransformer(self.feature_size, len(self.eyes), architecture.hidden, chunk, each_step)

    def perceive(self, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        seen = [eye(inputs[name]) for name, eye in zip(self.cameras, self.eyes, strict=True)]
        features = torch.cat([self.standardiser(inputs[VECTOR]), *(keypoints for keypoints, _ in seen)], 1)
        return features, [maps for _, maps in seen]

    def propose(self, features: Tensor, maps: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Actions (batch, modes, chunk, size), log weights (batch, modes) and log spreads (batch, modes, chunk)."""
        outputs = self.trunk(features) if self.architecture.trunk == "mlp" else self.trunk(features, maps)
        outputs = outputs.reshape(len(features), self.architecture.chunk, self.architecture.modes, -1).transpose(1, 2)
        return outputs[..., 2:], outputs[:, :, 0, 0].log_softmax(1), outputs[..., 1]

    def forward(self, inputs: Inputs) -> Tensor:
        """The likeliest chunk."""
        chunks, log_weights, _ = self.propose(*self.perceive(inputs))
        return chunks[torch.arange(len(chunks)), log_weights.argmax(1)]
