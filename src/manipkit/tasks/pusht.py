"""A round pusher moves a T-shaped block onto a goal: gym-pusht's env, and the env of LeWM's world models."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from manipkit.pusht import goal, tee
from manipkit.pusht.dynamics import PushTDynamics, RelativeDynamics
from manipkit.pusht.engine.sim import SETUP
from manipkit.pusht.observers import GoalObserver, PushTObserver
from manipkit.pusht.plane import rotation_from_angle, wrap_angle
from manipkit.pusht.settings import GoalSettings, PlanarSettings, PushTSettings
from manipkit.registry.entries import register
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import Streams
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays
from manipkit.world.policy import Policy
from manipkit.world.task import Outcome, Task
from manipkit.world.world import ACTION_LIMIT, as_numbers

# These are gym-pusht's ranges of start positions, in pixels.
_PUSHER_START_PX = (50, 450)
_BLOCK_START_PX = (100, 400)
# A random goal's centre keeps this far from the walls, so that the pusher can pass all round the goal.
_GOAL_CENTER_PX = (156, 356)


class PlanarTask(Task):
    """The episodes and the standard of success that both Push-T envs share."""

    settings: PlanarSettings

    def __init__(self, settings: PlanarSettings) -> None:
        if self.fps != tee.CONTROL_HZ:
            raise UsageError(f"{type(self).__name__} has fps = {self.fps}, but Push-T always runs at {tee.CONTROL_HZ}.")
        self.settings = settings
        # A step of one world takes microseconds, and NumPy is faster with these as arrays than as Python numbers.
        self._success_threshold = np.array(settings.success_threshold)
        self._solved_gap_px = np.array(tee.SOLVED_GAP_PX)

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        """Draw the start as gym-pusht does for the same seed, unless the option `reset_to_state` gives the start."""
        start = _read_state_option(options, "reset_to_state", lengths=(5,))
        if start is None:
            start = self._draw_start(streams.layout_rng)
        goal_pose = self.settings.goal_pose
        if goal_pose == "random":
            goal_pose = _draw_goal(streams.rng("goal"))
        goal_x, goal_y, goal_angle = goal_pose
        parked_pusher = complex(goal_x, goal_y) + tee.GOAL_PUSHER_POSITION * rotation_from_angle(goal_angle)
        center_of_gravity = self.settings.center_of_gravity

        setup = np.zeros((), SETUP)
        setup["pusher_pos"] = start[goal.PUSHER_POSITION]
        setup["block_pose"] = start[goal.BLOCK_POSE]
        setup["goal_pose"] = goal_pose
        setup["goal_pusher"] = (parked_pusher.real, parked_pusher.imag, 0, 0)
        setup["block_cog"] = (center_of_gravity.real, center_of_gravity.imag)
        setup["friction"] = self.settings.contact_friction
        setup["damping"] = self.settings.damping or 0
        return setup

    def instruction(self, setup: np.ndarray) -> str:
        """Give the instruction, which is the same in every episode."""
        return "Push the T-shaped block onto the green goal."

    def summarize(self, episode: Episode) -> dict[str, Any]:
        """Give the expert's plans, the block's errors at the start and at the end, and the pusher's speed."""
        states = episode.states
        x, y, angle = states["block_pose"][0].tolist()
        start_dx, start_dy, start_turn = (states["block_pose"][0] - states["goal_pose"][0]).tolist()
        final_dx, final_dy, final_turn = (states["block_pose"][-1] - states["goal_pose"][0]).tolist()
        speeds = np.hypot(*states["pusher_vel"][:-1].T)
        return {
            "bouts": len(episode.plans),
            "releases": [plan["outcome.release_reason"] for plan in episode.plans],
            "start_x": x,
            "start_y": y,
            "start_angle": wrap_angle(angle),
            "start_position_error": math.hypot(start_dx, start_dy),
            "start_angle_error": abs(wrap_angle(start_turn)),
            "final_position_error": math.hypot(final_dx, final_dy),
            "final_angle_error": abs(wrap_angle(final_turn)),
            "start_coverage": float(states["coverage"][0]),
            "final_coverage": float(states["coverage"][-1]),
            "best_coverage": float(states["coverage"].max()),
            "mean_speed": float(speeds.mean()),
            "peak_speed": float(speeds.max()),
        }

    def expert(self) -> Policy:
        """Make the planner. The import is lazy, since an env has no need of the planner's kernels."""
        from manipkit.pusht.expert import PushTExpert

        return PushTExpert(**self.settings.model_dump(include=set(PlanarSettings.model_fields)))

    def _outcome(self, state: np.ndarray, success: np.ndarray) -> Outcome:
        """Add the stricter standard to an env's own success: the goal is covered, and the pusher has let go."""
        coverage = state["coverage"]
        is_solved = (coverage >= self._success_threshold) & (state["gap_px"] >= self._solved_gap_px)
        return Outcome(success, metrics={"coverage": coverage}, strict_success=is_solved)

    def _draw_start(self, rng: np.random.Generator) -> np.ndarray:
        pusher = (rng.integers(*_PUSHER_START_PX), rng.integers(*_PUSHER_START_PX))
        block = complex(rng.integers(*_BLOCK_START_PX), rng.integers(*_BLOCK_START_PX))
        angle = rng.uniform(-math.pi, math.pi)
        # gym-pusht places the T upright, and then turns it about its centre of gravity.
        center_of_gravity = self.settings.center_of_gravity
        origin = block + center_of_gravity - center_of_gravity * rotation_from_angle(angle)
        return np.array([*pusher, origin.real, origin.imag, angle])


