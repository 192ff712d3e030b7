"""A model's cameras at work: from states to pictures."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.renderer import Pictures, Renderer, Stage, lenses
from manipkit.render.spatial.skeleton import Skeleton
from manipkit.render.splats.backdrop import Backdrop
from manipkit.schema.sizes import Size
from manipkit.sensors.cameras import Camera


@dataclass
class Scene(Stage):
    """A stage, and how each world's cameras differ from their settings."""

    camera_offsets: dict[str, np.ndarray] = field(default_factory=dict)
    """Poses, in the camera's own frame."""
    fov_factors: dict[str, np.ndarray] = field(default_factory=dict)


class Vision:
    def __init__(self, renderer: Renderer, mounts: Mapping[str, int], live: bool, backdrop: Backdrop | None) -> None:
        """`mounts` are body ids by name. A `live` model is read again for every scene."""
        self.renderer, self._skeleton, self._live, self._backdrop = renderer, Skeleton(renderer.model), live, backdrop
        self._mounts = mounts
        self._mounted: dict[Camera, tuple[int, np.ndarray]] = {}

    def scene(self, qpos: np.ndarray, mocap: np.ndarray) -> Scene:
        if self._live:
            self.renderer.refresh()
            self._skeleton = Skeleton(self.renderer.model)
        return Scene(**vars(self.renderer.stage(self._skeleton.poses(qpos, mocap))))

    def mounting(self, camera: Camera) -> tuple[int, np.ndarray]:
        if camera not in self._mounted:
            self._mounted[camera] = self._mounts[camera.mount], camera.mounted_pose()
        return self._mounted[camera]

    def lenses(self, scene: Scene, name: str, camera: Camera) -> np.ndarray:
        body, pose = self.mounting(camera)
        frames = poses.from_frame(scene.bodies[:, body], pose)
        if name in scene.camera_offsets:
            frames = poses.from_frame(frames, scene.camera_offsets[name])
        return lenses(frames, camera.fov * scene.fov_factors.get(name, 1.0), camera.height, camera.near, camera.far)

    def shoot(
        self, scene: Scene, lenses: np.ndarray, camera: Camera, *, colour: bool = True, ids: bool = False
    ) -> Pictures:
        plain = colour and not camera.antialias
        pictures = self._draw(scene, lenses, camera, camera.size, colour=plain, ids=ids)
        if not colour or plain:
            return pictures
        finer = lenses.copy()
        finer["focal"] *= 2
        large = self._draw(scene, finer, camera, Size(2 * camera.width, 2 * camera.height), ids=False).rgb
        rows = large[:, ::2].astype(np.uint16) + large[:, 1::2]
        return pictures._replace(rgb=((rows[:, :, ::2] + rows[:, :, 1::2] + 2) >> 2).astype(np.uint8))

    def _draw(self, scene: Scene, lenses: np.ndarray, camera: Camera, size: Size, **channels: bool) -> Pictures:
        if self._backdrop is None:
            return self.renderer.draw(scene, lenses, size, shadows=camera.shadows, **channels)
        is_fixed = self.renderer.model.body_treeid[self.mounting(camera)[0]] < 0
        return self._backdrop.draw(self.renderer, scene, lenses, size, is_fixed, shadows=camera.shadows, **channels)
