"""Works out from an arm's kinematics how it stands at the table, where it can grasp, and where it starts."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from manipkit.control.kinematics import KinematicChain
from manipkit.geometry import poses
from manipkit.robots import home
from manipkit.robots.files import geometry
from manipkit.robots.files.assembly import BASE_BODY
from manipkit.robots.files.description import Description
from manipkit.robots.robot import POINTING_DOWN, STAND, Point, Quaternion, Region
from manipkit.robots.so101 import SO101
from manipkit.robots.table import TABLE_CENTER_M, TABLE_HALF_SIZE_M, TABLE_HEIGHT_M
from manipkit.runtime.errors import UsageError

_UR5E_REACH_M = 1.1
_MIN_REACH_M = 0.15
_MAX_CLAMPED_SCALE = 0.65
_QUARTER_TURNS = np.array([0, 2, 1, 3]) * math.pi / 2
_IK_ITERATIONS = 40

# The workspace is the largest part of this rectangle that the arm reaches. The figures are for a scale of 1.
_NEAR_AND_FAR_M = (0.36, 0.70)
_HALF_WIDTH_M = 0.22
_MIN_HALF_WIDTH_M = 0.13  # A small arm needs this much for a bowl and a cube.
_GRID = (13, 17)
_CLEAR_OF_BASE_M = 0.08
_CLEAR_OF_TABLE_EDGE_M = 0.04
_MIN_DIAGONAL_M = 0.16
_MIN_DEPTH_M = 0.03
_GOOD_ENOUGH_AREA_SHARE = 0.8

_HOME_HEIGHT_M = 0.25
_CARRY_HEIGHT_M = 0.14  # An expert carries an object with the fingertips about this far above the table.
_ROLL_ROOM_RAD = math.pi / 2 + 0.1  # A grasp may need a quarter turn either way.
_ROLL_TOLERANCE_RAD = 0.1


@dataclass(frozen=True)
class Layout:
    """How a robot stands and starts. The fields that `Robot` has too mean the same."""

    scale: float
    is_clamped: bool
    mount: Point
    yaw: float
    """How far the model is turned about the vertical so that it faces the table, in radians."""
    workspace: Region
    """Relative to the arm's own base."""
    home: Point
    home_orientation: Quaternion
    home_joints: np.ndarray


@dataclass(frozen=True)
class _Arm:
    """An arm that stands at the table, turned one way."""

    model: mujoco.MjModel
    joint_ids: np.ndarray
    chain: KinematicChain
    guess: np.ndarray
    """The (joints,) positions near which the arm should start."""
    origin: np.ndarray
    """The (3,) position of the arm's base in the world."""
    min_tcp_z: float
    """The height of the TCP in the base frame when the fingertips just clear the table."""
    scale: float

    @property
    def carry_z(self) -> float:
        return self.min_tcp_z + _CARRY_HEIGHT_M * max(self.scale, SO101.scale)

    def obstacle(self, data: mujoco.MjData, joints: np.ndarray) -> str | None:
        """Pose `data` with these joint positions, and say what is in the arm's way, if anything is."""
        model = self.model
        data.qpos[model.jnt_qposadr[self.joint_ids]] = joints
        mujoco.mj_kinematics(model, data)
        first_height, *later_heights = data.xanchor[self.joint_ids, 2] + self.origin[2]
        if min(later_heights) < min(TABLE_HEIGHT_M, first_height):
            return "a joint going under the table"
        mujoco.mj_collision(model, data)
        if not data.ncon:
            return None
        first, second = (model.body(body).name for body in model.geom_bodyid[data.contact.geom[0]])
        return f"{first} touching {second}"


