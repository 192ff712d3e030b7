"""The arm puts the object that the instruction names in a container."""

import numpy as np

from manipkit.authoring import (
    CONTAINERS,
    PUT_IN,
    Arm,
    ClutterSettings,
    EpisodeRng,
    Item,
    OnlyWhere,
    Outcome,
    Pick,
    Place,
    Retreat,
    Scene,
    Sequence,
    SuiteTask,
    Together,
    distance,
    inside,
    phrase,
    reachable_area,
    register,
    scatter,
)
from manipkit.scene.fitting import look_closer, show_all_arms
from manipkit.world.observer import Arrays


@register("pick-place", seconds=40, fps=30)
class PickPlace(SuiteTask):
    """Put the named object in a bowl, a bin, a tray or a plate."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the objects, and the variable that says which arm does the work."""
        self.target = scene.add(Item(target=True))
        self.container = scene.add(Item(CONTAINERS, fixed=True, name="container"))
        self.distractors = scene.leave_alone([scene.add(Item()) for _ in range(self.settings.distractors)])
        scene.variable("working_arm", np.int64)
        if len(self.robot.arms) > 1:
            show_all_arms(scene)
            look_closer(scene, share=0.9, elevation_deg=60)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Pick an arm, and scatter the objects in front of that arm."""
        arm_names = list(self.robot.arms)
        setup["working_arm"] = rng.stream("arm").integers(len(arm_names))
        area = reachable_area(self.robot, arm_names[setup["working_arm"]])
        things = [self.container, self.target, *self.distractors]
        scatter(setup, things, area, rng, where=self._is_in_view if len(arm_names) > 1 else None)

    def _is_in_view(self, points: np.ndarray) -> np.ndarray:
        """Mark the (points, 2) places in the workspace's width. One camera cannot show all that two arms reach."""
        return np.abs(points[:, 1]) <= max(map(abs, self.robot.workspace.y))

    def instruction(self, setup: np.ndarray) -> str:
        """Name the object and the container."""
        return phrase(setup, PUT_IN, thing=self.target, container=self.container)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the object has been let go in the container, if no other was taken."""
        is_placed = inside(state, self.target, self.container)
        return Outcome(
            success=is_placed & self.is_let_go(state, self.target) & ~self.distractors.were_taken(state),
            milestones={"grasped": self.is_held(state, self.target), "placed": is_placed},
            metrics={
                "distance": distance(state, self.target, self.container),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward bringing the object to the container."""
        progress = self.carrying_rewards(state, self.target, outcome.metrics["distance"], outcome.milestones["placed"])
        return progress | {"success": outcome.success.astype(float)}

    def expert(self) -> Together:
        """Have the working arm pick and place, while any other waits."""
        return Together(*(self._skill_of(index, arm) for index, arm in enumerate(self.scene.arms.values())))

    def _skill_of(self, index: int, arm: Arm) -> OnlyWhere:
        work = Sequence(Pick(arm, self.target), Place(arm, self.target, into=self.container), Retreat(arm))
        return OnlyWhere(lambda state: state["working_arm"] == index, work)
