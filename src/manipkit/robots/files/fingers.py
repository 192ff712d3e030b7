"""Measures a gripper: the TCP's axes, the width between the pads, and the positions in which it is open and closed."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.robots.files import geometry
from manipkit.robots.files.description import Axis, Description
from manipkit.robots.files.drive import Drive
from manipkit.robots.files.parts import Parts
from manipkit.robots.files.sweep import fingertips, sweep
from manipkit.robots.robot import Fingers, WidthCurve
from manipkit.runtime.errors import UsageError

_AXES: dict[Axis, tuple[int, int, int]] = {
    "x": (1, 0, 0),
    "y": (0, 1, 0),
    "z": (0, 0, 1),
    "-x": (-1, 0, 0),
    "-y": (0, -1, 0),
    "-z": (0, 0, -1),
}
_MIN_MOVEMENT_M = 0.002
_MIN_APPROACH_COSINE = 0.3
_SNAP_COSINE = math.cos(math.radians(1))
_TABLE_CLEARANCE_M = 0.003
# An object is held best between these distances behind the fingertips.
_HOLD_BEHIND_TIPS_M = (0.009, 0.025)
_MAX_TCP_OFF_PADS_M = 0.015
_MAX_TCP_OFF_CENTER_M = 0.004
_RAY_OFFSETS_M = (0.0, -0.003, 0.003)  # A pad may have a groove along its middle.
_RAY_LENGTH_M = 1.0
_MAX_SPLAY_RAD = math.radians(50)  # Pads that have swung farther apart than this would push an object out.
_PAST_WIDEST_SHARE = 0.9
_STRAIGHT_WITHIN_M = 1e-4


@dataclass(frozen=True)
class MeasuredGripper:
    """What a sweep of the gripper showed."""

    fingers: Fingers
    tcp_pose: np.ndarray
    """The (7,) pose of the TCP on the wrist, with z along the approach and y along the closing axis."""
    min_height_m: float
    closed_qpos: np.ndarray
    """The (nq,) positions of all joints when the pads are about closed."""
    joint_travels: dict[str, float]
    """How far each of the gripper's joints moves between the widest grasp and the closed fingers."""
    width_travel_m: float
    """How far the pads close in that movement."""


def measure_gripper(model: mujoco.MjModel, parts: Parts, drive: Drive, description: Description) -> MeasuredGripper:
    """Measure the gripper of a robot whose fingers are coupled, and check the TCP against it."""
    qpos = sweep(model, parts, drive.driver, drive.limits)
    samples = [geometry.at_rest(model, positions) for positions in qpos]
    positions = qpos[:, model.joint(drive.driver).qposadr[0]]
    # In the sample that is nearest to the model's reference pose, the fingers do not cross.
    rest = int(np.abs(positions - model.joint(drive.driver).qpos0).argmin())
    tips = fingertips(model, parts, qpos, qpos[rest])
    is_moving = np.linalg.norm(np.ptp(tips, axis=0), axis=1) > _MIN_MOVEMENT_M
    if not is_moving.any():
        raise UsageError(
            f"The pads {' and '.join(parts.pads)} do not move when {drive.driver} does. Name a body of each finger as "
            "pads, and the actuator or the joints that move them."
        )
    tcp_pose, sides = _tcp_frame(samples[rest], parts, tips, tips[rest], is_moving, description.tcp.approach)
    pads = _Pads(model, parts, tcp_pose, sides)

    tips_together = samples[int(np.abs([pads.gap(pair) for pair in tips]).argmin())]
    grasp_depth_m = _grasp_depth(pads, tips_together)
    faces = None if grasp_depth_m is None else _find_faces(pads, samples, -grasp_depth_m)
    if grasp_depth_m is None or faces is None:
        raise pads.misplaced_tcp_error(tips_together, description)

    face_ys = np.array([[pads.face_y(data, face) for face in faces] for data in samples])
    widths = face_ys @ sides
    usable = _from_closed_to_open(widths, drive)
    closed_sample = samples[usable[0]]
    travel = _travel(positions[usable], widths[usable], description)

    splays = np.array([_splay(closed_sample, samples[sample], faces) for sample in usable])
    max_width_m = _max_width(widths[usable], splays, description)
    # These samples run from the closed fingers to the widest grasp.
    grasping = usable[: max(int(np.argmax(widths[usable] >= max_width_m)), 1) + 1]
    widest = grasping[-1]

    fixed_jaw_y_m = None
    if is_moving.all():
        is_between = np.abs(face_ys[grasping].mean(axis=1)).max() < _MAX_TCP_OFF_CENTER_M
    else:
        (fixed_jaw_y_m,) = geometry.rounded(face_ys[widest, ~is_moving])
        is_between = -max_width_m < fixed_jaw_y_m < _MAX_TCP_OFF_CENTER_M
    if not is_between:
        raise pads.misplaced_tcp_error(closed_sample, description)

    gripper_joints = [model.joint(name) for name in parts.gripper_joints]
    start = geometry.rounded([qpos[widest, joint.qposadr[0]] for joint in gripper_joints], 5)
    movement = np.abs(qpos[widest] - qpos[usable[0]])
    lowest_m = max(pads.reach_of_hand(samples[sample]) for sample in grasping)
    fingers = Fingers(
        actuator=drive.actuator,
        controls=travel,
        driver_joint=drive.driver,
        travel=travel,
        width=_fit_width(positions[usable], widths[usable], geometry.is_slide(model, drive.driver)),
        max_width_m=round(max_width_m, 4),
        pads=(model.body(faces[0].body).name, model.body(faces[1].body).name),
        start=dict(zip(parts.gripper_joints, start, strict=True)),
        fixed_jaw_y_m=fixed_jaw_y_m,
        grasp_depth_m=round(grasp_depth_m, 3) + 0.0,
    )
    return MeasuredGripper(
        fingers=fingers,
        tcp_pose=poses.to_frame(geometry.body_pose(closed_sample, parts.wrist), tcp_pose),
        min_height_m=round(lowest_m + _TABLE_CLEARANCE_M, 4),
        closed_qpos=qpos[usable[0]],
        joint_travels={joint.name: round(float(movement[joint.qposadr[0]]), 5) for joint in gripper_joints},
        width_travel_m=round(float(widths[widest] - widths[usable[0]]), 5),
    )


