"""Renders colour, depth and segmentation images of a batch of worlds on the CPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial import scene
from manipkit.render.spatial.assets import Assets, pack_assets
from manipkit.render.spatial.records import CAMERA
from manipkit.render.spatial.shadows import make_shadow_cameras
from manipkit.render.spatial.tiles import draw_images
from manipkit.runtime import buffers
from manipkit.runtime.errors import UsageError, check_count, unknown_name_error
from manipkit.runtime.threads import map_rows
from manipkit.schema.sizes import MAX_IMAGE_SIDE, Size

_MIN_PIXELS_PER_THREAD = 100_000  # Fewer take less time to draw than a thread takes to wake.
_MIN_SHADOW_MAP_SIDE = 512
_MAX_SHADOW_MAP_SIDE = 2048


class Images(NamedTuple):
    """The images that a camera gives. Each is sampled at the pixels' centres, and its row 0 is at the top.

    In a batch, each array has a leading axis of worlds.

    Attributes:
        rgb: (height, width, 3) uint8 colours.
        depth: (height, width) float32 distances along the camera's axis, in metres. A pixel is 0 where nothing lies
            between the near and the far plane.
        ids: (height, width) int32 segmentation: the geom's id + 1, or 0 for the background.
    """

    rgb: np.ndarray
    depth: np.ndarray
    ids: np.ndarray


@dataclass
class VisualState:
    """The visual state of a batch of worlds: all that may differ between their images, apart from the cameras.

    Edit the arrays freely before drawing, for example to randomise each world's appearance.

    Attributes:
        body_poses: (worlds, bodies, 7) poses in the world frame: x, y, z in metres, then a wxyz quaternion.
        geoms: (worlds, slots) `GEOM` records, one for each geom of a group that is drawn.
        lights: (worlds, lights) `LIGHT` records. Those that cast shadows come first, and the headlight comes last.
        scan_gain: (worlds, 3) factors on the red, green and blue of a Gaussian-splat scan. A scan's lighting is baked
            into its colours, so `lights` do not affect it.
    """

    body_poses: np.ndarray
    geoms: np.ndarray
    lights: np.ndarray
    scan_gain: np.ndarray


class Renderer:
    """Draws the geoms of groups 0 to 2 of a MuJoCo model, with no GL.

    `render` draws an `MjData` from one of the model's cameras. For a batch whose worlds differ in appearance, or for
    other cameras, make a `VisualState`, edit it, and pass it to `draw`.

    Attributes:
        model: The model. Its meshes and textures are read once, and its geoms, materials and lights by `refresh`.
    """

    def __init__(self, model: mujoco.MjModel, assets: Assets | None = None) -> None:
        """Read the model.

        Args:
            model: The model to draw.
            assets: The model's meshes and textures followed by others, if visual states will use those others too.

        Raises:
            UsageError: If the model shows something that cannot be drawn, such as a height field or a flex.
        """
        scene.check_features(model)
        self.model = model
        self._assets = assets or pack_assets(model)
        self.refresh()

    def refresh(self) -> None:
        """Read the model's geoms, materials and lights again, so that edits to them are drawn."""
        self._geoms = scene.read_geoms(self.model)
        self._lights = scene.read_lights(self.model)

    def geom_slots(self, geom_ids: int | np.ndarray) -> np.ndarray:
        """Return the index of each geom in one world's row of `VisualState.geoms`, or -1 if its group is not drawn."""
        slot_by_id = np.full(self.model.ngeom, -1)
        slot_by_id[self._geoms["id"]] = np.arange(len(self._geoms))
        return slot_by_id[geom_ids]

    def visual_state(self, body_poses: np.ndarray) -> VisualState:
        """Make a visual state in which every world has its own copy of the model's geoms and lights.

        Args:
            body_poses: (worlds, bodies, 7) poses in the world frame: x, y, z in metres, then a wxyz quaternion.
        """
        worlds = len(body_poses)
        geoms = _repeat_records(self._geoms, worlds)
        lights = _repeat_records(self._lights, worlds)
        return VisualState(body_poses, geoms, lights, np.ones((worlds, 3), np.float32))

    def render(
        self,
        data: mujoco.MjData | Sequence[mujoco.MjData],
        camera: str | int = 0,
        width: int = 128,
        height: int = 128,
        *,
        near: float = 0.01,
        far: float = 10.0,
        shadows: bool = False,
    ) -> Images:
        """Draw a simulation from one of the model's cameras, as it stood at the last `mj_forward`.

        Args:
            data: One simulation, or a sequence of them for a batch.
            camera: The name or id of a camera in the model.
            width: The images' width in pixels.
            height: The images' height in pixels.
            near: The depth of the near clipping plane, in metres.
            far: The depth of the far clipping plane, in metres.
            shadows: Whether the lights that have `castshadow` cast shadows.

        Returns:
            The colour, depth and segmentation images. They have a leading axis only if `data` is a sequence.

        Raises:
            UsageError: If the camera is unknown, orthographic or off-centre, or a size or depth is out of range.
        """
        camera_id = self._find_camera(camera)
        check_count("width", width, 1, MAX_IMAGE_SIDE)
        check_count("height", height, 1, MAX_IMAGE_SIDE)
        if not 0 < near < far:
            raise UsageError(f"near must be above 0 and below far, but near is {near} and far is {far}.")

        batch = [data] if isinstance(data, mujoco.MjData) else data
        self.refresh()
        body_poses = np.array([poses.pose(world.xpos, world.xquat) for world in batch])
        camera_poses = np.array([_camera_pose(world, camera_id) for world in batch])
        fovy = math.radians(self.model.cam_fovy[camera_id])
        cameras = make_cameras(camera_poses, fovy, height, near, far)

        images = self.draw(self.visual_state(body_poses), cameras, Size(width, height), shadows=shadows)
        if isinstance(data, mujoco.MjData):
            return Images(images.rgb[0], images.depth[0], images.ids[0])
        return images

    def draw(
        self,
        state: VisualState,
        cameras: np.ndarray,
        size: Size,
        *,
        color: bool = True,
        ids: bool = True,
        shadows: bool = False,
    ) -> Images:
        """Draw each world from its own camera. Depth is always drawn.

        Args:
            state: The visual state of the worlds.
            cameras: (worlds,) `CAMERA` records, as `make_cameras` makes them.
            size: The images' size in pixels.
            color: Whether to draw the colour images.
            ids: Whether to draw the segmentation images.
            shadows: Whether the lights that have `casts_shadows` cast them.

        Returns:
            A batch of images. Those that were not asked for have a height of 0.
        """
        worlds = len(cameras)
        width, height = size
        rgb_height = height if color else 0
        ids_height = height if ids else 0
        images = Images(
            buffers.empty((worlds, rgb_height, width, 3), np.uint8),
            buffers.empty((worlds, height, width), np.float32),
            buffers.empty((worlds, ids_height, width), np.int32),
        )

        inputs = (state.geoms, state.lights, state.body_poses, cameras)
        outputs = (images.rgb.reshape(worlds, rgb_height, 3 * width), images.depth, images.ids)
        draw_worlds = self._draw_with_shadows if shadows and color else self._draw_without_shadows
        map_rows(
            draw_worlds, *inputs, *outputs, min_rows_per_thread=math.ceil(_MIN_PIXELS_PER_THREAD / (width * height))
        )
        return images

    def _find_camera(self, camera: str | int) -> int:
        """Return the id of a camera that can be drawn from."""
        model = self.model
        names = [model.camera(camera_id).name for camera_id in range(model.ncam)]
        if camera not in (*names, *range(model.ncam)):
            raise unknown_name_error("camera", camera, names)

        camera_id = model.camera(camera).id
        is_perspective = model.cam_projection[camera_id] == int(mujoco.mjtProjection.mjPROJ_PERSPECTIVE)
        principal_point = model.cam_intrinsic[camera_id, 2:]
        if not is_perspective or principal_point.any():
            raise UsageError(
                f"The renderer cannot draw from the camera {camera!r}, which is orthographic or off-centre. "
                "Use a perspective camera whose principal point is the centre of its image."
            )
        return camera_id

    def _draw_without_shadows(
        self, geoms: np.ndarray, lights: np.ndarray, body_poses: np.ndarray, cameras: np.ndarray, *outputs: np.ndarray
    ) -> None:
        worlds = len(cameras)
        no_shadow_cameras = np.empty((worlds, 0), CAMERA)
        no_shadow_maps = np.empty((worlds, 0, 0, 0), np.float32)
        draw_images(self._assets, geoms, lights, body_poses, cameras, no_shadow_cameras, no_shadow_maps, *outputs)

    def _draw_with_shadows(
        self,
        geoms: np.ndarray,
        lights: np.ndarray,
        body_poses: np.ndarray,
        cameras: np.ndarray,
        rgb: np.ndarray,
        depth: np.ndarray,
        ids: np.ndarray,
    ) -> None:
        """Draw one world at a time, since a world's shadow maps are far larger than its image."""
        _, height, width = depth.shape
        side = int(np.clip(2 * max(height, width), _MIN_SHADOW_MAP_SIDE, _MAX_SHADOW_MAP_SIDE))
        for world in range(len(cameras)):
            shadow_cameras, shadow_maps = self._draw_shadow_maps(geoms[world], lights[world], body_poses[world], side)
            row = slice(world, world + 1)
            inputs = (geoms[row], lights[row], body_poses[row], cameras[row], shadow_cameras[None], shadow_maps[None])
            draw_images(self._assets, *inputs, rgb[row], depth[row], ids[row])

    def _draw_shadow_maps(
        self, geoms: np.ndarray, lights: np.ndarray, body_poses: np.ndarray, side: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a camera and its (side, side) depth image for each light of one world that casts shadows."""
        cameras = make_shadow_cameras(geoms, lights[lights["casts_shadows"]], self._assets.meshes, body_poses, side)
        count = len(cameras)
        state = VisualState(
            np.repeat(body_poses[None], count, axis=0),
            np.repeat(geoms[None], count, axis=0),
            np.repeat(lights[None], count, axis=0),
            np.ones((count, 3), np.float32),
        )
        return cameras, self.draw(state, cameras, Size(side, side), color=False, ids=False).depth


def make_cameras(
    camera_poses: np.ndarray, fovy: float | np.ndarray, height: int, near: float, far: float
) -> np.ndarray:
    """Make the (worlds,) `CAMERA` records that `Renderer.draw` takes.

    Args:
        camera_poses: (worlds, 7) poses in the world frame: x, y, z in metres, then a wxyz quaternion. A camera looks
            along its -z axis, with y up.
        fovy: The vertical field of view in radians: one for all worlds, or (worlds,).
        height: The images' height in pixels.
        near: The depth of the near clipping plane, in metres.
        far: The depth of the far clipping plane, in metres.
    """
    cameras = np.empty(len(camera_poses), CAMERA)
    cameras["pose"] = camera_poses
    cameras["focal"] = height / 2 / np.tan(fovy / 2)
    cameras["near"] = near
    cameras["far"] = far
    return cameras


def _camera_pose(data: mujoco.MjData, camera_id: int) -> np.ndarray:
    return poses.pose(data.cam_xpos[camera_id], poses.from_matrix(data.cam_xmat[camera_id]))


def _repeat_records(records: np.ndarray, count: int) -> np.ndarray:
    """Stack `count` copies of a row of records. They are copied as bytes, since NumPy would copy a field at a time."""
    repeated = buffers.empty((count, records.nbytes), np.uint8)
    repeated[:] = records.view(np.uint8)
    return repeated.view(records.dtype)
