"""Skills that are made of other skills."""

from collections import abc
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from manipkit.robots.arm import Arm
from manipkit.runtime.errors import UsageError
from manipkit.skills.skill import Skill, Target
from manipkit.skills.waiting import Wait
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy


class Sequence(Skill):
    """Runs skills of one arm one after another.

    A sequence has no memory. In each state, the first skill that is not done runs. So when an object is dropped, the
    skill that picks the object up takes over again.
    """

    def __init__(self, *skills: Skill) -> None:
        if not skills or not all(isinstance(skill, Skill) and skill.arm is skills[0].arm for skill in skills):
            raise UsageError("A Sequence takes one or more skills of the same arm, as separate arguments.")
        super().__init__(skills[0].arm)
        self._skills: list[Skill] = []
        for skill in skills:
            if isinstance(skill, Sequence):
                self._skills += skill._skills
            else:
                self._skills.append(skill)
        self.revision = "-".join(skill.revision for skill in self._skills)

    def target(self, state: np.ndarray) -> Target:
        """Give each world the target of the skill that is in charge there."""
        return targets_by_world(self._skills, self._in_charge(state), state)

    def is_finished(self, state: np.ndarray) -> np.ndarray:
        """Ask the last skill."""
        return self._skills[-1].is_finished(state)

    def _in_charge(self, state: np.ndarray) -> np.ndarray:
        """Give each world the index of the first skill that still has work to do, or else of the last skill."""
        in_charge = np.full(len(state), len(self._skills) - 1)
        next_is_finishing = np.zeros(len(state), bool)
        later_has_progress = np.zeros(len(state), bool)
        for index, skill in reversed(list(enumerate(self._skills))):
            is_done = skill.is_done(state)
            is_finishing = skill.is_finishing(state)
            # An object that has arrived needs no more work just because the next one is brought close to it.
            is_behind = is_done | next_is_finishing | (is_finishing & later_has_progress)
            in_charge[~is_behind] = index
            next_is_finishing = is_finishing
            later_has_progress |= is_done | is_finishing
        return in_charge


class OnlyWhere(Skill):
    """Runs a skill in the worlds that a function of the state marks, and another skill in the others."""

    def __init__(
        self, is_wanted: Callable[[np.ndarray], np.ndarray], skill: Skill, otherwise: Skill | None = None
    ) -> None:
        """Without `otherwise`, the arm waits at its rest pose where `skill` is not wanted."""
        super().__init__(skill.arm)
        self._is_wanted = is_wanted
        self._skills = (otherwise or Wait(skill.arm), skill)
        self.revision = f"{skill.revision}|{otherwise.revision}" if otherwise else skill.revision

    def target(self, state: np.ndarray) -> Target:
        """Give each world the target of its skill."""
        return targets_by_world(self._skills, self._is_wanted(state).astype(int), state)

    def is_finished(self, state: np.ndarray) -> np.ndarray:
        """Ask each world's skill."""
        otherwise, skill = self._skills
        return np.where(self._is_wanted(state), skill.is_finished(state), otherwise.is_finished(state))


class Together(Policy):
    """Runs one skill on each arm of a robot at the same time."""

    def __init__(self, *skills: Skill) -> None:
        if len({skill.arm for skill in skills}) < len(skills):
            raise UsageError("Together takes one skill for each arm, and two of these have the same arm.")
        self._skills = sorted(skills, key=lambda skill: skill.arm.controller.first_action)
        self.revision = "+".join(skill.revision for skill in self._skills)

    def see(self, observer: Observer, state: np.ndarray) -> np.ndarray:
        """Take the state itself."""
        return state

    def act(self, observation: Any) -> np.ndarray:
        """Join the arms' actions."""
        actions = np.hstack([skill.act(observation) for skill in self._skills])
        if actions.shape[1] < observation["actions"].shape[-1]:
            raise UsageError("Together takes one skill for each arm. Give Retreat(arm) to an idle one.")
        return actions

    def reset(self, mask: np.ndarray) -> None:
        """Tell each skill."""
        for skill in self._skills:
            skill.reset(mask)

    def begin(self, seeds: abc.Sequence[int], instructions: abc.Sequence[str]) -> None:
        """Tell each skill."""
        for skill in self._skills:
            skill.begin(seeds, instructions)

    def is_finished(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which every arm has finished."""
        return np.all([skill.is_finished(state) for skill in self._skills], axis=0)

    def notes(self) -> Arrays:
        """Give the notes of each arm, under names that begin with the arm's."""
        return {skill.arm.prefix + name: values for skill in self._skills for name, values in skill.notes().items()}


def with_idle_arms(expert: Policy, arms: Iterable[Arm]) -> Policy:
    """Have the arms wait that an expert of one arm does not drive."""
    if not isinstance(expert, Skill):
        return expert
    waiting = [Wait(arm) for arm in arms if arm.name != expert.arm.name]
    return Together(expert, *waiting) if waiting else expert


def targets_by_world(skills: abc.Sequence[Skill], in_charge: np.ndarray, state: np.ndarray) -> Target:
    """Give each world the target of the skill whose index `in_charge` holds for that world."""
    tcp_poses = np.empty((len(state), 7))
    widths = np.empty(len(state))
    phases = np.empty(len(state), object)
    sources = np.empty(len(state), object)
    for index in np.unique(in_charge):
        worlds = in_charge == index
        target = skills[index].target(state if worlds.all() else state[worlds])
        tcp_poses[worlds] = target.tcp_pose
        widths[worlds] = target.gripper_width
        phases[worlds] = target.phase
        sources[worlds] = skills[index] if target.source is None else target.source
    return Target(tcp_poses, widths, phases.astype(str), sources)
