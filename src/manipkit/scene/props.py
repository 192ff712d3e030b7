"""What buttons, knobs and chests of drawers share: each episode draws their size, resistance and colours."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from manipkit.robots.arm import Fields
from manipkit.robots.robot import Robot
from manipkit.runtime.errors import UsageError
from manipkit.scene.bodies import MjcfObject
from manipkit.scene.choice import Choice
from manipkit.scene.fitting import scale_mjcf
from manipkit.scene.objects import Bounds
from manipkit.scene.parts import Part
from manipkit.scene.ranges import dr_scale_of
from manipkit.scene.shapes import COLORS
from manipkit.sim.mujoco.physics import ModelParameters

PART_COLORS = ("red", "green", "blue", "yellow", "orange", "purple", "pink")
"""The colours of the parts. They stand out from the props' housings, and from the table."""

_SIZE_SHARE = 0.08  # An episode's prop is larger or smaller than the nominal one by up to this share.
_RESISTANCE_SHARE = 0.5  # The same for the stiffness and the friction of its joints.
_SIZES = (0.5, 3.0)
_GRIPPER_WIDTH_M = 0.06  # Props of size 1 suit a gripper that opens this far.
_LARGEST_FITTED_SIZE = 1.3  # In a taller chest, a Panda's short fingers would not reach the floor of a drawer.


class Prop(MjcfObject):
    """A fixed object with moving parts. Each part has a colour of its own, by which instructions name the part.

    A subclass writes the MJCF at size 1. Every body has its origin at the prop's, so that scaling the geoms about that
    point scales the whole. For a part named NAME, the joint and the site have that name, and the geom NAME is coloured.

    Attributes:
        size: The nominal factor on the prop's lengths.
    """

    def __init__(self, mjcf: str, noun: str, size: float, part_names: Sequence[str]) -> None:
        """Take the MJCF at size 1, the word for the prop, the nominal size, and the names of the parts."""
        smallest, largest = _SIZES
        if not smallest <= size <= largest:
            raise UsageError(f"A {noun}'s size is a factor from {smallest} to {largest}, and not {size}.")
        super().__init__(scale_mjcf(mjcf, size), noun, graspable=True)
        self.size = size
        self.part_names = tuple(part_names)

    def fields(self) -> Fields:
        """Add a field of the prop's name, with what an episode draws, and how far each joint has been either way."""
        parts = (len(self.part_names),)
        drawn = [("size_shift", "f8"), ("resistance_shifts", "f8", parts), ("colors", "i8", parts)]
        tracked = [("lowest", "f8", parts), ("highest", "f8", parts)]
        return [(self.name, np.dtype([*drawn, *tracked]))]

    def track(self, state: np.ndarray) -> None:
        """Note how far each joint has been either way. Call this in the task's `track`."""
        positions = state["qpos"][:, self._qpos_indices]
        record = state[self.name]
        record["lowest"] = np.minimum(record["lowest"], positions)
        record["highest"] = np.maximum(record["highest"], positions)

    def size_factors(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) size of each episode's prop, as a share of the nominal size."""
        return 1 + state[self.name]["size_shift"]

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around each episode's prop, with its joints at zero."""
        nominal = super().bounds(state)
        factors = self.size_factors(state)
        return Bounds(np.multiply.outer(factors, nominal.center), np.multiply.outer(factors, nominal.half_size))

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Scale the geoms, and the joints' springs and friction."""
        model = self.model
        factors = self.size_factors(setups)
        parameters = {}
        for geom in self.geom_ids.tolist():
            parameters["geom_size", geom] = np.outer(factors, model.geom_size[geom])
            parameters["geom_pos", geom] = np.outer(factors, model.geom_pos[geom])
        for index, name in enumerate(self.part_names):
            joint = model.joint(name)
            resistance = 1 + setups[self.name]["resistance_shifts"][:, index]
            parameters["jnt_stiffness", joint.id] = resistance * joint.stiffness[0]
            parameters["dof_frictionloss", int(joint.dofadr[0])] = resistance * joint.frictionloss[0]
        return parameters

    def colors(self, state: np.ndarray) -> Mapping[str, np.ndarray]:
        """Give each part the episode's colour."""
        palette = np.array([(*COLORS[color], 1.0) for color in PART_COLORS])
        drawn = palette[state[self.name]["colors"]]
        return {name: drawn[:, index] for index, name in enumerate(self.part_names)}

    @cached_property
    def _qpos_indices(self) -> list[int]:
        return [int(self.model.joint(name).qposadr[0]) for name in self.part_names]


class PropPart(Part):
    """A part of a `Prop`, which has the episode's size and colour, and knows how far it has been moved."""

    owner: Prop

    def __init__(self, owner: Prop, name: str, nouns: Sequence[str], width: float) -> None:
        """Take the prop, the part's name, the words for the part, and its width at size 1, in metres."""
        super().__init__(owner, name, name, width=owner.size * width)
        self._nouns = nouns
        self._index = owner.part_names.index(name)

    def color(self, setup: np.ndarray) -> str:
        """Name the part's colour in one episode."""
        return PART_COLORS[setup[self.owner.name]["colors"][self._index]]

    def description(self, setup: np.ndarray) -> str:
        """Give the part's colour and its noun, such as "red button"."""
        return self.synonyms(setup)[0]

    def synonyms(self, setup: np.ndarray) -> list[str]:
        """Give the part's colour with each of its nouns."""
        return [f"{self.color(setup)} {noun}" for noun in self._nouns]

    def lowest(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) lowest position that the joint has had in the episode."""
        return state[self.owner.name]["lowest"][:, self._index]

    def highest(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) highest position that the joint has had in the episode."""
        return state[self.owner.name]["highest"][:, self._index]

    def _size_factors(self, state: np.ndarray) -> np.ndarray:
        return self.owner.size_factors(state)


def prop_size(robot: Robot) -> float:
    """Give the size of the props that suit a robot's gripper."""
    if robot.tool.fingers is None:
        return 1.0
    return float(np.clip(robot.tool.fingers.max_width_m / _GRIPPER_WIDTH_M, 1.0, _LARGEST_FITTED_SIZE))


def draw_props(setup: np.ndarray, props: Sequence[Prop], rng: np.random.Generator) -> None:
    """Draw the props' sizes and resistances into one set-up, and give each of their parts another colour."""
    part_count = sum(len(prop.part_names) for prop in props)
    if part_count > len(PART_COLORS):
        raise UsageError(f"The props have {part_count} parts, and there are {len(PART_COLORS)} colours to tell apart.")
    scale = dr_scale_of(setup)
    colors = iter(rng.permutation(len(PART_COLORS)))
    for prop in props:
        record = setup[prop.name]
        record["size_shift"] = scale * _SIZE_SHARE * rng.uniform(-1, 1)
        record["resistance_shifts"] = scale * _RESISTANCE_SHARE * rng.uniform(-1, 1, len(prop.part_names))
        record["colors"] = [next(colors) for _ in prop.part_names]


def has_moved_another(state: np.ndarray, choice: Choice, limit: float) -> np.ndarray:
    """Mark the worlds in which a part that the episode did not pick has ever been farther from zero than `limit`."""
    has_moved = np.zeros(len(state), bool)
    for index, part in enumerate(choice.options):
        assert isinstance(part, PropPart)
        farthest = np.maximum(part.highest(state), -part.lowest(state))
        has_moved |= (farthest > limit) & (choice.index(state) != index)
    return has_moved
