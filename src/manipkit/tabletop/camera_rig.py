"""A workcell's cameras, and the renderers behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from manipkit.render.spatial.backdrop import Backdrop
from manipkit.render.spatial.renderer import Renderer
from manipkit.render.spatial.scene import is_drawn
from manipkit.robots.robot import name_prefix
from manipkit.runtime.errors import unknown_name_error
from manipkit.scene.arena import MOUNT_BODY, room_geom_ids, scenery_geom_ids
from manipkit.scene.model import SceneModel
from manipkit.scene.robot_meshes import RobotMeshes
from manipkit.scene.scan import PlacedScan
from manipkit.sensors.cameras import Camera, read_camera, read_cameras
from manipkit.sensors.vision import Surroundings, Vision, is_fixed_body
from manipkit.tabletop.workcell_settings import WorkcellSettings

_OVERVIEW_FOR_PEOPLE = {"width": 640, "height": 480, "shadows": True}
_IN_A_ROOM = {"shadows": True, "webcam": True}
_FAR_ENOUGH_FOR_A_SCAN = {"far": 1000}


@dataclass(frozen=True)
class CameraRig:
    """The cameras that the user's settings ask for. No renderer is made until something is drawn."""

    scene_model: SceneModel
    cameras: Mapping[str, Camera]
    overview: Camera
    """The camera through which `render()` shows the scene to people."""
    mounts: Mapping[str, int]
    """The id of each body that a camera can be fixed to, by name."""
    scan: PlacedScan | None
    robot_meshes: RobotMeshes | None
    uses_device: bool
    has_room: bool
    backdrops: Mapping[str, Backdrop] = field(default_factory=dict)
    """The photo of each camera that has one."""
    images_on_device: bool = False
    """Whether images are torch tensors that stay on the device."""

    @classmethod
    def of(
        cls,
        scene_model: SceneModel,
        settings: WorkcellSettings,
        known_cameras: Mapping[str, Mapping[str, Any]],
        default_cameras: Sequence[str],
        scan: PlacedScan | None,
        robot_meshes: RobotMeshes | None,
    ) -> Self:
        """Apply the user's camera settings to the cameras of a scene."""
        has_room = len(room_geom_ids(scene_model.model)) > 0
        common = _IN_A_ROOM if has_room else {}
        cameras = read_cameras(settings.camera_cfgs, settings.cameras, known_cameras, default_cameras, common)
        mounts = _mounts(scene_model)
        for camera in cameras.values():
            if camera.mount not in mounts:
                raise unknown_name_error("camera mount", camera.mount, filter(None, mounts))
        far_plane = _FAR_ENOUGH_FOR_A_SCAN if scan else {}
        smooth_edges = common or {"antialias": True}
        overview = read_camera("overview", smooth_edges, known_cameras["overview"], _OVERVIEW_FOR_PEOPLE, far_plane)
        return cls(
            scene_model,
            cameras=cameras,
            overview=overview,
            mounts=mounts,
            scan=scan,
            robot_meshes=robot_meshes,
            uses_device=settings.backend == "warp",
            has_room=has_room,
        )

    @property
    def fixed_cameras(self) -> list[str]:
        """The names of the cameras that do not move with the robot or an object."""
        model = self.scene_model.model
        return [name for name, camera in self.cameras.items() if is_fixed_body(model, self.mounts[camera.mount])]

    @property
    def draws_on_device(self) -> bool:
        """Whether observations are drawn on the device, which can draw only a plain scene through plain cameras."""
        is_plain_scene = not (self.has_room or self.backdrops or self.robot_meshes)
        return self.uses_device and is_plain_scene and all(camera.is_plain for camera in self.cameras.values())

    @cached_property
    def vision(self) -> Vision:
        """What draws observations and datasets."""
        if not self.draws_on_device:
            return self.cpu_vision
        from manipkit.render.warp.renderer import WarpRenderer

        renderer = WarpRenderer(self.scene_model.model, self.scene_model.spec)
        renderer.on_device = self.images_on_device
        return Vision(renderer, self.mounts, live=False, surroundings=self._surroundings)

    @cached_property
    def cpu_vision(self) -> Vision:
        """What draws for people, which is on the CPU under any backend."""
        is_live = self.scene_model.live_model is not None
        model = self.scene_model.present_model
        substitution = self.robot_meshes.substitution(model) if self.robot_meshes else None
        renderer = Renderer(model, substitution.assets if substitution else None, self._proxy_ids)
        return Vision(renderer, self.mounts, live=is_live, surroundings=self._surroundings, substitution=substitution)

    @property
    def _proxy_ids(self) -> list[int]:
        """The robot's hidden collision shapes, which cast its shadows in a room."""
        model = self.scene_model.model
        collides = (model.geom_contype | model.geom_conaffinity) != 0
        is_proxy = self.scene_model.is_robot[model.geom_bodyid] & collides & ~is_drawn(model.geom_group)
        return np.flatnonzero(is_proxy).tolist() if self.has_room else []

    @property
    def _surroundings(self) -> Surroundings:
        scan = self.scan.compositor if self.scan else None
        return Surroundings(scan, self.backdrops, scenery_geom_ids(self.scene_model.model))


def _mounts(scene_model: SceneModel) -> dict[str, int]:
    model = scene_model.model
    mounts = {model.body(body).name: body for body in range(model.nbody)}
    mounts["base"] = model.body(MOUNT_BODY).id
    for parts in scene_model.arms:
        mounts[f"{name_prefix(parts.name)}tool"] = model.site(parts.tcp_site).bodyid[0]
    return mounts
