"""What a GPU needs of a task: images that stay on the device, as torch tensors."""

from dataclasses import replace
from typing import Any

from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import require_extra
from manipkit.world.task import Task


def can_keep_images_on_device(task: Task) -> bool:
    """Say whether the task draws on a device, and does nothing to the images that needs the CPU."""
    if not task.dynamics.uses_device:
        return False
    tabletop_task: Any = task  # No other kind of task uses a device.
    camera_rig = tabletop_task.dynamics.workcell.camera_rig
    needs_cpu = any(camera.antialias or camera.add_segmentation for camera in camera_rig.cameras.values())
    is_drawn_on_device = camera_rig.draws_on_device and camera_rig.scan is None
    return tabletop_task.settings.obs_mode in ("default", "features", "rgbd") and is_drawn_on_device and not needs_cpu


def with_images_on_device(task: Task) -> Task:
    """Make the same task again, with observed images that stay on the device."""
    if not can_keep_images_on_device(task):
        raise UsageError(
            "Images can stay on the device only with backend=warp in an arm task, the default or the rgbd obs_mode, "
            "look=wild, and no antialias, webcam, intrinsics, add_segmentation, backdrop, splat or robot_meshes."
        )
    require_extra("train", "Keeping images on the device", "torch")
    tabletop_task: Any = task
    workcell = tabletop_task.dynamics.workcell
    camera_rig = replace(workcell.camera_rig, images_on_device=True)
    return type(tabletop_task)(task.settings, workcell=replace(workcell, camera_rig=camera_rig))
