"""A small chest of drawers. The drawers lie side by side, so that an arm can take any handle from above."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.robot import Region, Robot
from manipkit.runtime.errors import check_count
from manipkit.scene.objects import Bounds
from manipkit.scene.placement import Sector, reachable_area
from manipkit.scene.props import Prop, PropPart
from manipkit.scene.ranges import dr_scale_of, draw_from

# These lengths are those at size 1. The origin is on the table, under the middle of the front, and x points outwards.
_WIDTH_M = 0.18
_DEPTH_M = 0.09
_HEIGHT_M = 0.041
_BOARD_M = 0.003  # The thickness of every board.
_PLAY_M = 0.001  # Between a drawer and the carcass.
_TRAY_DEPTH_M = 0.07  # From a drawer's front to its back, inside.
_FLOOR_M = 2 * _BOARD_M + _PLAY_M  # The height of the top of a drawer's floor.
_RIM_M = _HEIGHT_M - _BOARD_M - _PLAY_M  # The height of the top of a drawer's walls.
_HANDLE_WIDTH_M = 0.013
_HANDLE_REACH_M = 0.024  # From the carcass to the middle of a handle.
_HANDLE_HEIGHT_M = 0.024
_MAX_DRAWERS = 4

# The chest stands this far (at size 1) to one side of the workspace's middle, which leaves room for a hand by an open
# drawer. It stands this much nearer to the base, since the drawers open away from it.
_ASIDE_M = (0.15, 0.17)
_NEARER_M = (0.035, 0.055)
_SPLAY_RAD = (0.25, 0.55)  # How far the front is turned from facing sideways, towards a camera that faces the robot.
# This far beyond the middle, as a length at size 1 or as an angle, the fingers on an open drawer touch nothing.
_FREE_FROM_M = 0.06
_FREE_FROM_RAD = 0.25

Span = tuple[float, float]


class Drawer(PropPart):
    """A drawer of a `Chest`. Its pose is the handle's, and its bounds are the inside, so things go `into=` it."""

    def __init__(self, owner: "Chest", name: str, inner_width: float) -> None:
        """Take the chest, the drawer's name, and its width inside at size 1, in metres."""
        super().__init__(owner, name, ("drawer",), _HANDLE_WIDTH_M)
        center = (-_TRAY_DEPTH_M / 2 - _HANDLE_REACH_M, 0.0, (_FLOOR_M + _RIM_M) / 2 - _HANDLE_HEIGHT_M)
        self._center = owner.size * np.array(center)
        self._half_size = owner.size * np.array([_TRAY_DEPTH_M, inner_width, _RIM_M - _FLOOR_M]) / 2

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the room inside the drawer, in the handle's frame."""
        factors = self._size_factors(state)
        return Bounds(np.multiply.outer(factors, self._center), np.multiply.outer(factors, self._half_size))