def find_layout(
    spec: mujoco.MjSpec,
    joint_names: tuple[str, ...],
    tcp_site: str,
    min_height_m: float,
    keyframe: dict[str, float],
    description: Description,
) -> Layout:
    """Find whatever of the layout a robot file leaves out, and check what it gives.

    Args:
        spec: The finished robot, not yet turned.
        joint_names: The arm's joints.
        tcp_site: The site of the TCP.
        min_height_m: How far above the table the TCP keeps.
        keyframe: The joints' positions in the model's first keyframe, if it has one.
        description: The robot file.
    """
    model = spec.compile()
    joint_ids = np.array([model.joint(name).id for name in joint_names])

    def read_chain() -> KinematicChain:
        return KinematicChain(model, 0, np.zeros(3), joint_ids, tcp_site, approach_first=True)

    middles = np.where(model.jnt_limited[joint_ids], model.jnt_range[joint_ids].mean(axis=1), 0.0)
    guess = np.array([keyframe.get(name, middle) for name, middle in zip(joint_names, middles, strict=True)])
    scale = description.scale or _scale(read_chain(), guess)
    is_clamped = description.is_clamped
    if is_clamped is None:  # A stand has room for one arm.
        is_clamped = scale < _MAX_CLAMPED_SCALE or description.arms is not None
    mount = description.mount or (SO101.mount if is_clamped else STAND)
    origin = np.add(mount, next(iter((description.arms or {"": (0.0, 0.0, 0.0)}).values())))
    min_tcp_z = TABLE_HEIGHT_M + min_height_m - origin[2]

    layouts = []
    errors = []
    for yaw in _QUARTER_TURNS if description.yaw_deg is None else [math.radians(description.yaw_deg)]:
        model.body(BASE_BODY).quat = poses.from_yaw(yaw)
        model.body(BASE_BODY).sameframe = 0
        arm = _Arm(model, joint_ids, read_chain(), guess, origin, min_tcp_z, scale)
        try:
            position, orientation, joints = _find_home(arm, description)
            workspace = _find_workspace(arm, joints, orientation, description)
        except UsageError as error:
            errors.append(error)
            continue
        layouts.append(Layout(scale, is_clamped, mount, yaw, workspace, position, orientation, joints))
        if description.workspace or _area(workspace) >= _GOOD_ENOUGH_AREA_SHARE * _area(_bounds(arm)):
            break
    if not layouts:
        raise errors[0]
    good_area = _GOOD_ENOUGH_AREA_SHARE * max(_area(layout.workspace) for layout in layouts)
    layout = next(layout for layout in layouts if _area(layout.workspace) >= good_area)

    model.body(BASE_BODY).quat = poses.from_yaw(layout.yaw)
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[joint_ids]] = layout.home_joints
    mujoco.mj_forward(model, data)
    _check_strength(model, data, joint_ids)
    if description.arms:
        _check_spacing(model, data, description.arms)
    return layout


def _scale(chain: KinematicChain, guess: np.ndarray) -> float:
    """Compare with the UR5e how far sideways the TCP gets. No task is laid out larger than for the UR5e."""
    offsets = np.random.default_rng(0).uniform(-math.pi, math.pi, (4000, len(chain)))
    positions = chain.forward_kinematics((guess + offsets).clip(chain.low, chain.high))
    reach_m = np.linalg.norm(positions[:, :2], axis=1).max()
    if reach_m < _MIN_REACH_M:
        raise UsageError(f"The arm reaches only {reach_m:.3g} m. Give the model's lengths in metres.")
    return min(round(float(reach_m) / _UR5E_REACH_M, 2), 1.0)


