"""Skills that are made of other skills."""

from typing import Any

import numpy as np

from manipkit.runtime.errors import UsageError
from manipkit.skills.skill import Skill, Target
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy


class Sequence(Skill):
    """Runs skills of one arm one after another.

    It has no memory. In each state it runs the last skill whose predecessor is done, or else the first skill. So when
    an object is dropped, the skill that picks it up takes over again.
    """

    def __init__(self, *skills: Skill) -> None:
        if not skills or not all(isinstance(skill, Skill) and skill.arm is skills[0].arm for skill in skills):
            raise UsageError("A Sequence takes one or more skills of the same arm, as separate arguments.")
        super().__init__(skills[0].arm)
        self._skills = skills
        self.revision = "-".join(skill.revision for skill in skills)

    def target(self, state: np.ndarray) -> Target:
        """Give each world the target of the skill that is in charge there."""
        in_charge = self._in_charge(state)
        tcp_poses = np.empty((len(state), 7))
        widths = np.empty(len(state))
        phases = np.empty(len(state), object)
        for index in np.unique(in_charge):
            worlds = in_charge == index
            tcp_poses[worlds], widths[worlds], phases[worlds] = self._skills[index].target(state[worlds])
        return Target(tcp_poses, widths, phases.astype(str))

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which its last skill is done."""
        return self._skills[-1].is_done(state)

    def is_finishing(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which it has got past the start of its first skill."""
        return (self._in_charge(state) > 0) | self._skills[0].is_finishing(state)

    def _in_charge(self, state: np.ndarray) -> np.ndarray:
        in_charge = np.zeros(len(state), int)
        for index in range(1, len(self._skills)):
            takes_over = self._skills[index - 1].is_done(state) | self._skills[index].is_finishing(state)
            in_charge[takes_over] = index
        return in_charge


class Together(Policy):
    """Runs one skill on each arm of a robot at the same time."""

    def __init__(self, *skills: Skill) -> None:
        self._skills = sorted(skills, key=lambda skill: skill.arm.first_action)
        self.revision = "+".join(skill.revision for skill in self._skills)

    def see(self, observer: Observer, state: np.ndarray) -> np.ndarray:
        """Take the state itself."""
        return state

    def act(self, observation: Any) -> np.ndarray:
        """Join the arms' actions."""
        return np.hstack([skill.act(observation) for skill in self._skills])

    def notes(self) -> Arrays:
        """Give the phase of each arm."""
        return {f"{skill.arm.prefix}phase": skill.notes()["phase"] for skill in self._skills}
