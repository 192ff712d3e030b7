"""Adds the axes of `vary` to a scene's usual randomisation.

Each axis has a random stream of its own, and is drawn after all else. So an episode differs from the one that its seed
has without the axis in just that one thing, at any `dr_scale`.
"""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from manipkit.robots.arm import Fields
from manipkit.scene.axes import JOINT_OFFSET_DEG, SERVO_LOSS_SHARE, Axis, extra_delay_steps
from manipkit.scene.axis_appearance import VISUAL_AXES, AxisAppearance
from manipkit.scene.axis_layout import lay_out_clutter, move_layout
from manipkit.scene.episode_rng import EpisodeRng
from manipkit.scene.scene import Scene
from manipkit.sensors.cameras import Camera
from manipkit.sensors.vision import CameraScene
from manipkit.sim.mujoco.physics import ModelParameters

_LOOK_SEED = "varied_look_seed"
_LOOK_SEEDS = 2**53
_SERVO_FACTOR = "servo_strength"


class AxisVariation:
    """Draws the axes of one scene's episodes, and applies them to their physics and their images."""

    def __init__(
        self, strengths: Mapping[str, int], scene: Scene, model: mujoco.MjModel, cameras: Mapping[str, Camera]
    ) -> None:
        """Take the strength of each axis that is varied, the compiled scene, and all of its cameras."""
        self._strengths = strengths
        self._scene = scene
        self._model = model
        self.changes_appearance = any(axis in strengths for axis in VISUAL_AXES)
        self._appearance = AxisAppearance(strengths, model, cameras) if self.changes_appearance else None

    def fields(self) -> Fields:
        """List the fields that the axes add to set-ups and states. The joints' offsets belong to the dynamics."""
        fields: Fields = []
        if self._appearance:
            fields.append((_LOOK_SEED, "i8"))
        if Axis.SERVO_STRENGTH in self._strengths:
            fields.append((_SERVO_FACTOR, "f8"))
        return fields

    def draw(self, setup: np.ndarray, rng: EpisodeRng, fps: int) -> None:
        """Change a set-up that the task has finished."""
        if self._appearance:
            setup[_LOOK_SEED] = rng.stream("varied look").integers(_LOOK_SEEDS)
        strengths = self._strengths
        streams = {axis: rng.stream(axis) for axis in strengths}
        if Axis.START_POSITIONS in strengths:
            move_layout(self._scene, setup, strengths[Axis.START_POSITIONS], streams[Axis.START_POSITIONS])
        if Axis.CLUTTER in strengths:
            lay_out_clutter(self._scene, setup, streams[Axis.CLUTTER])
        if Axis.ACTION_DELAY in strengths:
            setup["delay"] += int(streams[Axis.ACTION_DELAY].random() * (extra_delay_steps(strengths, fps) + 1))
        if Axis.CALIBRATION_OFFSET in strengths:
            largest = math.radians(JOINT_OFFSET_DEG) * strengths[Axis.CALIBRATION_OFFSET]
            for arm in self._scene.arms.values():
                draws = streams[Axis.CALIBRATION_OFFSET].uniform(-1, 1, len(arm.joint_names))
                setup[arm.joint_offsets_field] = largest * draws
        if Axis.SERVO_STRENGTH in strengths:
            largest = SERVO_LOSS_SHARE * strengths[Axis.SERVO_STRENGTH]
            setup[_SERVO_FACTOR] = 1 - largest * streams[Axis.SERVO_STRENGTH].random()

    def draw_new_looks(self, states: np.ndarray, rng: np.random.Generator) -> None:
        """Draw the visual axes of a batch of states anew, in place."""
        if self._appearance:
            states[_LOOK_SEED] = rng.integers(_LOOK_SEEDS, size=len(states))

    def with_weaker_servos(self, parameters: ModelParameters, setups: np.ndarray) -> ModelParameters:
        """Scale the gains and the torque limit of every motor, on top of the `parameters` of these set-ups."""
        if Axis.SERVO_STRENGTH not in self._strengths:
            return parameters
        keys = []
        for arm in self._scene.arms.values():
            keys += [("jnt_actfrcrange", joint) for joint in arm.motors.joint_ids.tolist()]
            for actuator in arm.motors.actuator_ids.tolist():
                keys += [("actuator_gainprm", actuator), ("actuator_biasprm", actuator)]
        weakened = dict(parameters)
        for field, row in keys:
            usual = parameters.get((field, row), getattr(self._model, field)[row])
            weakened[field, row] = setups[_SERVO_FACTOR][:, None] * usual
        return weakened

    def apply_appearance(self, state: np.ndarray, visual_state: CameraScene) -> None:
        """Change a visual state that has its episodes' usual appearance."""
        if self._appearance:
            self._appearance.apply(state[_LOOK_SEED], visual_state)
