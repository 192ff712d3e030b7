"""`--policy play`: one skill after another, on whatever is on the table, with no goal."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.policies.exploration.wandering import within
from manipkit.robots.arm import Arm
from manipkit.runtime.seeding import uniform_noise
from manipkit.scene.items import Item
from manipkit.scene.kinds import CONTAINERS
from manipkit.scene.parts import Part
from manipkit.scene.scene import Scene
from manipkit.scene.shapes import Bowl
from manipkit.schema.records import copy_shared_fields
from manipkit.skills import composition
from manipkit.skills.mechanisms import Press, Pull, Turn
from manipkit.skills.pick_and_place import Pick, Place
from manipkit.skills.pushing import Push
from manipkit.skills.reach import Reach
from manipkit.skills.skill import Skill, Target

# The skills get states with this further field, which holds three random numbers from -1 to 1 for their activity.
_DRAWS_FIELD = "play_draws"
_REACH_HEIGHT_M = (0.1, 0.3)  # Above the table, for the UR5e.
_MAX_TURN_RAD = 1.2
# An activity is given up after this long. A push has no end of its own, since it is aimed at another object.
_REACH_S = 3
_PUSH_S = 7
_HANDLING_S = 14


class _Activity(NamedTuple):
    """Skills that run in turn. The activity is over when the last of them is done, or when its time is up."""

    skills: Sequence[Skill]
    seconds: float


class Play(Skill):
    """Draws one activity after another from the episode's seed. Unlike an expert, it remembers what it is doing."""

    revision = "play1"

    def __init__(self, arm: Arm, scene: Scene) -> None:
        super().__init__(arm)
        self._scene = scene
        self._activities = list(self._list_activities())
        self._sequences = [composition.Sequence(*activity.skills) for activity in self._activities]

    def begin(self, seeds: Sequence[int], instructions: Sequence[str]) -> None:
        """Take each episode's seed."""
        self._seeds = np.array(seeds, np.uint64)
        self._activities_over = np.zeros(len(seeds), np.int64)
        self._steps_in_activity = np.zeros(len(seeds), np.int64)

    def target(self, state: np.ndarray) -> Target:
        """Give each world the target of its activity, and move on from each activity that is over."""
        noise = uniform_noise(self._seeds, self._activities_over, "play", 4)
        chosen = within(0, len(self._activities), noise[:, 0]).astype(int)
        state = _with_draws(state, noise[:, 1:])

        self._steps_in_activity += 1
        is_over = np.zeros(len(state), bool)
        for index in np.unique(chosen):
            worlds = chosen == index
            skills, seconds = self._activities[index]
            is_late = self._steps_in_activity[worlds] > seconds * self.arm.fps
            is_over[worlds] = is_late | skills[-1].is_done(state[worlds])
        self._activities_over += is_over
        self._steps_in_activity[is_over] = 0
        return composition.targets_by_world(self._sequences, chosen, state)

    def _list_activities(self) -> Iterator[_Activity]:
        arm = self.arm
        yield _Activity([Reach(arm, self._point_in_air)], _REACH_S)

        objects = self._scene.objects
        loose_objects = [thing for thing in objects if thing.is_free]
        for thing in loose_objects:
            next_object = objects[(objects.index(thing) + 1) % len(objects)]
            if next_object is not thing:
                yield _Activity([Push(arm, thing, next_object)], _PUSH_S)
        if not arm.has_gripper:
            return

        containers = [thing for thing in objects if _is_container(thing)]
        for thing in loose_objects:
            if thing.is_graspable and thing not in containers:
                yield _Activity([Pick(arm, thing), Place(arm, thing, at=self._point_in_air)], _HANDLING_S)
                for container in containers:
                    yield _Activity([Pick(arm, thing), Place(arm, thing, into=container)], _HANDLING_S)

        for choice in self._scene.choices:
            for part in choice.options:
                if isinstance(part, Part):
                    yield _Activity([self._skill_for(part)], _HANDLING_S)

    def _skill_for(self, part: Part) -> Skill:
        if not part.owner.is_graspable:
            return Press(self.arm, part)
        skill_type = Turn if part.is_hinge else Pull
        return skill_type(self.arm, part, to=partial(_joint_position_of, part))

    def _point_in_air(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) point above the workspace that each world's activity drew."""
        workspace = self._scene.robot.workspace_of(self.arm.name)
        x, y, z = state[_DRAWS_FIELD].T
        heights = self.arm.scale * within(*_REACH_HEIGHT_M, z)
        in_base = np.column_stack([within(*workspace.x, x), within(*workspace.y, y), heights])
        return poses.from_frame(self._scene.base_pose(state), in_base)


def _is_container(thing: object) -> bool:
    return isinstance(thing, Bowl) or (isinstance(thing, Item) and set(thing.kinds) <= set(CONTAINERS))


def _joint_position_of(part: Part, state: np.ndarray) -> np.ndarray:
    """Give the (worlds,) position within a part's range that each world's activity drew."""
    low, high = part.mechanism(state).limits.clip(-_MAX_TURN_RAD, _MAX_TURN_RAD).T
    return within(low, high, state[_DRAWS_FIELD][:, 0])


def _with_draws(state: np.ndarray, draws: np.ndarray) -> np.ndarray:
    fields = [(name, state.dtype[name]) for name in state.dtype.names or ()]
    extended = np.empty(len(state), [*fields, (_DRAWS_FIELD, "f8", draws.shape[1:])])
    copy_shared_fields(extended, state)
    extended[_DRAWS_FIELD] = draws
    return extended
