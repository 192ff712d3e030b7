"""Gives someone else's MuJoCo env cameras that need no GL."""

from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from manipkit.render.spatial.cameras import FREE_CAMERA, CameraChoice
from manipkit.render.spatial.renderer import Images, Renderer, Style
from manipkit.runtime.errors import UsageError
from manipkit.schema.sizes import Size

_DEFAULT_SIZE = Size(640, 480)


class CpuCameras(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Draws an env with manipkit's renderer, in place of the env's own `render`.

    The unwrapped env must have a MuJoCo `model` and `data`. The wrapper's `render_mode` is `rgb_array`, so Gymnasium's
    `RecordVideo` and `AddRenderObservation` work on top of it.
    """

    def __init__(
        self,
        env: gym.Env,
        camera: CameraChoice | None = None,
        width: int | None = None,
        height: int | None = None,
        *,
        shadows: bool = False,
        antialias: bool = True,
    ) -> None:
        """Wrap an env. By default, the camera and the size are those that the env itself would draw with.

        Args:
            env: The env.
            camera: The name or id of a camera in the model, -1 for a free camera, or a `mujoco.MjvCamera`.
            width: The images' width in pixels.
            height: The images' height in pixels.
            shadows: Whether the lights that have `castshadow` cast shadows.
            antialias: Whether edges and textures are smoothed.

        Raises:
            UsageError: If the env has no model, or the model or the camera cannot be drawn.
        """
        gym.utils.RecordConstructorArgs.__init__(
            self, camera=camera, width=width, height=height, shadows=shadows, antialias=antialias
        )
        gym.Wrapper.__init__(self, env)
        if not has_mujoco_model(env):
            raise UsageError(f"CpuCameras needs an env with a MuJoCo `model` and `data`, and {env.unwrapped} has none.")
        self.metadata = {**env.metadata, "render_modes": ["rgb_array"]}
        own: Any = env.unwrapped
        self._camera = _own_camera(own) if camera is None else camera
        own_width = getattr(own, "width", None) or _DEFAULT_SIZE.width
        own_height = getattr(own, "height", None) or _DEFAULT_SIZE.height
        self._size = Size(own_width if width is None else width, own_height if height is None else height)
        self._style = Style(shadows=shadows, antialias=antialias)
        self._renderer = Renderer(own.model)

    @property
    def render_mode(self) -> str:  # type: ignore[override]
        """Always `rgb_array`, whatever the env was made with."""
        return "rgb_array"

    def render(self) -> np.ndarray:
        """Draw the wrapper's camera, as (height, width, 3) RGB bytes."""
        return self._draw(self._camera, self._style._replace(depth=False, ids=False)).rgb

    def capture(self, camera: CameraChoice | None = None) -> Images:
        """Draw the colour, depth and segmentation images of any camera, and by default of the wrapper's."""
        return self._draw(self._camera if camera is None else camera, self._style)

    def _draw(self, camera: CameraChoice, style: Style) -> Images:
        own: Any = self.env.unwrapped
        model = own.model
        if model is not self._renderer.model:  # Some envs compile a new model for each episode.
            self._renderer = Renderer(model)
        near = model.vis.map.znear * model.stat.extent
        far = model.vis.map.zfar * model.stat.extent
        images = self._renderer.draw_data([own.data], camera, self._size, near, far, style, sites=True)
        return Images(images.rgb[0], images.depth[0], images.ids[0])


def has_mujoco_model(env: gym.Env) -> bool:
    """Say whether an env keeps its simulation where `CpuCameras` looks for it."""
    model = getattr(env.unwrapped, "model", None)
    data = getattr(env.unwrapped, "data", None)
    return isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData)


def _own_camera(env: Any) -> CameraChoice:
    """Find the camera that an env draws with, if it uses Gymnasium's `MujocoRenderer`. Otherwise take a likely one."""
    viewer = getattr(env, "mujoco_renderer", None)
    if viewer is None:
        return 0 if env.model.ncam else FREE_CAMERA
    if viewer.camera_id != FREE_CAMERA:
        return viewer.camera_id

    # Gymnasium aims at the geoms as they stand in its first image. Their reference pose is the same in every run.
    reference = mujoco.MjData(env.model)
    mujoco.mj_kinematics(env.model, reference)
    camera = mujoco.MjvCamera()
    camera.lookat = np.median(reference.geom_xpos, axis=0)
    camera.distance = env.model.stat.extent
    for setting, value in (viewer.default_cam_config or {}).items():
        setattr(camera, setting, value)
    camera.type = mujoco.mjtCamera.mjCAMERA_FREE
    return camera