@register("pusht", seconds=20, fps=10, env_id="manipkit/PushT-v0", max_episode_steps=300, tabletop=False)
class PushT(PlanarTask):
    """Push a T-shaped block onto its goal with a round pusher."""

    settings_type = PushTSettings
    settings: PushTSettings

    def __init__(self, settings: PushTSettings) -> None:
        super().__init__(settings)
        self.dynamics = PushTDynamics()
        self.observer = PushTObserver(settings)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed as gym-pusht does, once the block covers enough of the goal."""
        return self._outcome(state, state["coverage"] > self._success_threshold)

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward the coverage, up to 1 at the threshold."""
        return {"coverage": np.minimum(outcome.metrics["coverage"] / self._success_threshold, 1.0)}


@register("pusht", seconds=20, fps=10, env_id="manipkit/PushTGoal-v0", max_episode_steps=300, tabletop=False)
class PushTGoal(PlanarTask):
    """Push-T with relative actions, and with a goal state to reach."""

    settings_type = GoalSettings

    def __init__(self, settings: GoalSettings) -> None:
        super().__init__(settings)
        self.dynamics = RelativeDynamics()
        self.observer = GoalObserver()

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        """Draw an episode, and then apply the start and the goal that the options give."""
        setup = super().sample(streams, {})
        for key in ("reset_to_state", "state"):
            start = _read_state_option(options, key, lengths=(5, 7))
            if start is not None:
                setup["pusher_pos"] = start[goal.PUSHER_POSITION]
                setup["block_pose"] = start[goal.BLOCK_POSE]
                setup["pusher_vel"] = _pusher_velocity(start)
        wanted = _read_state_option(options, "goal_state", lengths=(5, 7))
        if wanted is not None:
            setup["goal_pose"] = wanted[goal.BLOCK_POSE]
            setup["goal_pusher"] = (*wanted[goal.PUSHER_POSITION], *_pusher_velocity(wanted))
        return setup

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the pusher and the block are both near the goal state."""
        return self._outcome(state, goal.near_goal(goal.full_state(state), goal.goal_state(state)))

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the goal state."""
        return {"distance": goal.goal_reward(goal.full_state(state), goal.goal_state(state))}


def _draw_goal(rng: np.random.Generator) -> tuple[float, float, float]:
    center = complex(*rng.uniform(*_GOAL_CENTER_PX, 2))
    angle = rng.uniform(0, math.tau)
    origin = center - tee.CENTER * rotation_from_angle(angle)
    return origin.real, origin.imag, angle


def _read_state_option(options: Mapping[str, Any], key: str, lengths: tuple[int, ...]) -> np.ndarray | None:
    if options.get(key) is None:
        return None
    values = as_numbers(options[key], f"The reset option {key}")
    if values.ndim != 1 or len(values) not in lengths or not np.abs(values).max() <= ACTION_LIMIT:
        raise UsageError(
            f"The reset option {key} must be {' or '.join(map(str, lengths))} finite numbers, starting with "
            f"pusher x, y, block x, y and angle, not {options[key]!r:.120}."
        )
    return values


def _pusher_velocity(values: np.ndarray) -> np.ndarray:
    """Give the velocity of a state of seven values. A state of five is at rest."""
    velocity = values[goal.PUSHER_VELOCITY]
    return velocity if len(velocity) else np.zeros(2)
