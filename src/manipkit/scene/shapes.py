"""Objects of simple shapes. Each has its origin at its centre, and rests on the table until it is placed elsewhere."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from manipkit.geometry import poses
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.scene.bodies import Body, Mjcf
from manipkit.scene.objects import Bounds, Grasps

Color = str | Sequence[float]
"""The name of one of `COLORS`, or red, green and blue from 0 to 1."""

COLORS = {
    "red": (0.82, 0.13, 0.12),
    "green": (0.15, 0.65, 0.25),
    "blue": (0.13, 0.32, 0.85),
    "yellow": (0.95, 0.83, 0.12),
    "orange": (0.97, 0.5, 0.08),
    "purple": (0.52, 0.2, 0.72),
    "pink": (0.97, 0.55, 0.72),
    "brown": (0.42, 0.26, 0.13),
    "white": (0.95, 0.95, 0.93),
    "gray": (0.5, 0.5, 0.52),
    "black": (0.08, 0.08, 0.09),
}

_MIN_SIZE_M = 0.001
_MAX_SIZE_M = 1.0
_DENSITY_KG_M3 = 700.0  # About that of beech.
_TORSIONAL_FRICTION_M = 0.008
_ROLLING_FRICTION_M = 0.0002
# A contact's stiffness goes with the mass, so at MuJoCo's usual solimp the pads would sink into a light object.
# The contact starts soft, and stiffens over a millimetre. One that is stiff at once makes a sliding object hop.
# One that stiffens late and steeply makes a grasp chatter.
_SOLIMP = (0.0, 0.995, 0.0012, 0.6, 4.0)
# The arena's integrator treats contacts implicitly, so they can be this stiff. In softer ones a held object creeps.
# The damping ratio keeps an object that is dropped from bouncing.
_SOLREF = (0.001, 4.0)


class Shape(Body):
    """An object that is made of MuJoCo's primitive geoms."""

    _is_round = False
    """Whether the upright shape is the same from every side."""

    def __init__(
        self,
        noun: str,
        half_size: Sequence[float],
        color: Color,
        *,
        mass: float | None = None,
        friction: float = 1.0,
        fixed: bool = False,
        name: str | None = None,
        words: str | None = None,
    ) -> None:
        """Take the options that all shapes share.

        Args:
            noun: The word for the shape, such as "cube".
            half_size: Half of the shape's extent along x, y and z, in metres.
            color: The name of one of `COLORS`, or red, green and blue from 0 to 1.
            mass: The mass in kilograms. By default the shape is made of wood.
            friction: The coefficient of sliding friction, against anything.
            fixed: Whether the shape stays where it is placed, and cannot be pushed.
            name: The name in the model and in observations. By default that is made from the words.
            words: The words for the shape in an instruction. By default they are the colour's name and the noun.
        """
        super().__init__(words or (f"{color} {noun}" if isinstance(color, str) else noun), name)
        self._half_size = np.array(half_size, float)
        if (mass is not None and not mass > 0) or not friction >= 0:
            raise UsageError(f"The {noun} needs a mass above 0 and a friction of 0 or more, not {mass} and {friction}.")
        self._rgba = (*_as_rgb(color), 1.0)
        self._mass = mass
        self._friction = friction
        self.is_free = not fixed
        self.is_graspable = not fixed

    def mjcf(self) -> Mjcf:
        """Write the shape's body, resting on the table."""
        root = ElementTree.Element("mujoco")
        worldbody = ElementTree.SubElement(root, "worldbody")
        body = add_element(worldbody, "body", name=self.name, pos=(0, 0, self._half_size[2]))
        if self.is_free:
            add_element(body, "freejoint", name=self.name)
        geoms = self._geoms()
        for number, geom in enumerate(geoms):
            name = self.name if number == 0 else f"{self.name}_{number}"
            attributes = {"rgba": self._rgba} | self._physics(len(geoms)) | geom
            add_element(body, "geom", name=name, **attributes)
        return Mjcf(root, {})

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box that the shape was made to fit."""
        return Bounds(np.zeros(3), self._half_size)

    def center(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) position of the shape's origin, which is its centre."""
        return self.position(state).copy()

    def radius(self, state: np.ndarray) -> np.ndarray:
        """Give a round shape's own radius, or half of the diagonal of a box's footprint, in metres."""
        return self._half_size[0] if self._is_round else super().radius(state)

    def half_extent(self, state: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Give half of the (worlds,) extent of a cylinder if the shape is round, and otherwise that of a box."""
        if not self._is_round:
            return super().half_extent(state, directions)
        radius, _, half_height = self._half_size
        return radius * np.linalg.norm(directions[..., :2], axis=-1) + half_height * np.abs(directions[..., 2])

    @abstractmethod
    def _geoms(self) -> list[dict[str, Any]]:
        """Give the MJCF attributes of each geom. It has the shape's colour and physics unless they say otherwise."""

    def _physics(self, geom_count: int) -> dict[str, Any]:
        weight = {"density": _DENSITY_KG_M3} if self._mass is None else {"mass": self._mass / geom_count}
        return contact_attributes(self._friction) | weight


class Box(Shape):
    """A cube or a block."""

    def __init__(self, size: float | Sequence[float] = 0.04, color: Color = "red", **options: Any) -> None:
        """Make a cube with sides of `size` metres, or a block of the sizes (x, y, z). `Shape` lists the options."""
        if np.shape(size) not in ((), (3,)):
            raise UsageError(f"A box's size is one number or three, and not {size!r}.")
        sides = np.broadcast_to(size, 3)
        check_lengths("box", size=sides)
        noun = "cube" if (sides == sides[0]).all() else "block"
        super().__init__(noun, (sides / 2).tolist(), color, **options)

    def _geoms(self) -> list[dict[str, Any]]:
        return [{"type": "box", "size": self._half_size}]


class Ball(Shape):
    """A sphere, which a little rolling friction brings to rest."""

    _is_round = True

    def __init__(self, radius: float = 0.02, color: Color = "red", **options: Any) -> None:
        """Make a ball of this radius, in metres. `Shape` lists the options."""
        check_lengths("ball", radius=radius)
        super().__init__("ball", (radius, radius, radius), color, **options)

    def half_extent(self, state: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Give the ball's radius, which is the same in every direction."""
        return np.full(directions.shape[:-1], self._half_size[0])

    def grasps(self, state: np.ndarray) -> Grasps:
        """Give grasps along the world's axes, which do not change as the ball rolls."""
        return super().grasps(state)._replace(closing_axes=np.broadcast_to(np.eye(3), (len(state), 3, 3)))

    def _geoms(self) -> list[dict[str, Any]]:
        return [{"type": "sphere", "size": self._half_size[0], "condim": 6}]


class Cylinder(Shape):
    """An upright cylinder, such as a can or a puck."""

    _is_round = True

    def __init__(self, radius: float = 0.02, height: float = 0.06, color: Color = "red", **options: Any) -> None:
        """Make a cylinder of this radius and height, in metres. `Shape` lists the options."""
        check_lengths("cylinder", radius=radius, height=height)
        super().__init__("cylinder", (radius, radius, height / 2), color, **options)

    def _geoms(self) -> list[dict[str, Any]]:
        radius, _, half_height = self._half_size
        return [{"type": "cylinder", "size": (radius, half_height)}]


class Bowl(Shape):
    """An open, round container with a flat floor and a wall that leans outwards."""

    _is_round = True
    _THICKNESS_M = 0.005
    _WALL_SEGMENTS = 16
    _WALL_LEAN_RAD = 0.35

    def __init__(self, radius: float = 0.07, height: float = 0.04, color: Color = "white", **options: Any) -> None:
        """Make a bowl with this outer radius at the rim and this height, in metres. `Shape` lists the options."""
        check_lengths("bowl", radius=radius, height=height)
        super().__init__("bowl", (radius, radius, height / 2), color, **options)
        self._floor_radius = radius - height * math.tan(self._WALL_LEAN_RAD)
        if self._floor_radius < 2 * self._THICKNESS_M or height < 2 * self._THICKNESS_M:
            raise UsageError(f"A bowl of radius {radius} m and height {height} m has no room inside. Make it wider.")

    def floor_height(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) height of the top of the bowl's floor."""
        return self.bottom(state) + self._THICKNESS_M

    def _geoms(self) -> list[dict[str, Any]]:
        """MuJoCo collides only convex shapes, so the wall is a ring of flat boxes."""
        rim_radius, _, half_height = self._half_size
        half_thickness = self._THICKNESS_M / 2
        floor_center = (0, 0, half_thickness - half_height)
        geoms: list[dict[str, Any]] = [
            {"type": "cylinder", "pos": floor_center, "size": (self._floor_radius, half_thickness)}
        ]

        wall_radius = (rim_radius + self._floor_radius) / 2 - half_thickness
        half_width = rim_radius * math.tan(math.pi / self._WALL_SEGMENTS)
        # The wall starts a little above the table, so that the bowl rests on its floor alone.
        half_length = (half_height - half_thickness / 2) / math.cos(self._WALL_LEAN_RAD)
        lean = poses.from_rotvec([0, self._WALL_LEAN_RAD, 0])
        for angle in np.arange(self._WALL_SEGMENTS) * math.tau / self._WALL_SEGMENTS:
            position = np.array([wall_radius * math.cos(angle), wall_radius * math.sin(angle), half_thickness / 4])
            orientation = poses.compose(poses.from_yaw(angle), lean)
            # They are rounded so that the scene's text is the same under any maths library.
            geom = {"pos": position.round(6), "quat": orientation.round(6)}
            geoms.append({"type": "box", "size": np.round([half_thickness, half_width, half_length], 6), **geom})
        return geoms


class Marker(Shape):
    """A goal, which nothing collides with: a flat disc on the table, or a point in the air.

    Cameras see a disc, as they would a sticker. They do not see a point in the air, but `render()` shows it.
    """

    _is_round = True
    _DISC_HALF_THICKNESS_M = 0.0005
    _OPACITY_FOR_PEOPLE = 0.45

    def __init__(
        self,
        radius: float = 0.04,
        color: Color = "green",
        *,
        floating: bool = False,
        name: str | None = None,
        words: str | None = None,
    ) -> None:
        """Make a disc of this radius in metres, or with `floating` a point that is shown as a ball of this radius."""
        check_lengths("marker", radius=radius)
        half_height = radius if floating else self._DISC_HALF_THICKNESS_M
        super().__init__("goal", (radius, radius, half_height), color, fixed=True, name=name, words=words)
        self.is_floating = floating
        self.rgba_for_people = (*self._rgba[:3], self._OPACITY_FOR_PEOPLE)
        if floating:
            self._rgba = (*self._rgba[:3], 0.0)

    def color_groups(self) -> list[list[int]]:
        """Leave a floating marker out of a random appearance, since cameras do not see such a marker."""
        return [] if self.is_floating else super().color_groups()

    def _geoms(self) -> list[dict[str, Any]]:
        radius, _, half_height = self._half_size
        if self.is_floating:
            return [{"type": "sphere", "size": radius}]
        return [{"type": "cylinder", "size": (radius, half_height)}]

    def _physics(self, geom_count: int) -> dict[str, Any]:
        return {"contype": 0, "conaffinity": 0}


def contact_attributes(sliding_friction: float, rolling_friction_m: float = _ROLLING_FRICTION_M) -> dict[str, Any]:
    """Give the MJCF attributes with which a geom rests still on the table, and does not creep in a grasp."""
    friction = (sliding_friction, _TORSIONAL_FRICTION_M, rolling_friction_m)
    # The priority makes the geom's own friction and stiffness hold against the table and the pads.
    return {"priority": 1, "condim": 4, "friction": friction, "solimp": _SOLIMP, "solref": _SOLREF}


def check_lengths(noun: str, **lengths: Any) -> None:
    """Refuse any of these named lengths of a shape that is not a number of metres which fits on a table."""
    for name, length in lengths.items():
        values = np.asarray(length)
        if values.dtype.kind not in "iuf" or not ((values >= _MIN_SIZE_M) & (values <= _MAX_SIZE_M)).all():
            raise UsageError(f"A {noun}'s {name} cannot be {values.tolist()!r}. Give it in metres, from 0.001 to 1.")


def _as_rgb(color: Color) -> tuple[float, ...]:
    if isinstance(color, str):
        if color not in COLORS:
            raise unknown_name_error("colour", color, COLORS)
        return COLORS[color]
    if np.shape(color) != (3,) or not all(0 <= channel <= 1 for channel in color):
        raise UsageError(f"A colour is a name, or red, green and blue from 0 to 1, and not {color!r}.")
    return tuple(color)


def add_element(parent: ElementTree.Element, tag: str, **attributes: Any) -> ElementTree.Element:
    """Add an element to MJCF. An attribute's value may be a text, a number or an array."""
    texts = {name: " ".join(map(str, np.ravel(value).tolist())) for name, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, texts)
