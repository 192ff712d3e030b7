"""Draws the geoms of a second model in place of some of a model's own, without compiling the two together."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import mujoco
import numpy as np

from manipkit.render.spatial.assets import Assets, pack_assets
from manipkit.render.spatial.records import ALPHA, GEOM, MESH, NOTHING
from manipkit.runtime import buffers
from manipkit.runtime.buffers import as_bytes, join_records
from manipkit.runtime.lanes import LANE_COUNT


@dataclass(frozen=True)
class Substitute:
    """Geoms of the second model that are drawn together, in place of some of the model's own."""

    geoms: np.ndarray
    """`GEOM` records. Their ids and bodies are the model's own, and their meshes and textures the second model's."""
    replaced_ids: np.ndarray
    """The ids of the model's geoms that are left out."""


class Substitution:
    """Changes what is drawn of a model just before it is drawn, so that all other code sees the model's own geoms.

    Attributes:
        assets: The meshes and textures of both models, for the renderer.
    """

    def __init__(self, model: mujoco.MjModel, second_model: mujoco.MjModel, substitutes: Sequence[Substitute]) -> None:
        """Prepare to draw `model` with these substitutes. `second_model` must never change, since it is read once."""
        own_assets = pack_assets(model)
        self.assets = _join_once(_AssetsByContent(_digest(own_assets), own_assets), second_model)

        self._geoms = np.concatenate([substitute.geoms for substitute in substitutes], dtype=GEOM)
        self._geoms["mesh_id"][self._geoms["type"] == MESH] += model.nmesh
        self._geoms["texture"][self._geoms["texture"] != NOTHING] += model.ntex

        geom_counts = [len(substitute.geoms) for substitute in substitutes]
        self._substitute_of_geom = np.repeat(np.arange(len(substitutes)), geom_counts)
        self._replaces = np.zeros((model.ngeom, len(substitutes)), bool)
        for index, substitute in enumerate(substitutes):
            self._replaces[substitute.replaced_ids, index] = True
        self._replaces_nothing = ~self._replaces.any(axis=0)

    def apply(self, geoms: np.ndarray) -> np.ndarray:
        """Copy (worlds, slots) `GEOM` records of the model, with the substitutes in place of what they replace.

        A substitute is hidden in a world where all the geoms that it replaces are hidden.
        """
        replaces = self._replaces[geoms["id"][0]]
        kept_slots = np.flatnonzero(~replaces.any(axis=1))
        kept_count = len(kept_slots)

        drawn_bytes = buffers.empty((len(geoms), (kept_count + len(self._geoms)) * GEOM.itemsize), np.uint8)
        drawn = drawn_bytes.view(GEOM)
        as_bytes(drawn)[:, :kept_count] = as_bytes(geoms)[:, kept_slots]
        as_bytes(drawn)[:, kept_count:] = as_bytes(self._geoms)
        proxied_bodies = geoms["body_id"][0][geoms["has_proxy"][0]]
        drawn["has_proxy"][:, kept_count:] = (self._geoms["body_id"][:, None] == proxied_bodies).any(axis=1)

        is_visible = geoms["rgba"][..., ALPHA] > 0
        is_substitute_visible = (is_visible @ replaces) | self._replaces_nothing
        alphas = drawn["rgba"][:, kept_count:, ALPHA]
        alphas[~is_substitute_visible[:, self._substitute_of_geom]] = 0
        return drawn


@dataclass(frozen=True)
class _AssetsByContent:
    """A key for the cache. Every single env has a copy of the model, and all copies have the same assets."""

    digest: bytes
    assets: Assets = field(compare=False)


def _digest(assets: Assets) -> bytes:
    digest = hashlib.sha256()
    for array in assets:
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.digest()


_pack_once = functools.lru_cache(2)(pack_assets)


@functools.lru_cache(4)
def _join_once(key: _AssetsByContent, second_model: mujoco.MjModel) -> Assets:
    """Put the second model's meshes and textures after the first's. The sky stays last, and stays the first's."""
    first = key.assets
    second = _pack_once(second_model)

    second_meshes = second.meshes.copy()
    second_meshes["first_cluster"] += len(first.clusters)
    for bound in ("first_group", "end_group"):
        second_meshes[bound] += LANE_COUNT * len(first.group_boxes)
    second_textures = second.textures[:-1].copy()
    second_textures["first_texel"] += len(first.texels)
    return Assets(
        meshes=join_records(first.meshes, second_meshes),
        clusters=join_records(first.clusters, second.clusters),
        cluster_boxes=join_records(first.cluster_boxes, second.cluster_boxes),
        group_boxes=join_records(first.group_boxes, second.group_boxes),
        textures=join_records(first.textures[:-1], second_textures, first.textures[-1:]),
        texels=join_records(first.texels, second.texels),
    )
