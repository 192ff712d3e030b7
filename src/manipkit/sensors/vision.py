"""A model's cameras at work: from states to images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.kinematics import KinematicTree
from manipkit.render.spatial.renderer import Images, Renderer, VisualState, make_cameras
from manipkit.render.spatial.substitution import Substitution
from manipkit.render.splats.compositor import ScanCompositor
from manipkit.schema.sizes import Size
from manipkit.sensors.cameras import Camera


@dataclass
class CameraScene(VisualState):
    """A batch of worlds that is ready to be drawn, with how each world's cameras differ from their settings."""

    camera_offsets: dict[str, np.ndarray] = field(default_factory=dict)
    """For a camera's name, (worlds, 7) poses in that camera's own frame."""
    fov_factors: dict[str, np.ndarray] = field(default_factory=dict)
    """For a camera's name, (worlds,) factors on that camera's field of view."""

    def slots(self, geom_ids: Sequence[int]) -> list[int]:
        """Give the columns of `geoms` that hold these geoms of the model. Geoms that are not drawn are left out."""
        drawn = self.geoms["id"][0].tolist()
        return [drawn.index(geom) for geom in geom_ids if geom in drawn]


class Vision:
    """Poses a model from stored states, and draws the model through any camera."""

    def __init__(
        self,
        renderer: Renderer,
        mounts: Mapping[str, int],
        live: bool,
        backdrop: ScanCompositor | None,
        substitution: Substitution | None = None,
    ) -> None:
        """Prepare to draw the renderer's model.

        Args:
            renderer: The renderer of the model.
            mounts: The id of each body that a camera can be fixed to, by the name that `Camera.mount` gives.
            live: Whether the model may be edited, and so has to be read again for every render.
            backdrop: The scan around the scene, if there is one.
            substitution: What is drawn in place of some of the model's geoms. The renderer must have its assets.
        """
        self.renderer = renderer
        self._mounts = mounts
        self._live = live
        self._backdrop = backdrop
        self._substitution = substitution
        self._kinematic_tree = KinematicTree(renderer.model)
        self._mounted_poses: dict[Camera, np.ndarray] = {}

    def pose_scene(self, qpos: np.ndarray, mocap: np.ndarray) -> CameraScene:
        """Pose the model with the nominal appearance, from (worlds, nq) and (worlds, mocap bodies, 7) values."""
        if self._live:
            self.renderer.refresh()
            self._kinematic_tree = KinematicTree(self.renderer.model)
        return CameraScene(**vars(self.renderer.visual_state(self._kinematic_tree.body_poses(qpos, mocap))))

    def aim(self, visual_state: CameraScene, name: str, camera: Camera) -> np.ndarray:
        """Give the renderer's (worlds,) records of one camera, with the pose in the world and the focal length."""
        if camera not in self._mounted_poses:
            self._mounted_poses[camera] = camera.mounted_pose()
        mount_poses = visual_state.body_poses[:, self._mounts[camera.mount]]
        camera_poses = poses.from_frame(mount_poses, self._mounted_poses[camera])
        if name in visual_state.camera_offsets:
            camera_poses = poses.from_frame(camera_poses, visual_state.camera_offsets[name])
        fov = camera.fov * visual_state.fov_factors.get(name, 1.0)
        return make_cameras(camera_poses, fov, camera.height, camera.near, camera.far)

    def capture(
        self, visual_state: CameraScene, views: np.ndarray, camera: Camera, *, color: bool = True, ids: bool = False
    ) -> Images:
        """Draw each world's depth, and the colour and ids if they are asked for. `views` are what `aim` gave."""
        if self._substitution:
            visual_state = replace(visual_state, geoms=self._substitution.apply(visual_state.geoms))
        if not (color and camera.antialias):
            return self._draw(visual_state, views, camera, camera.size, color=color, ids=ids)
        images = self._draw(visual_state, views, camera, camera.size, color=False, ids=ids)
        doubled_views = views.copy()
        doubled_views["focal"] *= 2
        doubled_size = Size(2 * camera.width, 2 * camera.height)
        doubled_rgb = self._draw(visual_state, doubled_views, camera, doubled_size, color=True, ids=False).rgb
        return images._replace(rgb=_halve(doubled_rgb))

    def _draw(
        self, visual_state: CameraScene, views: np.ndarray, camera: Camera, size: Size, *, color: bool, ids: bool
    ) -> Images:
        if self._backdrop is None:
            return self.renderer.draw(visual_state, views, size, shadows=camera.shadows, color=color, ids=ids)
        is_fixed = self.renderer.model.body_treeid[self._mounts[camera.mount]] < 0
        return self._backdrop.draw(
            self.renderer, visual_state, views, size, is_fixed, shadows=camera.shadows, color=color, ids=ids
        )


def _halve(rgb: np.ndarray) -> np.ndarray:
    """Average each 2 x 2 block of (worlds, height, width, 3) bytes, with rounding."""
    row_sums = rgb[:, ::2].astype(np.uint16) + rgb[:, 1::2]
    return ((row_sums[:, :, ::2] + row_sums[:, :, 1::2] + 2) >> 2).astype(np.uint8)
