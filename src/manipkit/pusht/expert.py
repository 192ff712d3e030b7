"""The Push-T expert as a policy."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from manipkit.pusht.planner.pilot import Pilot
from manipkit.pusht.task import PlanarSettings, PlanarTask
from manipkit.runtime.errors import UsageError
from manipkit.world.policy import Policy
from manipkit.world.task import Arrays, Task

_KEYS = ("pos_agent", "vel_agent", "block_pose", "goal_pose")


class PushTExpert(Policy):
    """Acts on the `info` of a single or a vector Push-T env, gym-pusht's included.

    Its keywords are the env's: `contact_friction`, `block_cog` and `success_threshold`.
    """

    revision = "two-bout-search-1"
    """Changes whenever the actions do, so that one dataset never mixes two experts."""

    def __init__(self, **settings: Any) -> None:
        self._settings = PlanarSettings.read(settings)
        self._pilots: dict[int, Pilot] = {}
        self._phases: list[str] = []

    @classmethod
    def for_task(cls, task: PlanarTask) -> Self:
        return cls(**task.settings.model_dump(include=set(PlanarSettings.model_fields)))

    def see(self, task: Task, state: np.ndarray) -> Arrays:
        return task.info(state)

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Forget the episodes where `mask` is true, or all of them."""
        for world in list(self._pilots):
            if mask is None or world >= len(mask) or mask[world]:
                del self._pilots[world]

    def act(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        if not isinstance(observation, Mapping) or not all(key in observation for key in _KEYS):
            raise UsageError(f"The expert acts on the env's info, which has {', '.join(_KEYS)}.")
        batched = observation["pos_agent"].ndim == 2
        columns = (observation[key].tolist() if batched else [observation[key].tolist()] for key in _KEYS)
        self._phases, targets = [], []
        for world, (pusher, velocity, block, goal) in enumerate(zip(*columns, strict=True)):
            pilot = self._pilots.get(world) or self._new_pilot(world)
            phase, target = pilot.act(complex(*pusher), complex(*velocity), block, goal)
            self._phases.append(phase)
            targets.append((target.real, target.imag))
        return np.array(targets if batched else targets[0], np.float32)

    def notes(self) -> Arrays:
        plan_indices = [self._pilots[world].plan_index for world in range(len(self._phases))]
        return {"phase": np.array(self._phases), "plan_index": np.array(plan_indices)}

    def plans(self, world: int, observation: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
        return self._pilots[world].plans(observation["block_pose"][world].tolist())

    def _new_pilot(self, world: int) -> Pilot:
        settings = self._settings
        self._pilots[world] = Pilot(settings.contact_friction, settings.cog, settings.success_threshold)
        return self._pilots[world]
