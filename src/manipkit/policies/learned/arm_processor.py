"""The processor for an arm whose actions are absolute targets. Stored weights depend on these conversions."""

import numpy as np

from manipkit.policies.learned.processor import Processor
from manipkit.schema.records import copy_shared_fields
from manipkit.tabletop.actions import last_action
from manipkit.tabletop.task import TabletopTask
from manipkit.world.observer import Arrays


class AbsoluteTargetProcessor(Processor):
    """Has the network predict how far each target moves from the previous action.

    In one step a target moves by about a hundredth of its range. Scaled to that range, the whole motion would be no
    larger than the network's error, and exploration noise would throw the arm across its workspace. So an output of 1
    is one step at the robot's usual speed, as it is in the delta modes. A gripper's value is still scaled to its range.

    The history is the previous action, which the network is also shown.
    """

    @classmethod
    def for_task(cls, task: TabletopTask) -> Processor:
        """Choose the processor that suits the task's action mode."""
        return cls(task) if task.arm.controller.mode.is_absolute else Processor(task)

    def __init__(self, task: TabletopTask) -> None:
        super().__init__(task)
        self.history_size = self.action_size
        self._rest_action = _rest_action(task)

        self._is_target = np.zeros(self.action_size, bool)
        self._step_sizes = np.ones(self.action_size)
        for arm in task.scene.arms.values():
            step_sizes = arm.controller.mode.step_sizes()
            values = slice(arm.controller.first_action, arm.controller.first_action + len(step_sizes))
            self._is_target[values] = True
            self._step_sizes[values] = step_sizes

    def vector(self, leaves: Arrays, history: np.ndarray) -> np.ndarray:
        """Return the observed vectors, and then the previous action."""
        return np.hstack([super().vector(leaves, history), self.complete_history(history)])

    def next_history(self, leaves: Arrays, actions: np.ndarray) -> np.ndarray:
        """Keep the (worlds, action size) actions."""
        return actions.astype(float)

    def encode(self, leaves: Arrays, history: np.ndarray, chunks: np.ndarray) -> np.ndarray:
        """Convert (worlds, steps, action size) targets to the step that leads to each from the one before."""
        steps = np.diff(chunks, axis=1, prepend=self.complete_history(history)[:, None])
        return np.where(self._is_target, steps / self._step_sizes, super().encode(leaves, history, chunks))

    def decode(self, leaves: Arrays, history: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Add up (worlds, steps, action size) steps to targets, in the task's units."""
        targets = self.complete_history(history)[:, None] + self._step_sizes * outputs.cumsum(axis=1)
        return np.where(self._is_target, targets, super().decode(leaves, history, outputs))

    def complete_history(self, history: np.ndarray) -> np.ndarray:
        """Give the previous actions. Before an episode starts, that is the action that holds the arms at rest."""
        return np.where(np.isnan(history), self._rest_action, history)


def _rest_action(task: TabletopTask) -> np.ndarray:
    """Give the action that holds the arms at rest."""
    state: np.ndarray = np.zeros(1, task.dynamics.state_type)
    copy_shared_fields(state, task.dynamics.nominal_setup()[None])
    for arm in task.scene.arms.values():
        arm.update(state)
        arm.controller.hold_still(state)
    return last_action(state)[0]
