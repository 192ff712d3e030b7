"""Round parts that fit together: a peg goes into a socket, and a ring goes over a post."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Fields
from manipkit.robots.table import TABLE_HEIGHT_M
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.scene.item_pairs import ITEM_COLORS
from manipkit.scene.objects import Bounds, Grasps, Object
from manipkit.scene.ranges import dr_scale_of, draw_from
from manipkit.scene.shapes import COLORS, Color, Shape, check_lengths, contact_attributes
from manipkit.sim.mujoco.physics import ModelParameters

_FRICTION = 0.6
_ROLLING_FRICTION_M = 0.001  # A part that has fallen over rolls only a short way.
_PLATE_SHARE = 0.14  # Of a socket's or a post's height. This much of it is the plate at its foot.
_WALL_SEGMENTS = 20
_FACTOR_LIMITS = (0.5, 2.0)
_DRAWN_FACTORS = (0.9, 1.1)
_DRAWN_COLORS = tuple(color for color in ITEM_COLORS if color != "black")  # A hole would not show in black.
_HOLE_RGBA = (0.05, 0.05, 0.05, 1.0)
_MAX_SEATED_GAP_M = 0.003

# A ring rests and is grasped as one solid cylinder, which makes far fewer contacts than its wall would. A post or a
# peg passes through that cylinder, and meets the wall alone. These are the collision bits that arrange it.
_SCENE_BIT = 1
_ROBOT_BIT = 2
_SHAFT_BIT = 1 << 16
_HULL_BIT = 1 << 17
_SHAFT = {"contype": _ROBOT_BIT | _SHAFT_BIT, "conaffinity": _SCENE_BIT | _SHAFT_BIT}
_RING_HULL = {"contype": _ROBOT_BIT | _HULL_BIT, "conaffinity": _SCENE_BIT | _HULL_BIT, "rgba": (0, 0, 0, 0)}
_RING_WALL = {"contype": 0, "conaffinity": _SHAFT_BIT}

_COLOR_NAMES = tuple(COLORS)
_RGBA = np.array([(*rgb, 1.0) for rgb in COLORS.values()])
# All of these are zero in an episode in which the part is as it was made.
_RECORD = np.dtype([("width_shift", "f8"), ("height_shift", "f8"), ("color_number", "i8")])


class MatingPart(Shape):
    """A round part that stands on the table, and to which an episode can give another size and colour."""

    _is_round = True
    _nouns: tuple[str, ...]
    """The word for the part, and then its synonyms."""

    def __init__(self, radius: float, height: float, color: Color, **options: Any) -> None:
        check_lengths(self._nouns[0], radius=radius, height=height)
        options.setdefault("friction", _FRICTION)
        super().__init__(self._nouns[0], (radius, radius, height / 2), color, **options)

    def vary(
        self, setup: np.ndarray, *, color: str | None = None, width_factor: float = 1.0, height_factor: float = 1.0
    ) -> None:
        """Give the part a colour and a size for one episode, and stand it on the table. Call this before placing it.

        Two parts that fit together still do with the same `width_factor`, which also scales the clearance.
        """
        least, most = _FACTOR_LIMITS
        if not (least <= width_factor <= most and least <= height_factor <= most):
            raise UsageError(
                f"The factors on the size of {self.name} must lie from {least} to {most}, unlike {width_factor} and "
                f"{height_factor}."
            )
        if color is not None and color not in _COLOR_NAMES:
            raise unknown_name_error("colour", color, COLORS)
        record = setup[self._field]
        record["width_shift"] = width_factor - 1
        record["height_shift"] = height_factor - 1
        record["color_number"] = 0 if color is None else 1 + _COLOR_NAMES.index(color)
        self.pose(setup)[2] = TABLE_HEIGHT_M + height_factor * self._half_size[2]

    def description(self, setup: np.ndarray | None = None) -> str:
        """Give the words for the part, with the colour that it has in one episode."""
        return super().description() if setup is None else self.synonyms(setup)[0]

    def synonyms(self, setup: np.ndarray) -> list[str]:
        """Give the episode's colour with each word for the part, or else the words that the part was made with."""
        number = int(setup[self._field]["color_number"])
        if number == 0:
            return [super().description()]
        return [f"{_COLOR_NAMES[number - 1]} {noun}" for noun in self._nouns]

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around each episode's part."""
        return Bounds(np.zeros(3), self._half_size * self._factors(state))

    def radius(self, state: np.ndarray) -> np.ndarray:
        """Give the radius of the upright part, in metres."""
        return self.bounds(state).half_size[..., 0]

    def half_extent(self, state: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Give half of the (worlds,) extent of the cylinder around the part, along unit vectors of the part's frame."""
        half_size = self.bounds(state).half_size
        across = half_size[..., 0] * np.linalg.norm(directions[..., :2], axis=-1)
        return across + half_size[..., 2] * np.abs(directions[..., 2])

    def fields(self) -> Fields:
        """Add a field that holds the part's size and colour."""
        return [(self._field, _RECORD)]

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give each episode's geoms. They are all upright, so scaling the part only scales their sizes and places."""
        model = self.model
        geoms = range(self.geom_ids[0], self.geom_ids[-1] + 1)
        factors = self._factors(setups)[:, None]
        size_factors = np.where(self._is_cylinder[:, None], factors[..., [0, 2, 2]], factors)
        numbers = setups[self._field]["color_number"]
        takes_color = (numbers > 0)[:, None] & ~self._has_own_color
        return {
            ("geom_size", geoms): size_factors * model.geom_size[geoms],
            ("geom_pos", geoms): factors * model.geom_pos[geoms],
            ("geom_rgba", geoms): np.where(takes_color[..., None], _RGBA[numbers - 1, None], model.geom_rgba[geoms]),
        }

    def _physics(self, geom_count: int) -> dict[str, Any]:
        physics = super()._physics(geom_count)
        if self.is_free:
            physics |= contact_attributes(self._friction, _ROLLING_FRICTION_M) | {"condim": 6}
        return physics

    def _factors(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) factors on the part's size along x, y and z."""
        record = state[self._field]
        return 1 + np.stack([record["width_shift"], record["width_shift"], record["height_shift"]], axis=-1)

    @property
    def _field(self) -> str:
        return f"{self.name}_part"

    @cached_property
    def _has_own_color(self) -> np.ndarray:
        return np.array(["rgba" in geom for geom in self._geoms()])

    @cached_property
    def _is_cylinder(self) -> np.ndarray:
        """Mark the geoms whose second size, and not whose third, is half of their height."""
        return np.array([geom["type"] == "cylinder" for geom in self._geoms()])


class Peg(MatingPart):
    """A plain round pin, which is the same at both ends."""

    _nouns = ("peg", "pin", "dowel")
    _GRASP_SHARE = 0.55  # Of half of its height. It is held this far above its centre, to leave the lower end free.

    def __init__(self, radius: float = 0.01, height: float = 0.05, color: Color = "red", **options: Any) -> None:
        """Make a peg of this radius and height, in metres. `Shape` lists the options."""
        super().__init__(radius, height, color, **options)

    def grasps(self, state: np.ndarray) -> Grasps:
        """Give grasps near the upper end."""
        position = self.center(state)
        position[:, 2] += self._GRASP_SHARE * self.bounds(state).half_size[:, 2] * upward_axis(state, self)[:, 2]
        return super().grasps(state)._replace(position=position)

    def _geoms(self) -> list[dict[str, Any]]:
        radius, _, half_height = self._half_size
        return [_cylinder(radius, -half_height, half_height) | _SHAFT]


class Ring(MatingPart):
    """A thick ring that lies flat. Only a `Post` or a `Peg` passes through its hole."""

    _nouns = ("ring", "hoop")

    def __init__(
        self,
        hole_radius: float = 0.01,
        radius: float = 0.02,
        height: float = 0.014,
        color: Color = "red",
        **options: Any,
    ) -> None:
        """Make a ring of these sizes, in metres. `Shape` lists the options."""
        super().__init__(radius, height, color, **options)
        self._hole_radius = _checked_inner_radius("ring", hole_radius, radius)

    def _geoms(self) -> list[dict[str, Any]]:
        radius, _, half_height = self._half_size
        wall = _wall(self._hole_radius, radius, -half_height, half_height)
        return [_cylinder(radius, -half_height, half_height) | _RING_HULL] + [box | _RING_WALL for box in wall]

    def _physics(self, geom_count: int) -> dict[str, Any]:
        physics = super()._physics(geom_count)
        if "density" in physics:  # The hull and the wall's overlapping boxes fill the ring about three times over.
            physics["density"] /= 3
        return physics


class _Fixture(MatingPart):
    """A part that is fixed to the table, with a plate at its foot on which the other part comes to rest."""

    def __init__(self, radius: float, height: float, color: Color, **options: Any) -> None:
        options.setdefault("fixed", True)
        super().__init__(radius, height, color, **options)

    def floor_height(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) height of the top of the plate."""
        return self.bottom(state) + _PLATE_SHARE * 2 * self.half_height(state)

    def _plate(self, radius: float) -> dict[str, Any]:
        half_height = self._half_size[2]
        return _cylinder(radius, -half_height, half_height * (2 * _PLATE_SHARE - 1))


class Socket(_Fixture):
    """A round block with a hole in its top. The hole has a sharp edge, which does not guide a peg in."""

    _nouns = ("socket", "holder")

    def __init__(
        self,
        hole_radius: float = 0.011,
        radius: float = 0.027,
        height: float = 0.018,
        color: Color = "white",
        **options: Any,
    ) -> None:
        """Make a socket of these sizes, in metres. `Shape` lists the options."""
        super().__init__(radius, height, color, **options)
        self._hole_radius = _checked_inner_radius("socket", hole_radius, radius)

    def _geoms(self) -> list[dict[str, Any]]:
        radius, _, half_height = self._half_size
        floor = self._plate((self._hole_radius + radius) / 2) | {"rgba": _HOLE_RGBA}
        return [floor, *_wall(self._hole_radius, radius, -half_height, half_height)]


class Post(_Fixture):
    """An upright peg with a rounded tip, on a round plate."""

    _nouns = ("peg", "post")

    def __init__(
        self,
        shaft_radius: float = 0.008,
        radius: float = 0.028,
        height: float = 0.034,
        color: Color = "white",
        **options: Any,
    ) -> None:
        """Make a post of these sizes, in metres. `radius` is the plate's. `Shape` lists the options."""
        super().__init__(radius, height, color, **options)
        self._shaft_radius = _checked_inner_radius("post", shaft_radius, radius)

    def _geoms(self) -> list[dict[str, Any]]:
        radius, _, half_height = self._half_size
        tip_height = min(self._shaft_radius, half_height) / 2
        shoulder = half_height - tip_height
        shaft = _cylinder(self._shaft_radius, -half_height, shoulder)
        tip = {"type": "ellipsoid", "size": (self._shaft_radius, self._shaft_radius, tip_height)}
        return [self._plate(radius), shaft | _SHAFT, tip | {"pos": (0, 0, shoulder)} | _SHAFT]


def vary_set(setup: np.ndarray, parts: Sequence[MatingPart], rng: np.random.Generator) -> None:
    """Draw one width for all the parts, so that they still fit, and for each a height and a colour of its own."""
    if len(parts) > len(_DRAWN_COLORS):
        raise UsageError(f"There are only {len(_DRAWN_COLORS)} colours to tell {len(parts)} parts apart by.")
    scale = dr_scale_of(setup)
    width_factor = draw_from(_DRAWN_FACTORS, rng, scale)
    for part, color in zip(parts, rng.permutation(_DRAWN_COLORS).tolist(), strict=False):
        part.vary(setup, color=color, width_factor=width_factor, height_factor=draw_from(_DRAWN_FACTORS, rng, scale))


def upward_axis(state: np.ndarray, thing: Object) -> np.ndarray:
    """Give (worlds, 3) unit vectors along an object's z axis, towards whichever of its two ends is the higher."""
    axes = poses.rotate(thing.orientation(state), (0.0, 0.0, 1.0))
    return np.where(axes[..., 2:] < 0, -axes, axes)


def lower_end(state: np.ndarray, thing: Object) -> np.ndarray:
    """Give the (worlds, 3) centre of the lower of an object's two end faces, which lie on its z axis."""
    return thing.center(state) - thing.bounds(state).half_size[..., 2:] * upward_axis(state, thing)


def insertion(state: np.ndarray, thing: Object, mate: Object) -> np.ndarray:
    """Give how far an object has gone into or over an upright mate, from 0 at the mate's top to 1 at its floor.

    The (worlds,) values are 0 for an object that is beside the mate, or that leans by over 45 degrees.
    """
    end = lower_end(state, thing)
    top = mate.top(state)
    offset = np.linalg.norm((end - mate.center(state))[..., :2], axis=-1)
    is_in_line = (offset < thing.radius(state) / 2) & (upward_axis(state, thing)[..., 2] > math.sqrt(0.5))
    return np.where(is_in_line, ((top - end[..., 2]) / (top - mate.floor_height(state))).clip(0, 1), 0.0)


def is_inserted(state: np.ndarray, thing: Object, mate: Object) -> np.ndarray:
    """Mark the worlds in which an object has gone into or over its mate, to within 3 mm of the mate's floor."""
    gap = lower_end(state, thing)[..., 2] - mate.floor_height(state)
    return (insertion(state, thing, mate) > 0) & (gap < _MAX_SEATED_GAP_M)


def _cylinder(radius: float, bottom: float, top: float) -> dict[str, Any]:
    return {"type": "cylinder", "size": (radius, (top - bottom) / 2), "pos": (0, 0, (top + bottom) / 2)}


def _wall(hole_radius: float, radius: float, bottom: float, top: float) -> list[dict[str, Any]]:
    """MuJoCo collides only convex shapes, so a wall is a circle of boxes whose inner faces touch the hole's outline."""
    half_step = math.pi / _WALL_SEGMENTS
    outer_face = radius * math.cos(half_step)
    middle = (hole_radius + outer_face) / 2
    # The values are rounded so that the scene's text is the same under any maths library.
    size = np.round([(outer_face - hole_radius) / 2, radius * math.sin(half_step), (top - bottom) / 2], 6)
    boxes = []
    for angle in 2 * half_step * np.arange(_WALL_SEGMENTS):
        position = np.round([middle * math.cos(angle), middle * math.sin(angle), (top + bottom) / 2], 6)
        boxes.append({"type": "box", "size": size, "pos": position, "quat": poses.from_yaw(angle).round(6)})
    return boxes


def _checked_inner_radius(noun: str, inner_radius: float, radius: float) -> float:
    check_lengths(noun, **{"inner radius": inner_radius})
    if inner_radius > 0.9 * radius:
        raise UsageError(f"A {noun}'s inner radius of {inner_radius} m must be well under its radius of {radius} m.")
    return inner_radius
