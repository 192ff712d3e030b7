"""How the soft servos of a hobby arm differ from episode to episode."""

from typing import Annotated

import mujoco
import numpy as np
from pydantic import Field

from manipkit.control.servos import MAX_DELAY_FACTOR
from manipkit.robots.arm import Arm, Fields
from manipkit.scene.ranges import Ranges, Width
from manipkit.sim.mujoco.physics import ModelParameters

Share = Annotated[Width, Field(le=0.95)]


class ServoRanges(Ranges):
    """How far each soft servo may differ from a typical one, as shares of the nominal values."""

    stiffness_share: Share
    friction_share: Share
    speed_share: Share
    """How far the top speed may differ. The stall torque differs with it, as it does with the supply's voltage."""
    delay_share: Annotated[Width, Field(le=MAX_DELAY_FACTOR - 1)]
    """All servos of an arm are on one bus, so they share a delay. No delay is below zero."""
    backlash_share: Annotated[Width, Field(le=1)]


class RandomServos:
    """Draws the servos of one arm, and gives their values of the model."""

    def __init__(self, ranges: ServoRanges, arm: Arm, model: mujoco.MjModel) -> None:
        assert arm.motors.servos is not None
        self._ranges = ranges
        self._servos = arm.motors.servos
        self._arm = arm
        self._model = model
        self._shifts_field = f"{arm.prefix}servo_shifts"

    def fields(self) -> Fields:
        """List the field that holds how far each motor's stiffness, friction and top speed differ, as shares."""
        return [(self._shifts_field, "f8", (3, len(self._arm.motors.actuator_ids)))]

    def draw(self, setup: np.ndarray, rng: np.random.Generator, scale: float) -> None:
        """Draw the servos into one set-up, which holds the nominal ones."""
        ranges = self._ranges
        servos = self._servos
        motors = len(self._arm.motors.actuator_ids)
        shares = np.array([[ranges.stiffness_share], [ranges.friction_share], [ranges.speed_share]])
        setup[self._shifts_field] = scale * shares * rng.uniform(-1, 1, (len(shares), motors))
        setup[servos.delay_field] *= max(1 + scale * ranges.delay_share * rng.uniform(-1, 1), 0)
        setup[servos.backlash_field] *= 1 + scale * ranges.backlash_share * rng.uniform(-1, 1, motors)
        setup[servos.encoder_zero_field] = scale * rng.uniform(-0.5, 0.5, motors)

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give the gains, the friction and the torque limit of each motor, for set-ups or for states."""
        model = self._model
        stiffness, friction, speed = 1 + setups[self._shifts_field].transpose(1, 2, 0)
        motors = zip(self._arm.motors.actuator_ids.tolist(), self._arm.motors.joint_ids.tolist(), strict=True)
        parameters = {}
        for motor, (actuator, joint) in enumerate(motors):
            dof = int(model.jnt_dofadr[joint])
            parameters["dof_frictionloss", dof] = friction[motor] * model.dof_frictionloss[dof]
            parameters["jnt_actfrcrange", joint] = np.outer(speed[motor], model.jnt_actfrcrange[joint])
            is_servo = model.actuator_biasprm[actuator].any()  # Under torque actions, the motor is driven directly.
            if is_servo:
                parameters["actuator_gainprm", actuator] = np.outer(stiffness[motor], model.actuator_gainprm[actuator])
                parameters["actuator_biasprm", actuator] = np.outer(stiffness[motor], model.actuator_biasprm[actuator])
        return parameters
