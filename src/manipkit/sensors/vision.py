"""A model's cameras at work: from states to images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.backdrop import Backdrop
from manipkit.render.spatial.kinematics import KinematicTree
from manipkit.render.spatial.renderer import Images, Renderer, Style, VisualState
from manipkit.render.spatial.substitution import Substitution
from manipkit.render.splats.compositor import ScanCompositor
from manipkit.runtime.buffers import join_records
from manipkit.sensors.cameras import Camera

# Frames are drawn in batches this small so that they are still in the CPU's cache when they are read.
_PIXELS_PER_BATCH = 700_000


@dataclass
class CameraScene(VisualState):
    """A batch of worlds that is ready to be drawn, with how each world's cameras differ from their settings."""

    camera_offsets: dict[str, np.ndarray] = field(default_factory=dict)
    """For a camera's name, (worlds, 7) poses in that camera's own frame."""
    fov_factors: dict[str, np.ndarray] = field(default_factory=dict)
    """For a camera's name, (worlds,) factors on that camera's field of view."""
    camera_gains: dict[str, np.ndarray] = field(default_factory=dict)
    """For a camera's name, (worlds, 3) factors on the red, green and blue light that it takes in, if it is a webcam."""

    def slots(self, geom_ids: Sequence[int]) -> list[int]:
        """Give the columns of `geoms` that hold these geoms of the model. Geoms that are not drawn are left out."""
        drawn = self.geoms["id"][0].tolist()
        return [drawn.index(geom) for geom in geom_ids if geom in drawn]


class Surroundings(NamedTuple):
    """What a user has put in place of the model's own surroundings."""

    scan: ScanCompositor | None
    backdrops: Mapping[str, Backdrop]
    """The photo of each camera that has one."""
    scenery_ids: np.ndarray
    """The ids of the geoms that a photo stands in for."""


class Shot(NamedTuple):
    """One camera, as it stands in each world of a batch."""

    name: str
    camera: Camera
    views: np.ndarray
    """The renderer's (worlds,) `CAMERA` records."""


class Vision:
    """Poses a model from stored states, and draws the model through any camera."""

    def __init__(
        self,
        renderer: Renderer,
        mounts: Mapping[str, int],
        live: bool,
        surroundings: Surroundings,
        substitution: Substitution | None = None,
    ) -> None:
        """Prepare to draw the renderer's model.

        Args:
            renderer: The renderer of the model.
            mounts: The id of each body that a camera can be fixed to, by the name that `Camera.mount` gives.
            live: Whether the model may be edited, and so has to be read again for every render.
            surroundings: The user's scan and photos.
            substitution: What is drawn in place of some of the model's geoms. The renderer must have its assets.
        """
        self.renderer = renderer
        self._mounts = mounts
        self._live = live
        self._surroundings = surroundings
        self._substitution = substitution
        self._kinematic_tree = KinematicTree(renderer.model)
        self._mounted_poses: dict[Camera, np.ndarray] = {}

    def pose_scene(self, qpos: np.ndarray, mocap: np.ndarray) -> CameraScene:
        """Pose the model with the nominal appearance, from (worlds, nq) and (worlds, mocap bodies, 7) values."""
        if self._live:
            self.renderer.refresh()
            self._kinematic_tree = KinematicTree(self.renderer.model)
        return CameraScene(**vars(self.renderer.visual_state(self._kinematic_tree.body_poses(qpos, mocap))))

    def aim(self, visual_state: CameraScene, name: str, camera: Camera) -> Shot:
        """Work out where a camera stands in each world, and its lens and exposure there."""
        if camera not in self._mounted_poses:
            self._mounted_poses[camera] = camera.mounted_pose()
        mount_poses = visual_state.body_poses[:, self._mounts[camera.mount]]
        camera_poses = poses.from_frame(mount_poses, self._mounted_poses[camera])
        varies_as = camera.based_on or name
        if varies_as in visual_state.camera_offsets:
            camera_poses = poses.from_frame(camera_poses, visual_state.camera_offsets[varies_as])
        fov_factors = visual_state.fov_factors.get(varies_as, 1.0)
        gains = visual_state.camera_gains.get(varies_as, 1.0)
        return Shot(name, camera, camera.records(camera_poses, fov_factors, gains))

    def capture(
        self, visual_state: VisualState, shot: Shot, *, color: bool = True, depth: bool = True, ids: bool = False
    ) -> Images:
        """Draw the channels that are asked for, in each world."""
        style = self._style(shot, color, depth, ids)
        return self._draw(self._as_seen(visual_state, style), shot, style)

    def film(self, visual_state: VisualState, shot: Shot, *, depth: bool) -> Iterator[np.ndarray]:
        """Yield each world's colour image in turn, or else its depth image, with only a few in memory at once."""
        style = self._style(shot, color=not depth, depth=depth, ids=False)
        state = self._as_seen(visual_state, style)
        batch_size = max(_PIXELS_PER_BATCH // (shot.camera.width * shot.camera.height), 1)
        for start in range(0, len(shot.views), batch_size):
            rows = slice(start, start + batch_size)
            batch = VisualState(state.body_poses[rows], state.geoms[rows], state.lights[rows], state.scan_gain[rows])
            images = self._draw(batch, shot._replace(views=shot.views[rows]), style)
            yield from images.depth if depth else images.rgb

    def _style(self, shot: Shot, color: bool, depth: bool, ids: bool) -> Style:
        backdrop = self._surroundings.backdrops.get(shot.name)
        return Style(color, depth, ids, shot.camera.shadows, shot.camera.webcam, backdrop)

    def _as_seen(self, state: VisualState, style: Style) -> VisualState:
        """Put in the substitutes, and mark the geoms that the camera's backdrop stands in for."""
        if self._substitution:
            state = replace(state, geoms=self._substitution.apply(state.geoms))
        if style.backdrop:
            state = replace(state, geoms=join_records(state.geoms))
            state.geoms["shows_backdrop"] = np.isin(state.geoms["id"][0], self._surroundings.scenery_ids)
        return state

    def _draw(self, state: VisualState, shot: Shot, style: Style) -> Images:
        if not (style.color and shot.camera.antialias):
            return self._draw_once(state, shot, style)
        views = shot.views.copy()
        views["focal"] *= 2
        views["center"] *= 2
        camera = shot.camera.model_copy(update={"width": 2 * shot.camera.width, "height": 2 * shot.camera.height})
        doubled = self._draw_once(state, Shot(shot.name, camera, views), style._replace(depth=False, ids=False))
        images = self._draw_once(state, shot, style._replace(color=False)) if style.depth or style.ids else doubled
        return images._replace(rgb=_halve(doubled.rgb))

    def _draw_once(self, state: VisualState, shot: Shot, style: Style) -> Images:
        is_fixed = is_fixed_body(self.renderer.model, self._mounts[shot.camera.mount])
        if self._surroundings.scan and not style.backdrop:
            return self._surroundings.scan.draw(self.renderer, state, shot.views, shot.camera.size, style, is_fixed)
        return self.renderer.draw(state, shot.views, shot.camera.size, style, shot.name if is_fixed else None)


def is_fixed_body(model: mujoco.MjModel, body: int) -> bool:
    """Tell whether no joint moves a body."""
    return bool(model.body_treeid[body] < 0)


def _halve(rgb: np.ndarray) -> np.ndarray:
    """Average each 2 x 2 block of (worlds, height, width, 3) bytes, with rounding."""
    row_sums = rgb[:, ::2].astype(np.uint16) + rgb[:, 1::2]
    return ((row_sums[:, :, ::2] + row_sums[:, :, 1::2] + 2) >> 2).astype(np.uint8)
