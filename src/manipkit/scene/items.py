"""Objects whose kind, size, colour, mass and friction differ from episode to episode."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from manipkit.geometry import poses
from manipkit.robots.arm import Fields
from manipkit.robots.robot import Robot
from manipkit.robots.table import TABLE_HEIGHT_M
from manipkit.runtime.errors import UsageError
from manipkit.scene.bodies import Body, Mjcf
from manipkit.scene.geom_pool import GeomPool, pool_of
from manipkit.scene.item_checks import Names, checked_kinds, checked_names, checked_scale, checked_size
from manipkit.scene.item_pairs import ITEM_COLORS, Pair, draw_pair
from manipkit.scene.kinds import FLOOR_THICKNESS_M, GRASPABLE, KINDS, Kind, Outline, Span
from manipkit.scene.objects import Bounds, Grasps
from manipkit.scene.ranges import dr_scale_of, draw_from
from manipkit.scene.shapes import COLORS, add_element, contact_attributes
from manipkit.sim.mujoco.physics import ModelParameters

_MAX_HAND_WIDTH_M = 0.085
_MAX_HAND_WIDTH_PER_SCALE_M = 0.15  # A small arm with a wide gripper still needs items that fit into its workspace.
_ROLLING_FRICTION_M = 0.001
_ROLLING_TYPES = ("sphere", "cylinder")
_MAX_UPRIGHT_TILT_RAD = 0.35
_ON_ITS_SIDE = (math.sqrt(0.5), -math.sqrt(0.5), 0.0, 0.0)  # The item's z axis points along the world's y.
_UPRIGHT = (1.0, 0.0, 0.0, 0.0)

_COLOR_NAMES = tuple(COLORS)
_RGBA = np.array([(*rgb, 1.0) for rgb in COLORS.values()])
_RECORD = np.dtype(
    [
        ("kind", "i8"),  # An index into the item's `kinds`.
        ("color", "i8"),  # An index into `COLORS`.
        ("half_size", "f8", 3),
        ("mass_factor", "f8"),
        ("friction_factor", "f8"),
        ("is_settled", "i8"),  # 1 once the task has drawn the item, after which no other item can take its words.
    ]
)


def hand_width(robot: Robot) -> float:
    """Give the length in metres to which items are sized: the gripper's widest opening, within what suits the arm."""
    fingers = robot.tool.fingers
    opening = fingers.max_width_m if fingers else math.inf
    return min(opening, _MAX_HAND_WIDTH_M, _MAX_HAND_WIDTH_PER_SCALE_M * robot.scale)


