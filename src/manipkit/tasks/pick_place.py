"""The arm picks up a cube, and puts the cube in a bowl."""

import numpy as np

from manipkit.authoring import (
    Bowl,
    Box,
    EpisodeRng,
    OnlyWhere,
    Outcome,
    Pick,
    Place,
    Retreat,
    Scene,
    Sequence,
    SuiteTask,
    Together,
    at_rest,
    distance,
    inside,
    poses,
    register,
    scatter,
)
from manipkit.robots.arm import Arm
from manipkit.skills.rules import norm
from manipkit.world.observer import Arrays

_CUBE_SIZE_M = 0.03
_GAP_M = 0.04  # This leaves room for an open jaw between the cube and the bowl.


@register("pick-place", seconds=40, fps=30)
class PickPlace(SuiteTask):
    """Pick up a cube, and put it in a bowl."""

    def build(self, scene: Scene) -> None:
        """Add the cube and the bowl, and the variable that says which arm does the work."""
        self.cube = scene.add(Box(_CUBE_SIZE_M, "red", name="cube"))
        self.bowl = scene.add(Bowl(radius=0.055, height=0.03, fixed=True, name="bowl"))
        scene.variable("working_arm", np.int64)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Pick an arm, and scatter the two objects in front of that arm."""
        arm_names = list(self.robot.arms)
        working_arm = rng.stream("arm").integers(len(arm_names))
        setup["working_arm"] = working_arm
        scatter(setup, [self.bowl, self.cube], self.robot.workspace_of(arm_names[working_arm]), rng, gap=_GAP_M)
        # The cube lies on any of four faces. Always upright, its quaternion's x and y would only tremble in a dataset.
        roll = rng.stream("face").integers(4) * np.pi / 2
        cube_pose = self.cube.pose(setup)
        cube_pose[3:] = poses.compose(cube_pose[3:], poses.from_rotvec(np.array([roll, 0.0, 0.0])))

    def instruction(self, setup: np.ndarray) -> str:
        """Give the instruction, which is the same in every episode."""
        return "Put the red cube in the bowl."

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the cube lies still in the bowl, and no finger touches the cube."""
        pad_forces = np.array([arm.gripper.pad_forces(state, self.cube) for arm in self.scene.arms.values()])
        is_held = pad_forces.min(axis=2).max(axis=0) > 0
        is_touched = pad_forces.any(axis=(0, 2))
        is_placed = inside(state, self.cube, self.bowl)
        return Outcome(
            success=is_placed & ~is_touched & at_rest(state, self.cube),
            milestones={"grasped": is_held, "placed": is_placed},
            metrics={"distance": distance(state, self.cube, self.bowl)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the cube, and having the cube near the bowl."""
        cube = self.cube.position(state)
        reaches = [norm(cube - arm.grasp_position(state)) for arm in self.scene.arms.values()]
        return {
            "reach": -np.min(reaches, axis=0),
            "carry": -outcome.metrics["distance"],
            "success": outcome.success.astype(float),
        }

    def expert(self) -> Together:
        """Have the working arm pick and place, while any other waits at home."""
        return Together(*(self._skill_of(index, arm) for index, arm in enumerate(self.scene.arms.values())))

    def _skill_of(self, index: int, arm: Arm) -> OnlyWhere:
        work = Sequence(Pick(arm, self.cube), Place(arm, self.cube, into=self.bowl), Retreat(arm))
        return OnlyWhere(lambda state: state["working_arm"] == index, work)
