"""A workcell's cameras, and the renderers behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from manipkit.render.spatial.renderer import Renderer
from manipkit.render.splats.compositor import ScanCompositor
from manipkit.robots.robot import name_prefix
from manipkit.runtime.errors import unknown_name_error
from manipkit.scene.arena import MOUNT_BODY
from manipkit.scene.model import SceneModel
from manipkit.scene.robot_meshes import RobotMeshes
from manipkit.scene.scan import PlacedScan
from manipkit.sensors.cameras import Camera, read_camera, read_cameras
from manipkit.sensors.vision import Vision
from manipkit.tabletop.workcell_settings import WorkcellSettings

_OVERVIEW_FOR_PEOPLE = {"width": 640, "height": 480, "shadows": True, "antialias": True}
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
        cameras = read_cameras(settings.camera_cfgs, settings.cameras, known_cameras, default_cameras)
        mounts = _mounts(scene_model)
        for camera in cameras.values():
            if camera.mount not in mounts:
                raise unknown_name_error("camera mount", camera.mount, filter(None, mounts))
        far_plane = _FAR_ENOUGH_FOR_A_SCAN if scan else {}
        overview = read_camera("overview", known_cameras["overview"], _OVERVIEW_FOR_PEOPLE, far_plane)
        return cls(
            scene_model,
            cameras=cameras,
            overview=overview,
            mounts=mounts,
            scan=scan,
            robot_meshes=robot_meshes,
            uses_device=settings.backend == "warp",
        )

    @property
    def draws_on_device(self) -> bool:
        """Whether observations are drawn on the device. Warp draws only the geoms of the model that it simulates."""
        return self.uses_device and self.robot_meshes is None

    @cached_property
    def vision(self) -> Vision:
        """What draws observations and datasets."""
        if not self.draws_on_device:
            return self.cpu_vision
        from manipkit.render.warp.renderer import WarpRenderer

        renderer = WarpRenderer(self.scene_model.model, self.scene_model.spec)
        renderer.on_device = self.images_on_device
        return Vision(renderer, self.mounts, live=False, backdrop=self._backdrop)

    @cached_property
    def cpu_vision(self) -> Vision:
        """What draws for people, which is on the CPU under any backend."""
        is_live = self.scene_model.live_model is not None
        model = self.scene_model.present_model
        substitution = self.robot_meshes.substitution(model) if self.robot_meshes else None
        renderer = Renderer(model, substitution.assets if substitution else None)
        return Vision(renderer, self.mounts, live=is_live, backdrop=self._backdrop, substitution=substitution)

    @property
    def _backdrop(self) -> ScanCompositor | None:
        return self.scan.backdrop if self.scan else None


def _mounts(scene_model: SceneModel) -> dict[str, int]:
    model = scene_model.model
    mounts = {model.body(body).name: body for body in range(model.nbody)}
    mounts["base"] = model.body(MOUNT_BODY).id
    for parts in scene_model.arms:
        mounts[f"{name_prefix(parts.name)}tool"] = model.site(parts.tcp_site).bodyid[0]
    return mounts