def _find_home(arm: _Arm, description: Description) -> tuple[Point, Quaternion, np.ndarray]:
    """Give the highest start above the middle of the workspace, with the roll that leaves the wrist most room."""
    if description.home:
        positions = [description.home]
    else:
        (near, far), (right, left) = _given_workspace(arm, description) or _bounds(arm)
        heights = np.linspace(max(_HOME_HEIGHT_M * arm.scale, arm.carry_z), arm.carry_z, 3)
        distances = near + (far - near) * np.array([0.4, 0.2, 0.0, 0.7])
        positions = [geometry.rounded((x, (right + left) / 2, z), 3) for x in distances for z in heights]
    turned = poses.compose(poses.from_yaw(_QUARTER_TURNS), POINTING_DOWN)
    orientations = [description.home_orientation] if description.home_orientation else list(turned)

    obstacles: list[str] = []
    for position in positions:
        starts = []
        for orientation in orientations:
            joints = _clear_solution(arm, poses.pose(position, orientation), obstacles)
            if joints is not None:
                starts.append((position, geometry.rounded(orientation, 15), joints))
        if starts:
            return max(starts, key=lambda start: _roll_quality(arm.chain, *start[1:]))

    without_contact = f" without {obstacles[0]}" if obstacles else ""
    if description.home or description.home_orientation:
        raise UsageError(
            f"The arm cannot hold its TCP at home = {list(positions[0])}, in the home orientation{without_contact}. "
            "Give a home in metres from the arm's base that it can reach, or leave it out."
        )
    raise UsageError(
        f"The arm cannot point its TCP straight down above the table, at {list(positions[0])} m from its base or near "
        f"there{without_contact}. Check the joints' limits, or give the mount, the workspace or the home."
    )


def _clear_solution(arm: _Arm, tcp_pose: np.ndarray, obstacles: list[str]) -> np.ndarray | None:
    """Find the best joint positions for a pose, or return None. What was in the way is added to `obstacles`."""
    data = mujoco.MjData(arm.model)
    solutions = []
    total_heights = []
    for joints in home.solutions_for(arm.chain, arm.guess, tcp_pose, any_roll=False):
        if not home.points_along(arm.chain, joints[None], tcp_pose)[0]:
            continue
        obstacle = arm.obstacle(data, joints)
        if obstacle:
            obstacles.append(obstacle)
        else:
            solutions.append(joints)
            total_heights.append(data.xanchor[arm.joint_ids, 2].sum())
    return home.best_solution(arm.chain, arm.guess, solutions, total_heights) if solutions else None


def _roll_quality(chain: KinematicChain, orientation: Quaternion, joints: np.ndarray) -> tuple[bool, float]:
    """Rank a start by whether the arm has the roll that was asked for, and by the room that its last joint has."""
    actual = chain.forward_kinematics(joints[None])[0, 3:]
    error = np.linalg.norm(poses.as_rotvec(poses.compose(actual, poses.inverse(np.array(orientation)))))
    room = min(joints[-1] - chain.low[-1], chain.high[-1] - joints[-1], _ROLL_ROOM_RAD)
    return bool(error < _ROLL_TOLERANCE_RAD), round(room, 2)


def _given_workspace(arm: _Arm, description: Description) -> Region | None:
    if description.workspace is None:
        return None
    workspace = Region(description.workspace.x, description.workspace.y)
    table = _table(arm, margin_m=0.0)
    for axis, (low, high), (table_low, table_high) in zip("xy", workspace, table, strict=True):
        if low < table_low or high > table_high:
            raise UsageError(
                f"The workspace's {axis} = [{low:g}, {high:g}] leaves the table, which lies from {table_low:.2f} to "
                f"{table_high:.2f} m from the arm's base."
            )
    return workspace


def _table(arm: _Arm, margin_m: float) -> Region:
    center = np.subtract(TABLE_CENTER_M, arm.origin[:2])
    half_size = np.subtract(TABLE_HALF_SIZE_M, margin_m)
    x, y = zip(center - half_size, center + half_size, strict=True)
    return Region(x, y)


def _bounds(arm: _Arm) -> Region:
    """Give the rectangle that suits an arm of this size, as far as it is on the table and clear of the base."""
    model = arm.model
    base_geoms = np.flatnonzero(model.body_weldid[model.geom_bodyid] == 0)
    base_front = geometry.outline(model, geometry.at_rest(model), base_geoms)[:, 0].max(initial=0)
    near, far = arm.scale * np.array(_NEAR_AND_FAR_M)
    (table_near, table_far), (table_right, table_left) = _table(arm, _CLEAR_OF_TABLE_EDGE_M)
    near = max(near, base_front + _CLEAR_OF_BASE_M, table_near)
    far = min(max(far, near + _MIN_HALF_WIDTH_M), table_far)
    half_width = min(max(arm.scale * _HALF_WIDTH_M, _MIN_HALF_WIDTH_M), -table_right, table_left)
    if far <= near or half_width <= 0:
        raise UsageError("The table is not in front of the arm. Give another mount, or give the workspace.")
    return Region((near, far), (-half_width, half_width))


