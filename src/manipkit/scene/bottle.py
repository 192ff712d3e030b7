"""A bottle whose size and material differ from episode to episode."""

from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from manipkit.robots.arm import Fields
from manipkit.scene.bodies import MjcfObject
from manipkit.scene.fitting import scale_mjcf
from manipkit.scene.objects import Bounds
from manipkit.scene.ranges import Pair, Ranges, draw_from, within
from manipkit.sim.mujoco.physics import ModelParameters

# An episode draws these in this order, and datasets store the names, so both are frozen.
_DRAWN_NAMES = ("radius_m", "height_m", "mass_kg", "friction", "softness_s")


class BottleRanges(Ranges):
    """The ranges of the bottle's size and material, for a bottle of full size."""

    mass_kg: Annotated[Pair, within(0.005, 3)]
    friction: Annotated[Pair, within(0.05, 3)]
    softness_s: Annotated[Pair, within(0.01, 0.1)]
    """The time constant of the bottle's contacts."""
    radius_m: Annotated[Pair, within(0.012, 0.04)]
    height_m: Annotated[Pair, within(0.1, 0.22)]


class _GeomIds(NamedTuple):
    body: int
    shoulder: int
    neck: int
    cap: int


class Bottle(MjcfObject):
    """A bottle whose size and material each episode draws. The origin is the grasp point, under the cap.

    Attributes:
        size: The factor on the bottle's lengths, which is 1 at full size. The mass goes with its square.
        top_m: The height of the top of the cap above the origin, in metres.
    """

    TOP_M = 0.055
    """The value of `top_m` at full size."""
    _SHOULDER_M = 0.02
    _ROLLING_DAMPING = 0.0003

    def __init__(self, ranges: BottleRanges, size: float = 1.0) -> None:
        """Make the largest bottle that the ranges allow, since MuJoCo works out bounding boxes only once."""
        self.size = size
        self.top_m = size * self.TOP_M
        radius = max(ranges.radius_m)
        foot = self.TOP_M - max(ranges.height_m)
        shoulder = self._SHOULDER_M
        mjcf = f"""
<mujoco>
  <default>
    <!-- A contact's stiffness goes with the mass, so at the usual solimp the pads would sink into a light bottle. -->
    <default class="bottle">
      <geom type="cylinder" rgba="0.15 0.5 0.75 1" priority="1" condim="4" friction="1 0.008"
            solimp="0.98 0.995 0.001"/>
    </default>
  </default>
  <worldbody>
    <body name="bottle" pos="0 0 {-foot}" childclass="bottle">
      <!-- The damping stands for rolling resistance, and is too slight to slow anything else. -->
      <joint name="bottle" type="free" damping="{self._ROLLING_DAMPING * size**4}"/>
      <inertial pos="0 0 -0.0287" mass="0.2" diaginertia="3e-4 3e-4 6e-5"/>
      <geom name="bottle_body" pos="0 0 {(shoulder + foot) / 2}" size="{radius} {(shoulder - foot) / 2}"/>
      <geom name="bottle_shoulder" type="ellipsoid" pos="0 0 {shoulder}" size="{radius} {radius} 0.017"
            contype="0" conaffinity="0"/>
      <geom name="bottle_neck" pos="0 0 0.036" size="0.0095 0.008" contype="0" conaffinity="0"/>
      <geom name="bottle_cap" pos="0 0 {self.TOP_M - 0.006}" size="0.012 0.006" rgba="0.9 0.2 0.15 1"/>
    </body>
  </worldbody>
</mujoco>
"""
        super().__init__(scale_mjcf(mjcf, size))
        self._ranges = ranges

    def fields(self) -> Fields:
        """Add the field `bottle`, which holds the bottle's size and material."""
        return [("bottle", np.dtype([(name, "f8") for name in _DRAWN_NAMES]))]

    def draw(self, setup: np.ndarray, rng: np.random.Generator, scale: float) -> None:
        """Draw the bottle's size and material into one set-up. A `scale` below 1 narrows the ranges."""
        drawn = setup["bottle"]
        for name in _DRAWN_NAMES:
            drawn[name] = draw_from(getattr(self._ranges, name), rng, scale)
        drawn["radius_m"] *= self.size
        drawn["height_m"] *= self.size
        drawn["mass_kg"] *= self.size**2

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around each episode's bottle, as (worlds, 3) arrays in the bottle's frame, in metres."""
        radius = state["bottle"]["radius_m"]
        half_height = state["bottle"]["height_m"] / 2
        center = np.multiply.outer(self.top_m - half_height, (0.0, 0.0, 1.0))
        return Bounds(center, np.stack([radius, radius, half_height], axis=-1))

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give each episode's size and material. Inertia does not follow a size, so is set to a solid cylinder's."""
        model = self.model
        body_id = model.body("bottle").id
        geoms = self._geoms
        drawn = setups["bottle"]
        radius = drawn["radius_m"]
        mass = drawn["mass_kg"]
        shoulder = self.size * self._SHOULDER_M
        half_height = (drawn["height_m"] - self.top_m + shoulder) / 2
        tilting_inertia = mass * (3 * radius**2 + 4 * half_height**2) / 12

        def rows(*columns: Any) -> np.ndarray:
            values = np.empty((len(setups), len(columns)))
            for index, column in enumerate(columns):
                values[:, index] = column
            return values

        friction = rows(drawn["friction"], *model.geom_friction[geoms.body, 1:])
        solref = rows(drawn["softness_s"], 1)
        return {
            ("body_mass", body_id): mass,
            ("geom_size", geoms.body): rows(radius, half_height, 0),
            ("geom_pos", geoms.body): rows(0, 0, shoulder - half_height),
            ("geom_size", geoms.shoulder): rows(radius, radius, model.geom_size[geoms.shoulder, 2]),
            ("body_inertia", body_id): rows(tilting_inertia, tilting_inertia, mass * radius**2 / 2),
            ("geom_friction", geoms.body): friction,
            ("geom_friction", geoms.cap): friction,
            ("geom_solref", geoms.body): solref,
            ("geom_solref", geoms.cap): solref,
        }

    def color_groups(self) -> list[list[int]]:
        """Tint the cap apart from the rest."""
        geoms = self._geoms
        return [[geoms.body, geoms.shoulder, geoms.neck], [geoms.cap]]

    @cached_property
    def _geoms(self) -> _GeomIds:
        model = self.model
        return _GeomIds(
            body=model.geom("bottle_body").id,
            shoulder=model.geom("bottle_shoulder").id,
            neck=model.geom("bottle_neck").id,
            cap=model.geom("bottle_cap").id,
        )