class Item(Body):
    """An object that each episode draws anew, before the task's `reset`. Its origin is the centre of its bounds.

    No two items of an episode have the same words, and they often share a colour or a kind.

    Attributes:
        kinds: The names of the kinds that the item can take.
        is_target: Whether the instruction is about this item.
    """

    def __init__(
        self,
        kinds: str | Kind | Sequence[str | Kind] = GRASPABLE,
        colors: Names = ITEM_COLORS,
        *,
        scale: float | Span = 1.0,
        friction: float = 1.0,
        target: bool = False,
        fixed: bool = False,
        name: str | None = None,
    ) -> None:
        """Say what the item can be.

        Args:
            kinds: The kinds to draw from, such as "mug", `GRASPABLE` or `CONTAINERS`. Each is a name, or a `Kind` of
                your own.
            colors: The names of the colours to draw from.
            scale: A factor on the size that suits the robot, or a range (low, high) of factors. A container keeps its
                height, so that the gripper still reaches its floor.
            friction: The nominal coefficient of sliding friction, against anything.
            target: Whether the instruction is about this item. Only a target takes a held-out colour and kind.
            fixed: Whether the item stays where it is placed, and cannot be pushed.
            name: The name in the model and in observations. By default that is "target" or "item".
        """
        super().__init__("target" if target else "item", name)
        if not 0 <= friction < math.inf:
            raise UsageError(f"An item needs a friction of 0 or more, and not {friction}.")
        self._kinds = checked_kinds(kinds)
        self.kinds = tuple(kind.name for kind in self._kinds)
        self.is_target = target
        self.is_free = not fixed
        self.is_graspable = not fixed
        self._colors = checked_names("colour", colors, _COLOR_NAMES)
        self._scale = checked_scale(scale)
        self._friction = friction

    def join(self, robot: Robot, neighbors: Sequence[Body], takes_held_out_pair: bool) -> None:
        """Take the robot to be sized to, and the objects to be told apart from. The scene calls this."""
        self._hand_width = hand_width(robot)
        self._neighbors = neighbors
        self._takes_held_out_pair = takes_held_out_pair

    # What a task calls in `reset`.

    def draw(
        self,
        setup: np.ndarray,
        rng: np.random.Generator,
        *,
        kinds: Names | None = None,
        colors: Names | None = None,
        scale: float | Span | None = None,
        size: Sequence[float] | None = None,
        distinct: bool = True,
    ) -> None:
        """Draw the item again within narrower limits, and stand it upright. Call this before placing any item.

        Args:
            setup: The episode's set-up, which is changed.
            rng: The episode's random generator.
            kinds: Some of the item's kinds, or None for all.
            colors: The names of colours, or None for the item's own.
            scale: A factor on the size, or a range of factors, in place of the item's own.
            size: The exact length, width and height in metres, in place of drawn ones.
            distinct: Whether the item's words must differ from those of every other object.

        Raises:
            UsageError: Every colour and kind that is asked for is held out, or taken by an item that was drawn before.
        """
        options = self._own_pairs
        if kinds is not None or colors is not None:
            options = self._pairs(kinds, self._colors if colors is None else colors)
        others = [other for other in self._neighbors if isinstance(other, Item) and other is not self]
        rivals = [other for other in others if other._record(setup)["is_settled"]] if distinct else []
        self._draw_pair(setup, rng, options, others, rivals)
        self._draw_size(setup, rng, self._scale if scale is None else checked_scale(scale), size)
        self._record(setup)["is_settled"] = 1

        for other in others:
            if distinct and other._pair(setup).meaning == self._pair(setup).meaning:
                other.draw_among(setup, rng, [self, *(third for third in others if third is not other)])

    def lay_down(self, setup: np.ndarray) -> None:
        """Lay the item on its side, with its top towards +y at a yaw of 0. `place` and `scatter` leave it lying."""
        pose = self.pose(setup)
        pose[2] = TABLE_HEIGHT_M + self._record(setup)["half_size"][1]
        pose[3:] = _ON_ITS_SIDE

    def place(self, setup: np.ndarray, position: ArrayLike, yaw: float | None = None) -> None:
        """Set the item's position, and perhaps the yaw, in one episode's set-up."""
        is_lying = self._is_tilted(setup)
        super().place(setup, position, yaw)
        if is_lying and yaw is not None:
            self.pose(setup)[3:] = poses.compose(poses.from_yaw(yaw), _ON_ITS_SIDE)

    # What the item is in an episode.

    def kind(self, setup: np.ndarray) -> str:
        """Give the name of the item's kind in one episode."""
        return self._pair(setup).kind.name

    def color(self, setup: np.ndarray) -> str:
        """Give the name of the item's colour in one episode."""
        return self._pair(setup).color

    def is_kind(self, state: np.ndarray, kinds: Names) -> np.ndarray:
        """Mark the worlds in which the item has one of these kinds."""
        names = checked_names("kind", kinds, (*KINDS, *self.kinds))
        return np.array([kind.name in names for kind in self._kinds])[self._record(state)["kind"]]

    def kind_one_hot(self, state: np.ndarray) -> np.ndarray:
        """Give (worlds, kinds) values that are 1 for the item's kind among `kinds`, and otherwise 0."""
        return self._one_hots[self._record(state)["kind"]]

    def rgb(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) red, green and blue of the item's named colour, from 0 to 1."""
        return _RGBA[self._record(state)["color"], :3]

    def size(self, state: np.ndarray) -> np.ndarray:
        """Give the item's (worlds, 3) length, width and height, in metres."""
        return 2 * self._record(state)["half_size"]

    def mass(self, state: np.ndarray) -> np.ndarray:
        """Give the item's (worlds,) mass, in kilograms."""
        record = self._record(state)
        return record["mass_factor"] * self._densities[record["kind"]] * self.size(state).prod(axis=-1)

    def description(self, setup: np.ndarray | None = None) -> str:
        """Give the item's colour and kind in one episode, such as "red mug"."""
        return super().description() if setup is None else self.synonyms(setup)[0]

    def synonyms(self, setup: np.ndarray) -> list[str]:
        """Give the item's colour with each word for its kind."""
        color, kind = self._pair(setup)
        return [f"{color} {noun}" for noun in kind.nouns]

    def preposition(self, setup: np.ndarray) -> str:
        """Say whether things lie "in" or "on" the item."""
        return self._pair(setup).kind.preposition or "on"

    # The item's geometry.

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around each episode's item."""
        return Bounds(np.zeros(3), self._record(state)["half_size"])

    def center(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) position of the item's origin, which is its centre."""
        return self.position(state).copy()

    def radius(self, state: np.ndarray) -> np.ndarray:
        """Give the radius of a circle around the item's footprint, standing or lying, in metres."""
        record = self._record(state)
        half_size = record["half_size"]
        is_box, _, is_sphere = self._outlines[record["kind"]].T
        standing = np.hypot(half_size[..., 0], np.where(is_box, half_size[..., 1], 0.0))
        is_lying = self._is_tilted(state) & ~is_sphere
        if not is_lying.any():
            return standing
        squares = half_size**2
        return np.where(is_lying, np.sqrt(squares.sum(axis=-1) - squares.min(axis=-1)), standing)

    def half_extent(self, state: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Give half of the (worlds,) extent of the item's outline along unit vectors of the item's frame."""
        record = self._record(state)
        half_size = record["half_size"]
        is_box, is_cylinder, _ = self._outlines[record["kind"]].T
        lengths = np.abs(directions)
        of_box = np.einsum("...i,...i->...", lengths, half_size)
        # A round outline is the box with its vertical edges rounded off.
        radius = half_size[..., 1]
        x = lengths[..., 0]
        y = lengths[..., 1]
        of_cylinder = of_box - radius * (x + y - np.hypot(x, y))
        return np.where(is_box, of_box, np.where(is_cylinder, of_cylinder, radius))

    def floor_height(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) height of the top of a container's floor."""
        return self.bottom(state) + FLOOR_THICKNESS_M

    def grasps(self, state: np.ndarray) -> Grasps:
        """Give the ways to hold the item from above, away from any handle. An unusable axis is infinitely wide.

        A round item's axes do not change as it spins or rolls.
        """
        record = self._record(state)
        kinds = record["kind"]
        half_size = record["half_size"]
        position, axes, widths = super().grasps(state)

        handle_offsets = np.where(self._has_handle[kinds], half_size[:, 0] - half_size[:, 1], 0.0)
        position -= handle_offsets[:, None] * axes[:, 0]

        _, is_cylinder, is_sphere = self._outlines[kinds].T
        is_round = (is_cylinder & ~self._has_handle[kinds]) | is_sphere
        is_rolling = is_round & is_cylinder & self._is_tilted(state)
        if is_rolling.any():
            axes[is_rolling] = _axes_about(axes[is_rolling, 2])
        axes[is_round & ~is_rolling] = np.eye(3)
        return Grasps(position, axes, np.where(self._is_closing_axis[kinds], widths, np.inf))

    # What the scene and its randomiser call.

    def fields(self) -> Fields:
        """Add a field that holds what the item is in an episode."""
        return [(self._field, _RECORD)]

    @cached_property
    def pair_count(self) -> int:
        """The number of colours and kinds that the item can take and that can be told apart."""
        return len({pair.meaning for pair in self._own_pairs})

    def draw_among(self, setup: np.ndarray, rng: np.random.Generator, others: Sequence["Item"]) -> None:
        """Draw the item's colour, kind and size within its own limits, with other words than these items have."""
        self._draw_pair(setup, rng, self._own_pairs, others, rivals=others)
        self._draw_size(setup, rng, self._scale, None)

    def set_material(self, setup: np.ndarray, mass_factor: float, friction_factor: float) -> None:
        """Set the factors on the item's nominal mass and sliding friction in one episode."""
        record = self._record(setup)
        record["mass_factor"] = mass_factor
        record["friction_factor"] = friction_factor

    def mjcf(self) -> Mjcf:
        """Write the item's body, as the largest of its kinds at a middling size."""
        kind = max(self._kinds, key=lambda kind: len(kind.geoms(0, 0, 0)))
        size = self._size_of(kind, self._scale, np.random.default_rng(0), dr_scale=0.0)
        root, body = self._body_element(size, kind.density_kg_m3)
        values = self._pool.values(np.array([self._kinds.index(kind)]), size[None], _RGBA[:1])
        for number, slot in enumerate(self._pool.slots):
            shape = {field.removeprefix("geom_"): rows[0, number].round(6) for field, rows in values.items()}
            can_roll = slot.type in _ROLLING_TYPES and any(kind.preposition is None for kind in self._kinds)
            physics = self._contact_attributes(can_roll) if slot.is_solid else {"contype": 0, "conaffinity": 0}
            add_element(body, "geom", name=f"{self.name}/{number}", type=slot.type, **shape, **physics)
        return Mjcf(root, {})

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give each episode's geoms, and the mass and friction of an item that can move."""
        parameters = self._geom_parameters(setups)
        if self.is_free:
            body = int(self.body_ids[0])
            mass = self.mass(setups)
            parameters["body_mass", body] = mass
            parameters["body_inertia", body] = mass[:, None] * _box_inertia_per_kg(self.size(setups))
            friction = np.tile(self.model.geom_friction[self._solid_range], (len(setups), 1, 1))
            friction[..., 0] *= self._record(setups)["friction_factor"][:, None]
            parameters["geom_friction", self._solid_range] = friction
        return parameters

    def _geom_parameters(self, setups: np.ndarray) -> dict[tuple[str, Any], np.ndarray]:
        record = self._record(setups)
        values = self._pool.values(record["kind"], self.size(setups), _RGBA[record["color"]])
        return {(field, self._geom_range): rows for field, rows in values.items()}

    def _body_element(
        self, size: np.ndarray, density: float, center_of_mass: ArrayLike = (0, 0, 0)
    ) -> tuple[ElementTree.Element, ElementTree.Element]:
        """Write the MJCF's root, and in it the body without its geoms."""
        root = ElementTree.Element("mujoco")
        worldbody = ElementTree.SubElement(root, "worldbody")
        body = add_element(worldbody, "body", name=self.name, pos=(0, 0, size[2] / 2))
        if self.is_free:
            add_element(body, "freejoint", name=self.name)
        mass = density * size.prod()
        add_element(body, "inertial", pos=center_of_mass, mass=mass, diaginertia=mass * _box_inertia_per_kg(size))
        return root, body

    def _contact_attributes(self, can_roll: bool) -> dict[str, Any]:
        if can_roll:
            return contact_attributes(self._friction, _ROLLING_FRICTION_M) | {"condim": 6}
        return contact_attributes(self._friction)

    def _pairs(self, kinds: Names | None, colors: Names) -> list[Pair]:
        """List the pairs of these kinds and colours that are held out, or that are not, as the item needs."""
        own_kinds = tuple(kind.name for kind in self._kinds)
        kinds = own_kinds if kinds is None else checked_names(f"kind of {self.name}", kinds, own_kinds)
        colors = checked_names("colour", colors, _COLOR_NAMES)
        pairs = [Pair(color, kind) for kind in self._kinds if kind.name in kinds for color in colors]
        options = [pair for pair in pairs if pair.is_held_out == self._takes_held_out_pair]
        if not options:
            problem = (
                "held_out=pairs needs a held-out pair" if self._takes_held_out_pair else "Held-out pairs are barred"
            )
            raise UsageError(
                f"{problem}, so {self.name} can be none of {', '.join(kinds)} in {', '.join(colors)}. "
                "Allow it more colours or kinds."
            )
        return options

    def _draw_pair(
        self,
        setup: np.ndarray,
        rng: np.random.Generator,
        options: Sequence[Pair],
        others: Sequence["Item"],
        rivals: Sequence["Item"],
    ) -> None:
        """Draw a colour and a kind that are often like those of `others`, and never mean the same as a rival's."""
        taken = {rival._pair(setup).meaning for rival in rivals} | self._fixed_meanings
        free_options = [pair for pair in options if pair.meaning not in taken]
        if not free_options:
            raise UsageError(
                f"Other objects have every colour and kind that {self.name} may take, so no instruction could pick it "
                "out. Allow it more colours or kinds."
            )
        color, kind = draw_pair(free_options, [other._pair(setup) for other in others], rng)
        record = self._record(setup)
        record["color"] = _COLOR_NAMES.index(color)
        record["kind"] = self._kinds.index(kind)

    def _draw_size(
        self, setup: np.ndarray, rng: np.random.Generator, scale: Span, size: Sequence[float] | None
    ) -> None:
        kind = self._pair(setup).kind
        lengths = self._size_of(kind, scale, rng, dr_scale_of(setup))
        if size is not None:
            lengths = checked_size(kind, size)
        self._record(setup)["half_size"] = lengths / 2
        pose = self.pose(setup)
        pose[2] = TABLE_HEIGHT_M + lengths[2] / 2
        pose[3:] = _UPRIGHT

    def _size_of(self, kind: Kind, scale: Span, rng: np.random.Generator, dr_scale: float) -> np.ndarray:
        """Draw a (3,) length, width and height in metres."""
        spans = (scale, kind.width, kind.height or kind.width, kind.elongation)
        factor, width, height, elongation = (draw_from(span, rng, dr_scale) for span in spans)
        if kind.height is None:
            height = width
        height_factor = 1.0 if kind.preposition else factor
        return self._hand_width * np.array([factor * width * elongation, factor * width, height_factor * height])

    def _record(self, state: np.ndarray) -> np.ndarray:
        return state[self._field]

    def _pair(self, setup: np.ndarray) -> Pair:
        record = self._record(setup)
        return Pair(_COLOR_NAMES[int(record["color"])], self._kinds[int(record["kind"])])

    def _is_tilted(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the item is neither upright nor upside down."""
        quat = self.orientation(state)
        cos_tilt = 1 - 2 * (quat[..., 1] ** 2 + quat[..., 2] ** 2)
        return np.abs(cos_tilt) < math.cos(_MAX_UPRIGHT_TILT_RAD)

    @property
    def _field(self) -> str:
        return f"{self.name}_item"

    @cached_property
    def _own_pairs(self) -> list[Pair]:
        return self._pairs(None, self._colors)

    @cached_property
    def _fixed_meanings(self) -> set[tuple[str, str]]:
        """The colours and kinds of the scene's objects that never change, such as a `Box`'s "red cube"."""
        meanings = set()
        for thing in self._neighbors:
            color, _, noun = thing.description().partition(" ")
            meanings |= {(color, kind.family) for kind in KINDS.values() if noun in kind.nouns}
        return meanings

    @cached_property
    def _pool(self) -> GeomPool:
        return pool_of(self._kinds)

    @cached_property
    def _geom_range(self) -> range:
        return range(self.geom_ids[0], self.geom_ids[-1] + 1)

    @cached_property
    def _solid_range(self) -> range:
        return self._geom_range[: np.count_nonzero(self.model.geom_contype[self.geom_ids])]

    # Each of these tables has a row for each of the item's kinds.

    @cached_property
    def _outlines(self) -> np.ndarray:
        return np.array([[kind.outline is outline for outline in Outline] for kind in self._kinds])

    @cached_property
    def _has_handle(self) -> np.ndarray:
        return np.array([kind.has_handle for kind in self._kinds])

    @cached_property
    def _is_closing_axis(self) -> np.ndarray:
        return np.array([[axis in kind.closing_axes for axis in "xyz"] for kind in self._kinds])

    @cached_property
    def _densities(self) -> np.ndarray:
        return np.array([kind.density_kg_m3 for kind in self._kinds])

    @cached_property
    def _one_hots(self) -> np.ndarray:
        return np.array([[float(kind.name == name) for name in self.kinds] for kind in self._kinds])


def _axes_about(long_axes: np.ndarray) -> np.ndarray:
    """Give (worlds, 3, 3) frames whose first rows are level, and whose last are these tilted axes."""
    level = np.cross((0.0, 0.0, 1.0), long_axes)
    level /= np.linalg.norm(level, axis=1, keepdims=True)
    return np.stack([level, np.cross(long_axes, level), long_axes], axis=1)


def _box_inertia_per_kg(size: np.ndarray) -> np.ndarray:
    squares = size**2
    return (squares.sum(axis=-1, keepdims=True) - squares) / 12
