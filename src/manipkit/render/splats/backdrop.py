"""A scan in its place in the world, among the geoms."""

import collections
import dataclasses
from typing import NamedTuple

import numpy as np

from manipkit.core import poses
from manipkit.core.sizes import Size
from manipkit.render.spatial.renderer import Pictures, Renderer, Stage
from manipkit.render.splats.blending import blend_all, lay_over
from manipkit.render.splats.projection import Footprints, project
from manipkit.render.splats.records import LENS
from manipkit.render.splats.scan import Scan

_KEPT_BYTES = 512 << 20
_SUNK_M = 0.1


class _View(NamedTuple):
    footprints: Footprints
    whole: np.ndarray | None

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (*self.footprints, self.whole) if each is not None)


class Backdrop:
    def __init__(self, scan: Scan, pose: np.ndarray, scale: float, hidden: np.ndarray, floor: int) -> None:
        """`hidden` are the geoms that the scan stands in for, and `floor` is the one at z = 0.

        A scanned floor lies on both sides of that, so it hides only the splats that are well beneath it.
        """
        self._pose, self._scale, self._hidden, self._floor = pose, scale, hidden, floor
        if floor not in hidden:
            heights = pose[2] + scale * scan.balls[:, :3] @ poses.to_matrix(pose[3:])[2]
            scan = dataclasses.replace(scan, balls=scan.balls.copy())
            scan.balls[heights < -_SUNK_M, 3] = 0
        self._scan = scan
        self._views, self._kept_bytes = collections.OrderedDict[bytes, _View](), 0

    def draw(
        self, renderer: Renderer, stage: Stage, cameras: np.ndarray, size: Size, is_fixed: bool, **channels: bool
    ) -> Pictures:
        """As `renderer.draw`, with the scan. The views of a camera that `is_fixed` are kept."""
        alphas = stage.geoms["rgba"][..., 3]
        alphas[np.isin(stage.geoms["id"], self._hidden)] = 0
        pictures = renderer.draw(stage, cameras, size, **channels | {"ids": True})
        behind = None
        if pictures.rgb.size and ((alphas > 0) & (alphas < 1)).any():
            opaque = dataclasses.replace(stage, geoms=stage.geoms.copy())
            opaque.geoms["rgba"][alphas < 1, 3] = 0
            behind = renderer.draw(opaque, cameras, size, **channels | {"ids": True})

        for world, lens in enumerate(self._lenses(cameras, size)[:, None]):
            view = self._kept_view(lens, size) if is_fixed else _View(project(self._scan, lens), None)
            picture, light = Pictures(*(each[world] for each in pictures)), stage.scan_light[world]
            if behind is None:
                lay_over(picture, *view, light, self._floor + 1)
            else:
                passed = np.zeros(renderer.model.ngeom + 1, np.float32)
                passed[stage.geoms["id"][world] + 1] = 1 - alphas[world]
                self._lay_through(picture, Pictures(*(each[world] for each in behind)), passed, view, light)
        return pictures

    def _lay_through(
        self, picture: Pictures, behind: Pictures, passed: np.ndarray, view: _View, light: np.ndarray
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

    def _kept_view(self, lens: np.ndarray, size: Size) -> _View:
        if (view := self._views.pop(key := lens.tobytes(), None)) is None:
            footprints = project(self._scan, lens)
            view = _View(footprints, blend_all(footprints, size))
            self._kept_bytes += view.nbytes
            while self._kept_bytes > _KEPT_BYTES and self._views:
                self._kept_bytes -= self._views.popitem(last=False)[1].nbytes
        self._views[key] = view
        return view
