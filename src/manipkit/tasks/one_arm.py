"""What the tasks for one arm share: closing the fingers gently, and what to do about a robot's other arms."""

import numpy as np

from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED
from manipkit.scene.scene import Scene
from manipkit.skills.composition import Together
from manipkit.skills.pick_and_place import Retreat
from manipkit.skills.rules import Move
from manipkit.skills.skill import Skill
from manipkit.world.policy import Policy

_CLOSING_LEAD_SHARE = 0.1  # Of the gripper's width. The command is this far ahead of the fingers.


def closing_gently(arm: Arm, state: np.ndarray) -> np.ndarray | float:
    """Give the (worlds,) widths that close empty fingers over several steps.

    Commanding `CLOSED` from the first step would leave that dimension of a dataset's actions constant.
    """
    if not arm.has_gripper:
        return CLOSED
    return np.maximum(arm.gripper.width(state) - _CLOSING_LEAD_SHARE * arm.gripper.max_width, CLOSED)


class Wait(Retreat):
    """Takes the arm home, and closes its fingers."""

    revision = "wait1"

    def moves(self, state: np.ndarray) -> list[Move]:
        """Move as `Retreat` does."""
        grip = closing_gently(self.arm, state)
        return [move._replace(grip=grip) for move in super().moves(state)]


def watch_first_arm(scene: Scene) -> None:
    """Move the overview from the right to the left if the first arm stands there, so that no other arm hides it."""
    _, first_arm_y, _ = next(iter(scene.robot.arms.values()))
    if first_arm_y > 0:
        x, y, z = scene.cameras["overview"]["eye"]
        target_x, target_y, target_z = scene.cameras["overview"]["target"]
        scene.camera("overview", eye=(x, first_arm_y - y, z), target=(target_x, target_y + first_arm_y / 2, target_z))


def while_others_wait(expert: Skill, scene: Scene) -> Policy:
    """Give an expert of the whole robot, in which every arm but this expert's waits."""
    waiting = [Wait(arm) for arm in scene.arms.values() if arm is not expert.arm]
    return Together(expert, *waiting) if waiting else expert