@dataclass(frozen=True)
class _Face:
    """The point of a pad that touches an object, fixed in the frame of a body."""

    body: int
    point: np.ndarray


class _Pads:
    """The two pads, as seen in the TCP's frame. `sides` is 1 for the pad on the +y side, and -1 for the other."""

    def __init__(self, model: mujoco.MjModel, parts: Parts, tcp_pose: np.ndarray, sides: np.ndarray) -> None:
        self._model = model
        self._parts = parts
        self._tcp_pose = tcp_pose
        self._geoms = parts.pad_geoms(model)
        hand_geoms = parts.hand_geoms(model)
        self._hand_geoms = hand_geoms[geometry.can_collide(model)[hand_geoms]]
        self.sides = sides

    def gap(self, tips: np.ndarray) -> float:
        return poses.to_frame(self._tcp_pose, tips)[:, 1] @ self.sides

    def tip_z(self, data: mujoco.MjData, pad: int) -> float:
        return float(self._outline(data, self._geoms[pad])[:, 2].max())

    def root_z(self, data: mujoco.MjData, pad: int) -> float:
        return float(self._outline(data, self._geoms[pad])[:, 2].min())

    def reach_of_hand(self, data: mujoco.MjData) -> float:
        return float(self._outline(data, self._hand_geoms)[:, 2].max())

    def face(self, data: mujoco.MjData, pad: int, z: float) -> _Face | None:
        """Find a pad's inner face at this z, with rays that come from the other pad's side."""
        direction = poses.rotate(self._tcp_pose[3:], (0.0, self.sides[pad], 0.0))
        hits = []
        for x in _RAY_OFFSETS_M:
            start = poses.from_frame(self._tcp_pose, (x, -self.sides[pad] * _RAY_LENGTH_M, z))
            for geom in self._geoms[pad]:
                distance = geometry.cast_ray(self._model, data, geom, start, direction)
                if distance is not None:
                    hits.append((round(distance, 6), self._model.geom_bodyid[geom], start + distance * direction))
        if not hits:
            return None
        _, body, point = min(hits, key=lambda hit: hit[0])
        return _Face(body, poses.to_frame(geometry.body_pose(data, body), point))

    def face_y(self, data: mujoco.MjData, face: _Face) -> float:
        point = poses.from_frame(geometry.body_pose(data, face.body), face.point)
        return poses.to_frame(self._tcp_pose, point)[1]

    def misplaced_tcp_error(self, data: mujoco.MjData, description: Description) -> UsageError:
        """Word the error for a TCP that is not between the fingers, with an offset that would be."""
        behind_tips_m, _ = _HOLD_BEHIND_TIPS_M
        z = min(self.tip_z(data, pad) for pad in range(2)) - behind_tips_m
        inner_edges = []
        for geoms, side in zip(self._geoms, self.sides, strict=True):
            points = self._outline(data, geoms)
            fingertip = points[points[:, 2] > z]
            x = (fingertip[:, 0].min() + fingertip[:, 0].max()) / 2
            inner_edges.append((x, side * (side * fingertip[:, 1]).min(), z))
        users_frame = poses.from_frame(geometry.body_pose(data, self._parts.wrist), self._parts.tcp_pose)
        shift = poses.to_frame(users_frame, poses.from_frame(self._tcp_pose, np.mean(inner_edges, axis=0)))
        offset = list(geometry.rounded(shift + description.tcp.offset, 3))
        return UsageError(
            f"The TCP is not between the fingers {' and '.join(self._parts.pads)}. It lies "
            f"{np.linalg.norm(shift):.3f} m from where their tips meet, which is at offset = {offset} under [tcp]."
        )

    def _outline(self, data: mujoco.MjData, geoms: np.ndarray) -> np.ndarray:
        return poses.to_frame(self._tcp_pose, geometry.outline(self._model, data, geoms))


