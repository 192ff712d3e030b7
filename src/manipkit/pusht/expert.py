"""The Push-T expert, as a batched policy over the planner's controllers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manipkit.pusht.planner.controller import PushController
from manipkit.pusht.settings import PlanarSettings
from manipkit.runtime.errors import UsageError
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy

_INFO_KEYS = ("pos_agent", "vel_agent", "block_pose", "goal_pose")


class PushTExpert(Policy):
    """A deterministic, closed-loop expert for Push-T.

    It acts on the `info` of a single or a vector Push-T env, gym-pusht's included.

    Args:
        **settings: The env's keywords that the expert's model needs: `contact_friction`, `block_cog` and
            `success_threshold`.
    """

    revision = "two-bout-search-1"
    """Changes whenever the actions do, so that one dataset never mixes two experts."""

    def __init__(self, **settings: Any) -> None:
        self._settings = PlanarSettings.from_keywords(settings)
        self._controllers: dict[int, PushController] = {}
        self._phases: list[str] = []

    def see(self, observer: Observer, state: np.ndarray) -> Arrays:
        """Return the env's `info`, which the expert acts on instead of the observation."""
        return observer.info(state)

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Forget the episodes that have ended.

        Args:
            mask: (worlds,) true for each world that was reset. By default, every episode is forgotten. So are those of
                any worlds past the end of the mask.
        """
        for world in list(self._controllers):
            if mask is None or world >= len(mask) or mask[world]:
                del self._controllers[world]

    def act(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        """Choose the pusher's next target in every world.

        Args:
            observation: The env's `info`, in the world frame. It has `pos_agent` (2,) in px, `vel_agent` (2,) in px/s,
                and `block_pose` and `goal_pose` (3,) in px and radians. A vector env has a row for each world.

        Returns:
            float32 targets in px in the world frame: (2,) for a single env, or (worlds, 2) for a vector env.

        Raises:
            UsageError: `observation` is not the `info` of a Push-T env.
        """
        if not isinstance(observation, Mapping) or not all(key in observation for key in _INFO_KEYS):
            raise UsageError(
                f"The Push-T expert acts on the env's info, which has {', '.join(_INFO_KEYS)}. "
                "Pass it the info that reset or step returned, and not the observation."
            )
        is_batched = observation["pos_agent"].ndim == 2
        columns = [observation[key].tolist() for key in _INFO_KEYS]
        rows = zip(*columns, strict=True) if is_batched else [columns]

        self._phases = []
        targets = []
        for world, (pusher, velocity, block_pose, goal_pose) in enumerate(rows):
            controller = self._controllers.get(world)
            if controller is None:
                controller = self._start_episode(world)
            phase, target = controller.act(complex(*pusher), complex(*velocity), block_pose, goal_pose)
            self._phases.append(phase)
            targets.append((target.real, target.imag))
        return np.array(targets if is_batched else targets[0], np.float32)

    def notes(self) -> Arrays:
        """Label the actions just chosen.

        Returns:
            Two (worlds,) arrays. `phase` names what the expert is doing, and `plan_index` is the index in `plans` of
            the push attempt that is under way, or -1.
        """
        plan_indices = [self._controllers[world].plan_index for world in range(len(self._phases))]
        return {"phase": np.array(self._phases), "plan_index": np.array(plan_indices)}

    def plans(self, world: int, observation: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
        """Return the plan record of each push attempt in one world's episode.

        Args:
            world: The index of the world.
            observation: The batched `info` at which the episode ends.
        """
        return self._controllers[world].plans(observation["block_pose"][world].tolist())

    def _start_episode(self, world: int) -> PushController:
        settings = self._settings
        controller = PushController(settings.contact_friction, settings.center_of_gravity, settings.success_threshold)
        self._controllers[world] = controller
        return controller
