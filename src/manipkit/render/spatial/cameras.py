"""Makes the `CAMERA` records that the renderer draws from."""

import math
from typing import TypeAlias

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.records import CAMERA
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.schema.sizes import Size

FREE_CAMERA = -1
"""As in MuJoCo, this id stands for the model's default free camera."""

CameraChoice: TypeAlias = str | int | mujoco.MjvCamera
"""The name or id of a camera in a model, `FREE_CAMERA`, or a camera as MuJoCo's viewers keep it."""


def make_cameras(camera_poses: np.ndarray, fovy: float | np.ndarray, size: Size, near: float, far: float) -> np.ndarray:
    """Make (worlds,) `CAMERA` records with square pixels, a centred principal point and a linear response.

    Args:
        camera_poses: (worlds, 7) poses in the world frame: x, y, z in metres, then a wxyz quaternion. A camera looks
            along its -z axis, with y up.
        fovy: The vertical field of view in radians: one for all worlds, or (worlds,).
        size: The images' size in pixels.
        near: The depth of the near clipping plane, in metres.
        far: The depth of the far clipping plane, in metres.
    """
    cameras = np.zeros(len(camera_poses), CAMERA)
    cameras["pose"] = camera_poses
    cameras["focal"] = np.reshape(size.height / 2 / np.tan(fovy / 2), (-1, 1))
    cameras["center"] = (size.width / 2, size.height / 2)
    cameras["near"] = near
    cameras["far"] = far
    cameras["max_light"] = math.inf
    return cameras


def read_cameras(
    model: mujoco.MjModel, batch: list[mujoco.MjData], choice: CameraChoice, size: Size, near: float, far: float
) -> np.ndarray:
    """Make the (worlds,) `CAMERA` records of one of a model's cameras, or of a free camera.

    Raises:
        UsageError: If the camera is unknown or orthographic.
    """
    camera = _as_viewers_camera(model, choice)
    if camera.type == mujoco.mjtCamera.mjCAMERA_FIXED:
        cameras = _fixed_cameras(model, batch, camera.fixedcamid, size, near, far)
    elif camera.orthographic:
        raise UsageError("The renderer cannot draw from an orthographic free camera. Use a perspective one.")
    else:
        camera_poses = np.array([_free_camera_pose(camera, data) for data in batch])
        cameras = make_cameras(camera_poses, math.radians(model.vis.global_.fovy), size, near, far)
    cameras["max_light"] = 1  # So bright a light does not wash a texture out, just as in MuJoCo's own images.
    return cameras


def _fixed_cameras(
    model: mujoco.MjModel, batch: list[mujoco.MjData], camera_id: int, size: Size, near: float, far: float
) -> np.ndarray:
    # Older versions of MuJoCo have the second field. In both, 0 stands for a perspective camera.
    if (model.cam_projection if hasattr(model, "cam_projection") else model.cam_orthographic)[camera_id]:
        label = model.camera(camera_id).name or camera_id
        raise UsageError(f"The renderer cannot draw from the orthographic camera {label!r}. Use a perspective one.")
    positions = [data.cam_xpos[camera_id] for data in batch]
    orientations = [poses.from_matrix(data.cam_xmat[camera_id]) for data in batch]
    cameras = make_cameras(
        poses.pose(positions, orientations), math.radians(model.cam_fovy[camera_id]), size, near, far
    )

    sensor_size = model.cam_sensorsize[camera_id]
    if sensor_size.all():  # The camera is calibrated, and its sensor fills the image.
        focal, principal = model.cam_intrinsic[camera_id].reshape(2, 2) / sensor_size * size
        cameras["focal"] = focal
        cameras["center"] -= principal
    return cameras


def _as_viewers_camera(model: mujoco.MjModel, choice: CameraChoice) -> mujoco.MjvCamera:
    if isinstance(choice, mujoco.MjvCamera):
        return (
            choice if choice.type != mujoco.mjtCamera.mjCAMERA_FIXED else _as_viewers_camera(model, choice.fixedcamid)
        )
    camera = mujoco.MjvCamera()
    if choice == FREE_CAMERA:
        mujoco.mjv_defaultFreeCamera(model, camera)
        return camera
    names = [model.camera(camera_id).name for camera_id in range(model.ncam)]
    if choice not in (*names, *range(model.ncam)):
        error = unknown_name_error("camera", choice, names)
        raise UsageError(f"{error} The camera {FREE_CAMERA} is a free one that looks at the whole model.")
    camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
    camera.fixedcamid = model.camera(choice).id
    return camera


def _free_camera_pose(camera: mujoco.MjvCamera, data: mujoco.MjData) -> np.ndarray:
    is_tracking = camera.type == mujoco.mjtCamera.mjCAMERA_TRACKING
    target = data.subtree_com[camera.trackbodyid] if is_tracking else camera.lookat
    heading = poses.from_yaw(math.radians(camera.azimuth - 90))
    orientation = poses.compose(heading, poses.from_rotvec([math.radians(90 + camera.elevation), 0.0, 0.0]))
    return poses.pose(target + poses.rotate(orientation, (0.0, 0.0, camera.distance)), orientation)
