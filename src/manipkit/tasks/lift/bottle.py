"""The bottle's model. Its origin is where it is grasped, at a fixed depth under its cap."""

from typing import Annotated

import numpy as np

from manipkit.robots.cell import TABLE_HEIGHT
from manipkit.sim.mujoco.physics import Parameters
from manipkit.world.arm.randomisation import Material, scaled
from manipkit.world.arm.ranges import Pair, within
from manipkit.world.arm.rig import Rig

TOP_M, _SHOULDER_M = 0.055, 0.02  # Above the origin.
BOTTLE = np.dtype([(name, "f8") for name in ("radius_m", "height_m", "mass_kg", "friction", "softness_s")])
COLOURS = (("bottle_body", "bottle_shoulder", "bottle_neck"), ("bottle_cap",))


class BottleRanges(Material):
    radius_m: Annotated[Pair, within(0.012, 0.04)]
    height_m: Annotated[Pair, within(0.1, 0.22)]

    def draw(self, rng: np.random.Generator, scale: float) -> tuple[float, ...]:
        return tuple(scaled(getattr(self, name), rng, scale) for name in BOTTLE.names or ())

    def mjcf(self) -> str:
        """At its largest, since MuJoCo works out its bounding boxes only once."""
        radius, foot = self.radius_m[1], TOP_M - self.height_m[1]
        return f"""
<mujoco>
  <default>
    <!-- A contact's stiffness goes with the mass, so at the usual solimp the pads would sink into a light bottle. -->
    <default class="bottle">
      <geom type="cylinder" rgba="0.15 0.5 0.75 1" priority="1" condim="4" friction="1 0.008"
            solimp="0.98 0.995 0.001"/>
    </default>
  </default>
  <worldbody>
    <body name="bottle" pos="0 0 {TABLE_HEIGHT - foot}" childclass="bottle">
      <!-- The damping stands for rolling resistance, and is too slight to slow anything else. -->
      <joint name="bottle" type="free" damping="0.0003"/>
      <inertial pos="0 0 -0.0287" mass="0.2" diaginertia="3e-4 3e-4 6e-5"/>
      <geom name="bottle_body" pos="0 0 {(_SHOULDER_M + foot) / 2}" size="{radius} {(_SHOULDER_M - foot) / 2}"/>
      <geom name="bottle_shoulder" type="ellipsoid" pos="0 0 {_SHOULDER_M}" size="{radius} {radius} 0.017"
            contype="0" conaffinity="0"/>
      <geom name="bottle_neck" pos="0 0 0.036" size="0.0095 0.008" contype="0" conaffinity="0"/>
      <geom name="bottle_cap" pos="0 0 {TOP_M - 0.006}" size="0.012 0.006" rgba="0.9 0.2 0.15 1"/>
    </body>
    <body name="goal" mocap="true">
      <geom name="goal" size="0.02" rgba="0.2 0.85 0.3 0" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <sensor>
    <contact name="left_pad" geom1="tool/left_pad" body2="bottle" data="force" reduce="netforce"/>
    <contact name="right_pad" geom1="tool/right_pad" body2="bottle" data="force" reduce="netforce"/>
    <contact name="on_table" body1="table" body2="bottle" data="found"/>
  </sensor>
</mujoco>
"""


def parameters(rig: Rig, bottles: np.ndarray) -> Parameters:
    """Inertia does not follow a change of size, so it is given too: that of a solid cylinder."""
    radius, height, mass, friction, softness = (bottles[name] for name in BOTTLE.names or ())
    body, shoulder, cap = (rig.model.geom(f"bottle_{part}").id for part in ("body", "shoulder", "cap"))
    bottle, half, zero = rig.model.body("bottle").id, (height - TOP_M + _SHOULDER_M) / 2, np.zeros(len(bottles))
    tilting = mass * (3 * radius**2 + 4 * half**2) / 12
    columns = {
        ("geom_size", body): (radius, half, zero),
        ("geom_pos", body): (zero, zero, _SHOULDER_M - half),
        ("geom_size", shoulder): (radius, radius, zero + rig.model.geom_size[shoulder, 2]),
        ("body_inertia", bottle): (tilting, tilting, mass * radius**2 / 2),
        **{
            ("geom_friction", geom): (friction, *(zero + each for each in rig.model.geom_friction[geom, 1:]))
            for geom in (body, cap)
        },
        **{("geom_solref", geom): (softness, zero + 1) for geom in (body, cap)},
    }
    return {("body_mass", bottle): mass} | {key: np.stack(values, axis=1) for key, values in columns.items()}
