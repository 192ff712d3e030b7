"""A push button and a rotary knob, each in a housing of its own that stands on the table."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from manipkit.scene.props import Prop, PropPart


class _RoundProp(Prop):
    def radius(self, state: np.ndarray) -> np.ndarray:
        """Give the radius of the round housing, in metres."""
        return self.bounds(state).half_size[..., 0]


class Button(_RoundProp):
    """A sprung button. The ring around its cap lights up once the cap has been pressed home, and stays lit.

    The ring is also a guard. Only a fingertip inside it presses the cap home, as no glancing blow can.
    """

    TRAVEL_M = 0.006
    """How far the cap goes down, at any size."""
    _SWITCHING_SHARE = 0.8  # Of the travel.
    _CAP_RADIUS_M = 0.018
    _RING_RADIUS_M = 0.0205  # To the middle of its wall.
    _RING_SEGMENTS = 12
    _DARK_RGBA = (0.3, 0.3, 0.32, 1.0)
    _LIT_RGBA = (1.0, 1.0, 0.8, 1.0)

    def __init__(self, name: str = "button", size: float = 1.0) -> None:
        """Make a button whose housing is 54 mm wide at size 1. Each button of a scene needs a name of its own."""
        cap = f"{name}_cap"
        self._ring = [f"{name}_ring{number}" for number in range(self._RING_SEGMENTS)]
        # MuJoCo collides only convex shapes, so the ring is made of boxes.
        ring = "".join(
            f'<frame euler="0 0 {360 * number / self._RING_SEGMENTS}">'
            f'<geom name="{geom}" type="box" pos="{self._RING_RADIUS_M} 0 0.021" size="0.002 0.006 0.005"/></frame>'
            for number, geom in enumerate(self._ring)
        )
        mjcf = f"""
<mujoco>
  <worldbody>
    <body name="{name}">
      <geom name="{name}_foot" type="cylinder" pos="0 0 0.003" size="0.027 0.003" rgba="0.1 0.1 0.11 1"/>
      <geom name="{name}_housing" type="cylinder" pos="0 0 0.011" size="0.025 0.005" rgba="0.17 0.17 0.19 1"/>
      {ring}
      <body name="{cap}">
        <!-- The spring is preloaded, so the cap takes 1.5 N to move and 3 N to press home. A limit's stiffness goes
             with the mass, so without the armature an arm would push the light cap through its stop. -->
        <joint name="{cap}" type="slide" axis="0 0 -1" range="0 {self.TRAVEL_M}" stiffness="250" springref="-0.006"
               damping="8" armature="0.2" solreflimit="0.005 1" solimplimit="0.99 0.999 0.001"/>
        <geom name="{cap}" type="cylinder" pos="0 0 0.022" size="{self._CAP_RADIUS_M} 0.006" mass="0.01"/>
        <site name="{cap}" pos="0 0 0.028" group="4"/>
      </body>
    </body>
  </worldbody>
  <contact><exclude body1="{name}" body2="{cap}"/></contact>
</mujoco>
"""
        super().__init__(mjcf, "button", size, [cap])

    @cached_property
    def cap(self) -> PropPart:
        """The part that is pressed."""
        return PropPart(self, self.part_names[0], ("button", "push button"), 2 * self._CAP_RADIUS_M)

    def is_lit(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the button has been pressed home."""
        return self.cap.highest(state) > self._SWITCHING_SHARE * self.TRAVEL_M

    def colors(self, state: np.ndarray) -> Mapping[str, np.ndarray]:
        """Colour the cap, and light the ring."""
        lamp = np.where(self.is_lit(state)[:, None], self._LIT_RGBA, self._DARK_RGBA)
        return {**super().colors(state), **dict.fromkeys(self._ring, lamp)}


class Knob(_RoundProp):
    """A knob like a cooker's, with a bar to hold it by. Friction keeps it where it is left.

    A white line on the bar is the pointer. The plate has a mark where the pointer starts, and one a quarter turn to
    either side. The joint's position grows as the knob turns anticlockwise, seen from above.
    """

    _BAR_WIDTH_M = 0.013

    def __init__(self, name: str = "knob", size: float = 1.0) -> None:
        """Make a knob whose plate is 54 mm wide at size 1. Each knob of a scene needs a name of its own."""
        dial = f"{name}_dial"
        self._skirt = f"{name}_skirt"
        mjcf = f"""
<mujoco>
  <default>
    <default class="{name}_mark">
      <geom type="box" rgba="0.97 0.97 0.95 1" contype="0" conaffinity="0" mass="0"/>
    </default>
  </default>
  <worldbody>
    <body name="{name}">
      <geom name="{name}_plate" type="cylinder" pos="0 0 0.004" size="0.027 0.004" rgba="0.15 0.15 0.17 1"/>
      <geom name="{name}_zero" class="{name}_mark" pos="0.0235 0 0.008" size="0.003 0.0018 0.0003"/>
      <geom name="{name}_left" class="{name}_mark" pos="0 0.0235 0.008" size="0.001 0.003 0.0003"/>
      <geom name="{name}_right" class="{name}_mark" pos="0 -0.0235 0.008" size="0.001 0.003 0.0003"/>
      <body name="{dial}">
        <joint name="{dial}" axis="0 0 1" range="-150 150" frictionloss="0.02" damping="0.004" armature="0.0005"/>
        <geom name="{self._skirt}" type="cylinder" pos="0 0 0.0105" size="0.02 0.002" mass="0.01"/>
        <geom name="{dial}" type="box" pos="0 0 0.023" size="0.018 {self._BAR_WIDTH_M / 2} 0.011" mass="0.01"
              priority="1" solref="0.005 1" solimp="0.98 0.995 0.001"/>
        <geom name="{name}_pointer" class="{name}_mark" pos="0.0102 0 0.0232" size="0.0082 0.0018 0.0112"/>
        <site name="{dial}" pos="0 0 0.024" group="4"/>
      </body>
    </body>
  </worldbody>
  <contact><exclude body1="{name}" body2="{dial}"/></contact>
</mujoco>
"""
        super().__init__(mjcf, "knob", size, [dial])

    @cached_property
    def dial(self) -> PropPart:
        """The part that turns."""
        return PropPart(self, self.part_names[0], ("knob", "dial"), self._BAR_WIDTH_M)

    def colors(self, state: np.ndarray) -> Mapping[str, np.ndarray]:
        """Colour the bar, and the skirt under it."""
        colors = super().colors(state)
        return {**colors, self._skirt: colors[self.dial.name]}