def _tcp_frame(
    data: mujoco.MjData,
    parts: Parts,
    tips: np.ndarray,
    rest_tips: np.ndarray,
    is_moving: np.ndarray,
    approach: Axis | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Give the TCP's pose in the world with our axes, and the (2,) sign of the y at which each pad lies.

    Args:
        data: The robot in any pose of the sweep.
        parts: The robot's parts.
        tips: (samples, 2, 3) the fingertips in the world, through the sweep.
        rest_tips: (2, 3) the fingertips when they do not cross.
        is_moving: (2,) whether each fingertip moves.
        approach: The axis that the user named, if any.
    """
    users_frame = poses.from_frame(geometry.body_pose(data, parts.wrist), parts.tcp_pose)
    local_tips = poses.to_frame(users_frame, tips.reshape(-1, 3)).reshape(tips.shape)
    separations = local_tips[:, 0] - local_tips[:, 1]
    _, _, directions = np.linalg.svd(separations - separations.mean(axis=0))
    movement = directions[0]

    wrist = poses.to_frame(users_frame, data.joint(parts.arm_joints[-1]).xanchor)
    nearest = np.linalg.norm(separations, axis=1).argmin()
    outwards = geometry.unit(local_tips[nearest, is_moving].mean(axis=0) - wrist)
    likeliest = max(_AXES, key=lambda axis: outwards @ _AXES[axis])
    z_axis = np.array(_AXES[approach or likeliest], float)
    if outwards @ z_axis < _MIN_APPROACH_COSINE:
        raise UsageError(
            f"The TCP's {approach} axis does not point from the wrist towards the fingertips. Under [tcp], approach = "
            f'"{likeliest}" does.'
        )

    y_axis = geometry.unit(movement - (movement @ z_axis) * z_axis)
    y_axis = next((np.array(axis, float) for axis in _AXES.values() if y_axis @ axis > _SNAP_COSINE), y_axis)
    # The first pad goes on the +y side, unless only the second one moves.
    sides = np.array([1, -1] if is_moving[0] else [-1, 1])
    if (poses.to_frame(users_frame, rest_tips) @ y_axis) @ sides < 0:
        y_axis = -y_axis
    turn = poses.from_matrix(np.column_stack([np.cross(y_axis, z_axis), y_axis, z_axis]))
    return poses.pose(users_frame[:3], poses.compose(users_frame[3:], turn)), sides


def _grasp_depth(pads: _Pads, closed: mujoco.MjData) -> float | None:
    """Give how far behind the TCP an object is held best, or None if the TCP is beyond the pads or behind them."""
    tip_z = min(pads.tip_z(closed, pad) for pad in range(2))
    root_z = max(pads.root_z(closed, pad) for pad in range(2))
    if tip_z < -_MAX_TCP_OFF_PADS_M or root_z > _MAX_TCP_OFF_PADS_M:
        return None
    return float(np.clip(tip_z, *_HOLD_BEHIND_TIPS_M)) - tip_z


def _find_faces(pads: _Pads, samples: list[mujoco.MjData], z: float) -> tuple[_Face, _Face] | None:
    """Find the points at this z that meet when the pads are nearest to closed, or None if the pads never pass it."""
    found = []
    for data in samples:
        first = pads.face(data, 0, z)
        second = pads.face(data, 1, z)
        if first and second:
            gap = pads.sides @ (pads.face_y(data, first), pads.face_y(data, second))
            found.append((abs(gap), (first, second)))
    return min(found, key=lambda entry: entry[0])[1] if found else None


def _from_closed_to_open(widths: np.ndarray, drive: Drive) -> np.ndarray:
    """List the samples from the last in which the pads touch, or else the narrowest, to the open end."""
    order = np.arange(len(widths))
    if widths.argmax() < widths.argmin():
        order = order[::-1]
    widest = widths[order].argmax()
    if widths[order[widest]] - max(widths.min(), 0) < _MIN_MOVEMENT_M:
        raise UsageError(
            f"The pads do not move apart when {drive.driver} goes from {drive.limits[0]:g} to {drive.limits[1]:g}. "
            "Check the signs of the fingers' axes, and of any mimic or equality between them."
        )
    touching = np.flatnonzero(widths[order[:widest]] <= 0)
    first = touching[-1] if len(touching) else widths[order].argmin()
    swings_far_back = widths[order[-1]] < _PAST_WIDEST_SHARE * widths.max()
    return order[first : widest + 1 if swings_far_back else None]


def _travel(positions: np.ndarray, widths: np.ndarray, description: Description) -> tuple[float, float]:
    """Give the driver's open and closed positions, from samples that start at their narrowest."""
    open_position = positions[-1]
    closed_position = np.interp(0, widths[:2], positions[:2])  # This is where the pads meet, if they do.
    gripper = description.gripper
    if gripper.open is None or gripper.closed is None:
        return geometry.rounded((open_position, closed_position), 5)
    if (gripper.open - gripper.closed) * (open_position - closed_position) < 0:
        raise UsageError(
            f"The pads are nearer at open = {gripper.open:g} than at closed = {gripper.closed:g}. Swap them."
        )
    return gripper.open, gripper.closed


def _splay(closed: mujoco.MjData, data: mujoco.MjData, faces: tuple[_Face, _Face]) -> float:
    """Give the angle by which the two pads together have swung since they were closed, in radians."""
    turns = [poses.compose(data.xquat[face.body], poses.inverse(closed.xquat[face.body])) for face in faces]
    return float(np.linalg.norm(poses.as_rotvec(np.array(turns)), axis=1).sum())


def _max_width(widths: np.ndarray, splays: np.ndarray, description: Description) -> float:
    given_m = description.gripper.max_width_m
    if given_m is None:
        return float(widths[splays <= _MAX_SPLAY_RAD].max())
    if given_m > widths.max() + _MIN_MOVEMENT_M:
        raise UsageError(f"max_width_m cannot be {given_m:g}, since the pads open to {widths.max():.3f} m.")
    return min(given_m, float(widths.max()))


def _fit_width(positions: np.ndarray, widths: np.ndarray, slides: bool) -> WidthCurve:
    """Fit a line, or else a sine, by least squares. A linkage for which neither is enough gets both."""
    ones = np.ones_like(positions)
    zeros = np.zeros_like(positions)
    line = np.column_stack([ones, positions, zeros, zeros])
    sine = np.column_stack([ones, zeros, np.cos(positions), np.sin(positions)])
    both = np.column_stack([ones, positions, np.cos(positions), np.sin(positions)])
    for terms in [line] if slides else [line, sine, both]:
        coefficients = np.linalg.lstsq(terms, widths)[0]
        if np.abs(terms @ coefficients - widths).max() < _STRAIGHT_WITHIN_M:
            break
    offset, slope, of_cosine, of_sine = geometry.rounded(coefficients, 5)
    amplitude, phase = geometry.rounded([math.hypot(of_cosine, of_sine), math.atan2(of_cosine, 0.0 - of_sine)], 6)
    return WidthCurve(offset, slope, amplitude, phase)