class Chest(Prop):
    """A low chest with a row of drawers, each with a front of another colour. Friction keeps a drawer where it is left.

    Attributes:
        travel: How far a drawer comes out, in metres. Its joint is at zero when it is shut.
    """

    def __init__(self, name: str = "chest", size: float = 1.0, drawers: int = 3) -> None:
        """Make a chest that is 18 cm wide, 9 cm deep and 4 cm high at size 1, however many drawers share that width."""
        check_count("The number of drawers", drawers, 1, _MAX_DRAWERS)
        self.travel = size * (_TRAY_DEPTH_M + 2 * _BOARD_M)
        pitch = (_WIDTH_M - _BOARD_M) / drawers
        self._inner_width = pitch - 3 * _BOARD_M - 2 * _PLAY_M
        names = [f"{name}_drawer{number}" for number in range(1, drawers + 1)]
        middles = pitch * (np.arange(drawers) - (drawers - 1) / 2)
        bodies = [self._drawer_mjcf(*drawer, pitch) for drawer in zip(names, middles.tolist(), strict=True)]
        exclusions = [f'<exclude body1="{name}" body2="{drawer}"/>' for drawer in names]
        mjcf = f"""
<mujoco>
  <default>
    <geom type="box" density="500" solref="0.005 1" solimp="0.98 0.995 0.001"/>
    <joint type="slide" axis="1 0 0" frictionloss="1" damping="3" armature="0.2" solimplimit="0.99 0.999 0.001"/>
    <default class="{name}_carcass"><geom rgba="0.36 0.22 0.13 1"/></default>
    <default class="{name}_tray"><geom rgba="0.93 0.9 0.82 1"/></default>
  </default>
  <worldbody>
    <body name="{name}">{_carcass_mjcf(name, drawers, pitch)}{"".join(bodies)}</body>
  </worldbody>
  <contact>{"".join(exclusions)}</contact>
</mujoco>
"""
        super().__init__(mjcf, "chest of drawers", size, names)

    @cached_property
    def drawers(self) -> list[Drawer]:
        """The drawers, from left to right as seen from the front."""
        return [Drawer(self, name, self._inner_width) for name in self.part_names]

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around the chest, and around the drawer that is farthest out."""
        shut = super().bounds(state)
        opening = np.max([drawer.joint.position(state) for drawer in self.drawers], axis=0)
        growth = np.multiply.outer(opening, (0.5, 0.0, 0.0))
        return Bounds(shut.center + growth, shut.half_size + growth)

    def colors(self, state: np.ndarray) -> Mapping[str, np.ndarray]:
        """Give each drawer's front and handle the episode's colour."""
        fronts = super().colors(state)
        return {**fronts, **{f"{name}_handle": rgba for name, rgba in fronts.items()}}

    def stand_aside(self, setup: np.ndarray, robot: Robot, rng: np.random.Generator) -> Region | Sector:
        """Stand the chest on the left or the right of the workspace, so that the drawers open towards the middle.

        Returns:
            The other half of the arm's reach, which even an open drawer leaves free.
        """
        scale = dr_scale_of(setup)
        middle_x, middle_y = np.mean(robot.workspace, axis=1)
        side = rng.choice([-1.0, 1.0])
        if len(robot.arms) > 1:
            side = np.copysign(1.0, middle_y)  # The other arm rests on the inner side.
        x = middle_x - draw_from(_NEARER_M, rng, scale)
        y = middle_y + side * self.size * draw_from(_ASIDE_M, rng, scale)
        yaw = side * (draw_from(_SPLAY_RAD, rng, scale) - np.pi / 2)
        base_pose = setup["mocap"][self.scene_model.mount_mocap]
        pose = poses.from_frame(base_pose, poses.pose((x, y, 0.0), poses.from_yaw(yaw)))
        self.place(setup, pose[:2])
        self.pose(setup)[3:] = pose[3:]

        area = reachable_area(robot)
        if isinstance(area, Sector):
            right, left = area.angle
            return area._replace(angle=(right, -_FREE_FROM_RAD) if side > 0 else (_FREE_FROM_RAD, left))
        right, left = area.y
        clear = self.size * _FREE_FROM_M
        return area._replace(y=(right, middle_y - clear) if side > 0 else (middle_y + clear, left))

    def _drawer_mjcf(self, name: str, middle: float, pitch: float) -> str:
        chest, _, _ = name.rpartition("_")
        tray = f'class="{chest}_tray"'
        left = middle + self._inner_width / 2
        right = middle - self._inner_width / 2
        # The sides run on behind the back, as a real drawer's do, so that the open drawer still sits in the carcass.
        length = (_BOARD_M + _PLAY_M - _DEPTH_M, 0.0)
        walls = (_FLOOR_M - _BOARD_M, _RIM_M)
        across_front = _around(middle, pitch - 2 * _PLAY_M)
        across_handle = _around(middle, _HANDLE_WIDTH_M)
        up_handle = _around(_HANDLE_HEIGHT_M, _HANDLE_WIDTH_M)
        stem = f"{_BOARD_M} {middle} {_HANDLE_HEIGHT_M} {_HANDLE_REACH_M} {middle} {_HANDLE_HEIGHT_M}"
        return f"""
      <body name="{name}">
        <joint name="{name}" range="0 {self.travel}"/>
        <geom name="{name}" {_box((0.0, _BOARD_M), across_front, (_BOARD_M, _HEIGHT_M))}/>
        <geom name="{name}_floor" {tray} {_box(length, (right, left), (_FLOOR_M - _BOARD_M, _FLOOR_M))}/>
        <geom name="{name}_left" {tray} {_box(length, (left, left + _BOARD_M), walls)}/>
        <geom name="{name}_right" {tray} {_box(length, (right - _BOARD_M, right), walls)}/>
        <geom name="{name}_back" {tray} {_box((-_TRAY_DEPTH_M - _BOARD_M, -_TRAY_DEPTH_M), (right, left), walls)}/>
        <geom name="{name}_stem" type="cylinder" fromto="{stem}" size="0.0035" rgba="0.7 0.7 0.72 1"/>
        <geom name="{name}_handle" {_box(_around(_HANDLE_REACH_M, 0.016), across_handle, up_handle)}/>
        <site name="{name}" pos="{_HANDLE_REACH_M} {middle} {_HANDLE_HEIGHT_M}" group="4"/>
      </body>"""


def _carcass_mjcf(name: str, drawers: int, pitch: float) -> str:
    depth = (-_DEPTH_M, 0.0)
    width = _around(0.0, _WIDTH_M)
    height = (_BOARD_M, _HEIGHT_M - _BOARD_M)
    boards = {
        "bottom": _box(depth, width, (0.0, _BOARD_M)),
        "top": _box(depth, width, (_HEIGHT_M - _BOARD_M, _HEIGHT_M)),
        "back": _box((-_DEPTH_M, _BOARD_M - _DEPTH_M), width, height),
    }
    for number in range(drawers + 1):
        across = _around(pitch * (number - drawers / 2), _BOARD_M)
        boards[f"upright{number}"] = _box((_BOARD_M - _DEPTH_M, 0.0), across, height)
    return "".join(f'<geom name="{name}_{board}" class="{name}_carcass" {box}/>' for board, box in boards.items())


def _around(middle: float, length: float) -> Span:
    return middle - length / 2, middle + length / 2


def _box(x: Span, y: Span, z: Span) -> str:
    """Write the MJCF attributes of the box that spans these ranges."""
    position = " ".join(f"{(low + high) / 2:.6f}" for low, high in (x, y, z))
    half_size = " ".join(f"{(high - low) / 2:.6f}" for low, high in (x, y, z))
    return f'pos="{position}" size="{half_size}"'
