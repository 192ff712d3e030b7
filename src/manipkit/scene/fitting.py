"""Fits a task that is laid out for the UR5e to another robot. For the UR5e itself, every factor is exactly 1.

`Scene.fit` moves places in the world. This module fits the rest: sizes, reaches and cameras.
"""

import math
from xml.etree import ElementTree

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from manipkit.robots.robot import Robot
from manipkit.robots.ur5e import UR5E
from manipkit.runtime.errors import UsageError
from manipkit.scene.scene import Scene
from manipkit.sensors.cameras import CameraSettings, read_camera

# The power of the scale by which each attribute of an MJCF is multiplied. With the cube, a small object would be so
# light that any touch threw it over.
_POWERS = {"pos": 1, "size": 1, "fromto": 1, "mass": 2, "diaginertia": 4}


def grip_scale(robot: Robot) -> float:
    """Give the width of the robot's gripper as a share of the UR5e's, and at most 1.

    Raises:
        UsageError: The robot has no fingers.
    """
    if robot.tool.fingers is None:
        raise UsageError(f"This task needs a gripper, and the robot {robot.name} has none.")
    assert UR5E.tool.fingers is not None
    return min(robot.tool.fingers.max_width_m / UR5E.tool.fingers.max_width_m, 1.0)


def finger_length(robot: Robot) -> float:
    """Measure how far behind the TCP the palm lies, in metres. This is infinite if nothing lies between the fingers."""
    fingers = robot.tool.fingers
    assert fingers is not None
    model = mujoco.MjModel.from_xml_string(robot.tool.mjcf or robot.arm_mjcf, dict(robot.assets))
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)

    # The ray sees only the geoms of group 0, so put the solid parts of the palm there, and make them opaque.
    palm = model.body_weldid[model.site(robot.tool.tcp_site).bodyid[0]]
    is_solid = (model.geom_contype | model.geom_conaffinity) > 0
    model.geom_group[:] = np.where(is_solid & (model.body_weldid[model.geom_bodyid] == palm), 0, 1)
    model.geom_matid[:] = -1
    model.geom_rgba[:] = 1
    only_group_0 = np.array([1, 0, 0, 0, 0, 0], np.uint8)

    tcp = data.site(robot.tool.tcp_site)
    _, closing_axis, approach_axis = tcp.xmat.reshape(3, 3).T
    between_pads = 0.0 if fingers.fixed_jaw_y_m is None else fingers.fixed_jaw_y_m + fingers.max_width_m / 4
    start = tcp.xpos + between_pads * closing_axis
    distance = mujoco.mj_ray(model, data, start, -approach_axis, only_group_0, True, -1, None)
    return distance if distance >= 0 else math.inf


def reach_scales(robot: Robot) -> tuple[float, float]:
    """Give how near and how far from its base the first arm can grasp from above, as shares of the UR5e's distances.

    A hand that points down adds nothing to an arm's reach. So a small arm, whose hand is much of its length, gets less
    far than `robot.scale` suggests. The near share is at least that scale, since a cramped arm cannot hover high.
    """
    arm_x, _, _ = _first_arm_offset(robot)
    near, far = robot.workspace.x
    ur5e_near, ur5e_far = UR5E.workspace.x
    return max((near - arm_x) / ur5e_near, robot.scale), (far - arm_x) / ur5e_far


def scale_mjcf(mjcf: str, scale: float) -> str:
    """Scale the positions, sizes and stated masses in an object's MJCF. Joints and meshes stay as they are."""
    root = ElementTree.fromstring(mjcf)
    for element in root.iter():
        for attribute, power in _POWERS.items():
            if attribute in element.attrib:
                values = [scale**power * float(value) for value in element.attrib[attribute].split()]
                element.set(attribute, " ".join(map(str, values)))
    return ElementTree.tostring(root, "unicode")


def aim_base_camera(scene: Scene, eye: ArrayLike, target: ArrayLike, webcam_share: float = 1.0) -> None:
    """Aim the robot's camera on its base, if it has one, so that it frames what the UR5e's would.

    Args:
        scene: The scene that is being built.
        eye: Where the UR5e's camera would stand, in metres in the base frame.
        target: What it would look at. A camera with a narrower view stands farther back from this point.
        webcam_share: The share of the width of that camera's view that the work fills. A webcam shows only so much.
    """
    robot = scene.robot
    name = robot.camera_on("base")
    if name is None:
        return
    zoom = _view_width(UR5E.cameras["base_camera"]) / _view_width(scene.cameras[name])
    if scene.look == "desk":
        zoom *= webcam_share
    farther_eye = np.asarray(eye) + (zoom - 1) * np.subtract(eye, target)
    offset = _first_arm_offset(robot)
    scene.camera(
        name,
        eye=tuple((offset + robot.scale * farther_eye).tolist()),
        target=tuple((offset + robot.scale * np.asarray(target)).tolist()),
        up=(0.0, 0.0, 1.0),
        pose=None,
    )


def look_closer(scene: Scene, share: float, elevation_deg: float) -> None:
    """Bring the webcam on the robot's base to a share of its distance, for a task whose objects are small."""
    name = scene.robot.camera_on("base")
    if scene.look != "desk" or name is None or "eye" not in scene.cameras[name]:
        return
    camera = scene.cameras[name]
    x, y, _ = camera["target"]
    distance = share * math.dist(camera["eye"], camera["target"])
    elevation = math.radians(elevation_deg)
    eye = (round(x + distance * math.cos(elevation), 4), y, round(distance * math.sin(elevation), 4))
    scene.camera(name, eye=eye, target=(x, y, 0.0))


def show_all_arms(scene: Scene) -> None:
    """Put the camera on the robot's base where it shows every arm, and not just the first one's work."""
    name = scene.robot.camera_on("base")
    if name is not None:
        scene.camera(name, **scene.robot.cameras[name])


def _view_width(settings: CameraSettings) -> float:
    """Give how many metres wide a camera's view is at a distance of one metre."""
    camera = read_camera("the base's camera", settings)
    return 2 * math.tan(camera.fov / 2) * camera.width / camera.height


def _first_arm_offset(robot: Robot) -> tuple[float, float, float]:
    return next(iter(robot.arms.values()))


def watch_first_arm(scene: Scene) -> None:
    """Move the overview from the right to the left if the first arm stands there, so that no other arm hides it."""
    _, first_arm_y, _ = next(iter(scene.robot.arms.values()))
    if first_arm_y > 0:
        x, y, z = scene.cameras["overview"]["eye"]
        target_x, target_y, target_z = scene.cameras["overview"]["target"]
        scene.camera("overview", eye=(x, first_arm_y - y, z), target=(target_x, target_y + first_arm_y / 2, target_z))
