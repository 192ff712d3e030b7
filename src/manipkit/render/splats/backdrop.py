"""A scan in its place in the world, among the geoms."""

import collections
import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.renderer import Pictures, Renderer, Stage
from manipkit.render.splats.blending import blend_all, lay_over
from manipkit.render.splats.projection import Footprints, project
from manipkit.render.splats.records import LENS
from manipkit.render.splats.scan import Scan
from manipkit.schema.sizes import Size

View = tuple[Footprints, np.ndarray | None]
"""And all of them blended, if it is kept."""

_KEPT_BYTES, _STALE_DRAWS = 512 << 20, 50
_SUNK_M, _GROUND_M = 0.1, 0.015


class Backdrop:
    def __init__(
        self, scan: Scan, pose: np.ndarray, scale: float, hidden: np.ndarray, floor: int, grounds: Sequence[float]
    ) -> None:
        """`hidden` are the geoms that the scan stands in for, and `grounds` the heights that things stand on.

        `floor` is the geom at z = 0. A scanned floor lies on both sides of it, so it hides only what is well beneath.
        """
        self._pose, self._scale, self._hidden, self._floor = pose, scale, hidden, floor
        up = (scale * poses.to_matrix(pose[3:])[2]).astype(np.float32)
        heights = pose[2] + np.einsum("nk,k", scan.balls[:, :3], up)
        thickness = np.linalg.norm(np.einsum("nak,k->na", scan.shapes[:, :9].reshape(-1, 3, 3), up), axis=1)
        self._is_ground = (np.abs(heights[:, None] - grounds) < _GROUND_M).any(axis=1) & (thickness < _GROUND_M)
        if floor not in hidden and (sunk := heights < -_SUNK_M).any():
            scan = dataclasses.replace(scan, balls=scan.balls.copy())
            scan.balls[sunk, 3] = 0
            if sunk.sum() > max(len(sunk) / 4, 100):
                mend = "Raise it with splat_pose, or set splat_hides=floor."
                warnings.warn(f"{sunk.mean():.0%} of the scan lies hidden beneath the floor. {mend}", stacklevel=1)
        self._scan = scan
        self._kept = collections.OrderedDict[bytes, tuple[View, int]]()
        """With the draw that last used each, the stalest first."""
        self._kept_bytes = self._draws = 0

    def draw(
        self, renderer: Renderer, stage: Stage, cameras: np.ndarray, size: Size, is_fixed: bool, **channels: bool
    ) -> Pictures:
        """As `renderer.draw`, with the scan. The views of a camera that `is_fixed` are kept."""
        self._draws += 1
        alphas = stage.geoms["rgba"][..., 3]
        alphas[np.isin(stage.geoms["id"], self._hidden)] = 0
        pictures = renderer.draw(stage, cameras, size, **channels | {"ids": True})
        behind = None
        if pictures.rgb.size and ((alphas > 0) & (alphas < 1)).any():
            opaque = dataclasses.replace(stage, geoms=stage.geoms.copy())
            opaque.geoms["rgba"][alphas < 1, 3] = 0
            behind = renderer.draw(opaque, cameras, size, **channels | {"ids": True})

        for world, lens in enumerate(self._lenses(cameras, size)[:, None]):
            view = self._view(lens, size, is_fixed)
            picture, light = Pictures(*(each[world] for each in pictures)), stage.scan_light[world]
            if behind is None:
                lay_over(picture, *view, light, self._floor + 1)
            else:
                passed = np.zeros(renderer.model.ngeom + 1, np.float32)
                passed[stage.geoms["id"][world] + 1] = 1 - alphas[world]
                self._lay_through(picture, Pictures(*(each[world] for each in behind)), passed, view, light)
        return pictures

    def _lay_through(
        self, picture: Pictures, behind: Pictures, passed: np.ndarray, view: View, light: np.ndarray
    ) -> None:
        """Adds what the splats behind a translucent geom change, by the share of light that each id has `passed`."""
        shares, in_front = (
            passed[picture.ids, None],
            Pictures(behind.rgb.copy(), picture.depth.copy(), picture.ids.copy()),
        )
        for each in picture, behind, in_front:
            lay_over(each, *view, light, self._floor + 1)
        picture.rgb[:] = (picture.rgb + shares * (behind.rgb.astype(np.float32) - in_front.rgb)).round().clip(0, 255)

    def _lenses(self, cameras: np.ndarray, size: Size) -> np.ndarray:
        lenses, seen_from = np.empty(len(cameras), LENS), poses.to_frame(self._pose, cameras["pose"])
        right, up, back = np.moveaxis(self._scale * poses.to_matrix(seen_from[:, 3:]), 2, 0)
        lenses["eye"], lenses["right"], lenses["down"], lenses["forward"] = (
            seen_from[:, :3] / self._scale,
            right,
            -up,
            -back,
        )
        lenses["width"], lenses["height"] = size
        for name in "focal", "near", "far":
            lenses[name] = cameras[name]
        return lenses

    def _view(self, lens: np.ndarray, size: Size, is_fixed: bool) -> View:
        if (key := lens.tobytes()) in self._kept:
            view = self._kept.pop(key)[0]
        else:
            footprints = project(self._scan, self._is_ground, lens)
            if not is_fixed or not self._make_room():
                return footprints, None
            view = footprints, blend_all(footprints, size)
            self._kept_bytes += _bytes_of(view)
        self._kept[key] = view, self._draws
        return view

    def _make_room(self) -> bool:
        """Worlds are drawn in turn, so to drop a view that is in use would be to drop each just before it is needed."""
        while self._kept_bytes > _KEPT_BYTES and next(iter(self._kept.values()))[1] < self._draws - _STALE_DRAWS:
            self._kept_bytes -= _bytes_of(self._kept.popitem(last=False)[1][0])
        return self._kept_bytes <= _KEPT_BYTES


def _bytes_of(view: View) -> int:
    return sum(each.nbytes for each in (*view[0], view[1]) if each is not None)