def _find_workspace(arm: _Arm, home_joints: np.ndarray, down: Quaternion, description: Description) -> Region:
    """Give the largest rectangle, centred on the arm, over which the TCP points down both low and at carry height."""
    given = _given_workspace(arm, description)
    bounds = given or _bounds(arm)
    xs = np.linspace(*bounds.x, _GRID[0])
    ys = np.linspace(*bounds.y, _GRID[1])
    points = np.stack(np.meshgrid(xs, ys, [arm.min_tcp_z, arm.carry_z], indexing="ij"), axis=-1)
    targets = poses.pose(points.reshape(-1, 3), down)
    joints, reached = arm.chain.inverse_kinematics(np.tile(home_joints, (len(targets), 1)), targets, _IK_ITERATIONS)

    if given:  # The user may know that a tilted grasp will do, so only the position near the table is checked.
        missed = ~reached.reshape(points.shape[:-1])[..., 0]
        if missed.any():
            first_missed = points[missed][0, 0]
            x, y, _ = first_missed
            raise UsageError(f"The arm cannot reach x = {x:.2f}, y = {y:.2f} of its workspace. Make that smaller.")
        return given

    data = mujoco.MjData(arm.model)
    is_clear = np.array([arm.obstacle(data, positions) is None for positions in joints])
    is_usable = reached & is_clear & home.points_along(arm.chain, joints, targets)
    can_grasp = is_usable.reshape(points.shape[:-1]).all(axis=-1)
    rectangles = []
    for near in range(len(xs)):
        for far in range(near + 1, len(xs)):
            for right in range(len(ys) // 2):
                if can_grasp[near : far + 1, right : len(ys) - right].all():
                    x = geometry.rounded((xs[near], xs[far]), 3)
                    rectangles.append(Region(x, geometry.rounded((ys[right], -ys[right]), 3)))
    roomy = [rectangle for rectangle in rectangles if _is_roomy(rectangle)]
    if not roomy:
        raise UsageError(
            "The arm can point its TCP straight down over too little of the table. Check the joints' limits, or give "
            "the workspace."
        )
    return max(roomy, key=_area)


def _is_roomy(region: Region) -> bool:
    depth, width = (high - low for low, high in region)
    return depth >= _MIN_DEPTH_M and math.hypot(depth, width) >= _MIN_DIAGONAL_M


def _area(region: Region) -> float:
    return round(math.prod(high - low for low, high in region), 6)


def _check_spacing(model: mujoco.MjModel, data: mujoco.MjData, arms: dict[str, Point]) -> None:
    """Refuse two arms if, in the pose that `data` has, the box around a shape of one overlaps that of the other."""
    outlines = [geometry.outline(model, data, [geom]) for geom in np.flatnonzero(geometry.can_collide(model)).tolist()]
    lows = np.array([points.min(axis=0) for points in outlines])
    highs = np.array([points.max(axis=0) for points in outlines])
    first, second = arms.values()
    shift = np.subtract(first, second)
    overlaps = (lows[:, None] < highs + shift) & (lows + shift < highs[:, None])
    if overlaps.all(axis=-1).any():
        width_m = np.ptp(np.vstack([lows, highs])[:, 1])
        raise UsageError(f"The arms {' and '.join(arms)} overlap, since each is {width_m:.2f} m wide. Set them apart.")


def _check_strength(model: mujoco.MjModel, data: mujoco.MjData, joint_ids: np.ndarray) -> None:
    for joint in joint_ids:
        needed = abs(data.qfrc_bias[model.jnt_dofadr[joint]])
        limit = model.jnt_actfrcrange[joint, 1]
        if needed > limit:
            raise UsageError(
                f"The joint {model.joint(joint).name} needs an effort of {needed:.3g} to hold the arm up, and its "
                f"limit is {limit:.3g}. Correct that limit in the model, or the links' masses, which are in kilograms."
            )
