"""Puts an arm, its tool and a task's objects together on the table."""

from dataclasses import dataclass

import mujoco
import numpy as np

from manipkit.robots.arms import Arm
from manipkit.robots.cell_source import CellSource
from manipkit.robots.finishes import SIDE
from manipkit.runtime.errors import UsageError

BASE, TABLE, TOOL_SITE = "mount", "table", "tool/tip"
TABLE_HEIGHT, TABLE_HALF_SIZE = 0.72, (0.35, 0.45)
ARM_PREFIX, TOOL_PREFIX = "arm/", "tool/"


@dataclass(frozen=True)
class Cell:
    arm: Arm
    spec: mujoco.MjSpec
    model: mujoco.MjModel
    joints: np.ndarray
    actuators: np.ndarray
    """One for each of the arm's joints. They are motors until a controller makes them servos."""

    @property
    def is_robot(self) -> np.ndarray:
        """Of each body."""
        return (self.model.body_rootid == self.model.body(BASE).id) & (self.model.body_mocapid < 0)


def build_cell(arm: Arm, source: CellSource, timestep: float) -> Cell:
    """Compile the scene with the arm on its mount and the tool on the arm. `timestep` is in seconds."""
    cell = mujoco.MjSpec.from_string(source.scene, assets=dict(source.assets))
    prefix = ARM_PREFIX
    cell.option.timestep = timestep
    for name, rgb in source.finishes:
        cell.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, width=SIDE, height=SIDE, nchannel=3).data = rgb
    try:
        cell.attach(arm.spec, prefix=prefix, frame=cell.body(BASE).add_frame())
        cell.attach(mujoco.MjSpec.from_string(source.tool), prefix=TOOL_PREFIX, site=prefix + arm.site)
        for body in cell.body(BASE).find_all("body"):
            body.gravcomp = 1
        for name, limit in zip(arm.joints, arm.torque_limits, strict=True):
            joint = cell.joint(prefix + name)
            joint.actgravcomp, joint.actfrclimited, joint.actfrcrange = True, True, (-limit, limit)
            transmission, bias = mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtBias.mjBIAS_AFFINE
            cell.add_actuator(name=f"drive/{name}", target=joint.name, trntype=transmission, biastype=bias)
        model = cell.compile()
    except ValueError as error:
        raise UsageError(f"Cannot put the arm {arm.name} in the scene: {' '.join(str(error).split())}") from None
    joints = [model.joint(prefix + name).id for name in arm.joints]
    return Cell(
        arm, cell, model, np.array(joints), np.array([model.actuator(f"drive/{name}").id for name in arm.joints])
    )
