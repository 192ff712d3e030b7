"""What the two Push-T envs show."""

import functools
import math
from typing import Any

import numpy as np

from manipkit.pusht import goal, tee
from manipkit.pusht.plane import box_corners_in_world
from manipkit.pusht.render.renderer import mark_target, render
from manipkit.pusht.settings import PushTSettings
from manipkit.schema.signals import Role, Signal
from manipkit.schema.sizes import Size
from manipkit.world.observer import Arrays, CameraStream, Observation, Observer

KEYPOINTS = np.array([corner for piece in tee.PIECES for corner in box_corners_in_world(piece, 0j, 1 + 0j)])
"""The eight corners of the T's two boxes in its own frame, as x + iy in pixels."""

_PUSHER = Signal((2,), "float64", 0, tee.ARENA_SIZE, "px", "encoders", ("x", "y"), Role.PROPRIOCEPTION)
_MAX_POSE = (tee.ARENA_SIZE, tee.ARENA_SIZE, math.tau)
_MAX_SPEED_PX_S = 512.0  # Full actions, held, level off near 400 px/s.
# No wall stops the pusher, so relative actions can take it, and the T with it, this far in the longest episode.
_MAX_STRAY_PX = 500_000.0


class _PlanarObserver(Observer):
    @property
    def columns(self) -> dict[str, Signal]:
        """A dataset stores the pusher's position."""
        return {"observation.state": _PUSHER}

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        """Give the pusher's position before each step."""
        return {"observation.state": before["pusher_pos"].copy()}

    def info(self, state: np.ndarray) -> Arrays:
        """Give gym-pusht's keys."""
        return {
            "pos_agent": state["pusher_pos"].copy(),
            "vel_agent": state["pusher_vel"].copy(),
            "block_pose": state["block_pose"].copy(),
            "goal_pose": state["goal_pose"].copy(),
            "n_contacts": state["touched"].copy(),
        }


class PushTObserver(_PlanarObserver):
    """Shows what gym-pusht does under each `obs_type`, and the goal's pose too if that is random."""

    image_size: Size

    def __init__(self, settings: PushTSettings) -> None:
        self.image_size = Size(settings.observation_width, settings.observation_height)
        self._render_size = Size(settings.visualization_width, settings.visualization_height)
        self._obs_type = settings.obs_type
        self._shows_goal = settings.goal_pose == "random"

    @property
    def signals(self) -> Any:
        """The observation's description. A dict's keys are sorted, as they are in gym-pusht's space."""
        if self._obs_type == "state":
            high: tuple[float, ...] = (tee.ARENA_SIZE, tee.ARENA_SIZE, *_MAX_POSE)
            if self._shows_goal:
                high += _MAX_POSE
            return Signal((len(high),), "float64", 0, high, "px, rad", "encoders and a tracker")
        pixels = Signal.image(self.image_size, "overhead camera")
        if self._obs_type == "pixels":
            return pixels
        if self._obs_type == "pixels_agent_pos":
            return {"agent_pos": _PUSHER, "pixels": pixels}
        keypoints = Signal((2 * len(KEYPOINTS),), "float64", 0, tee.ARENA_SIZE, "px", "tracker", role=Role.TRACKED)
        signals = {"agent_pos": _PUSHER, "environment_state": keypoints}
        if self._shows_goal:
            signals["goal_pose"] = Signal((3,), "float64", 0, _MAX_POSE, "px, rad", "task command", role=Role.COMMAND)
        return signals

    def observe(self, state: np.ndarray) -> Observation:
        """Give the observation of each world."""
        if self._obs_type == "state":
            parts = [state["pusher_pos"], state["block_pose"]]
            if self._shows_goal:
                parts.append(state["goal_pose"])
            values = np.concatenate(parts, axis=1)
            values[:, goal.BLOCK_ANGLE] %= math.tau
            return values
        if self._obs_type == "pixels":
            return render(state, self.image_size)
        if self._obs_type == "pixels_agent_pos":
            return {"pixels": render(state, self.image_size), "agent_pos": state["pusher_pos"].copy()}
        x, y, angle = state["block_pose"].T[:, :, None]
        keypoints = x + 1j * y + KEYPOINTS * np.exp(1j * angle)
        observation = {"environment_state": keypoints.view(np.float64), "agent_pos": state["pusher_pos"].copy()}
        if self._shows_goal:
            observation["goal_pose"] = state["goal_pose"].copy()
        return observation

    def observe_without_images(self, state: np.ndarray) -> Observation:
        """Leave out the pixels."""
        if self._obs_type == "pixels":
            return {}
        return (
            {"agent_pos": state["pusher_pos"].copy()} if self._obs_type == "pixels_agent_pos" else self.observe(state)
        )

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        """A dataset stores the one overhead image."""
        size = size or self.image_size
        return {"observation.image": CameraStream(size, functools.partial(render, size=size))}

    def render(self, state: np.ndarray) -> np.ndarray:
        """Draw each world large, with a cross on the pusher's target once it has one."""
        images = render(state, self._render_size)
        for image, target in zip(images, state["target"], strict=True):
            if not np.isnan(target).any():
                mark_target(image, target)
        return images


class GoalObserver(_PlanarObserver):
    """Shows the seven values that LeWM's world models see, and puts the goal in `info`."""

    @property
    def signals(self) -> Any:
        """The observation's description."""
        low = np.array([*[-_MAX_STRAY_PX] * 4, 0, -_MAX_SPEED_PX_S, -_MAX_SPEED_PX_S])
        high = np.array([*[_MAX_STRAY_PX] * 4, math.tau, _MAX_SPEED_PX_S, _MAX_SPEED_PX_S])
        proprio_bounds = (tuple(low[goal.PROPRIO]), tuple(high[goal.PROPRIO]))
        return {
            "state": Signal((7,), "float64", tuple(low), tuple(high), "px, rad, px/s", "encoders and a tracker"),
            "proprio": Signal((4,), "float64", *proprio_bounds, "px, px/s", "encoders", role=Role.PROPRIOCEPTION),
        }

    def observe(self, state: np.ndarray) -> Observation:
        """Give the seven values, and the pusher's four by themselves."""
        values = goal.full_state(state)
        return {"state": values, "proprio": values[:, goal.PROPRIO]}

    def info(self, state: np.ndarray) -> Arrays:
        """Add the goal's values and its image."""
        goals = goal.goal_state(state)
        return super().info(state) | {
            "goal_state": goals,
            "goal_proprio": goals[:, goal.PROPRIO],
            "goal": _shared_goal_images(goals.tobytes()),
        }

    def render(self, state: np.ndarray) -> np.ndarray:
        """Draw each world as LeWM's datasets show it."""
        return render(state, goal.IMAGE_SIZE, area=True)


@functools.lru_cache(maxsize=2)
def _shared_goal_images(packed_goals: bytes) -> np.ndarray:
    """Give read-only images, because a copy for every world on every step would cost far more than the physics."""
    goals = np.frombuffer(packed_goals).reshape(-1, 7)
    distinct_goals = goals[:1] if (goals == goals[0]).all() else goals
    images = render(goal.goal_scene(distinct_goals), goal.IMAGE_SIZE, area=True)
    return np.broadcast_to(images, (len(goals), *images.shape[1:]))
