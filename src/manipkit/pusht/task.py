"""Push-T as gym-pusht publishes it."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from manipkit.pusht import tee
from manipkit.pusht.engine.engine import SETUP, PlanarSim
from manipkit.pusht.plane import corners, rotor, wrapped
from manipkit.pusht.render.renderer import mark_target, render
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import Streams
from manipkit.schema.settings import Number, Settings, Side
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size
from manipkit.world.task import Arrays, Bounds, CameraStream, Observation, Task
from manipkit.world.world import ACTION_LIMIT, as_numbers

_PUSHER = Signal((2,), "float64", 0, tee.ARENA, "px", "encoders", ("x", "y"))
KEYPOINTS = np.array([corner for piece in tee.PIECES for corner in corners(piece, 0j, 1 + 0j)])

InArena = Annotated[Number, Field(ge=0, le=tee.ARENA)]
NearTee = Annotated[Number, Field(ge=-tee.ARENA, le=tee.ARENA)]


class PlanarSettings(Settings):
    contact_friction: Number = Field(0.0, ge=0, description="a Coulomb coefficient of 0 or more")
    success_threshold: Number = Field(0.95, gt=0, lt=1, description="a coverage above 0 and below 1")
    goal_pose: tuple[InArena, InArena, Number] | Literal["random"] = Field(
        tee.GOAL_POSE, description='[x, y, angle] inside the arena, or "random"'
    )
    block_cog: tuple[NearTee, NearTee] | None = Field(None, description="[x, y] in the T's frame")
    damping: Number | None = Field(None, ge=0, le=1, description="a number from 0 to 1")

    @property
    def cog(self) -> complex:
        return complex(*self.block_cog) if self.block_cog else tee.CENTRE


class PushTSettings(PlanarSettings):
    obs_type: Literal["state", "environment_state_agent_pos", "pixels", "pixels_agent_pos"] = Field(
        "state", description="one of state, environment_state_agent_pos, pixels and pixels_agent_pos"
    )
    observation_width: Side = 96
    observation_height: Side = 96
    visualization_width: Side = 680
    visualization_height: Side = 680


class PlanarTask(Task):
    """The world and the episodes that both flavours of Push-T share."""

    reset_options: ClassVar[tuple[str, ...]] = ("reset_to_state",)
    instruction = "Push the T-shaped block onto the green goal."
    robot = "pusht"
    fps = tee.CONTROL_HZ
    horizon = 200
    recorded = {"observation.state": _PUSHER}  # noqa: RUF012

    settings: PlanarSettings

    def make_sim(self, worlds: int) -> PlanarSim:
        if self.fps != tee.CONTROL_HZ:
            raise UsageError(f"{type(self).__name__} has fps = {self.fps}, but Push-T always runs at {tee.CONTROL_HZ}.")
        return PlanarSim(worlds)

    def step_bounds(self) -> Bounds:
        exact = dict.fromkeys(("goal_pose", "goal_pusher", "target", "pusher_pos", "pusher_vel"), 1e-9)
        return exact | {"block_pose": np.array([1e-3, 1e-3, 1e-5]), "gap_px": 2e-3, "coverage": 1e-4}

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        start = read_state(options, "reset_to_state", lengths=(5,))
        if start is None:
            start = self._draw_start(streams.layout)
        goal = self.settings.goal_pose
        if goal == "random":
            goal = _draw_goal(streams.of("goal"))
        parked = complex(goal[0], goal[1]) + tee.PARKING_SPOT * rotor(goal[2])
        setup = np.zeros((), SETUP)
        setup["pusher_pos"], setup["block_pose"] = start[:2], start[2:5]
        setup["goal_pose"], setup["goal_pusher"] = goal, (parked.real, parked.imag, 0, 0)
        setup["block_cog"] = self.settings.cog.real, self.settings.cog.imag
        setup["friction"], setup["damping"] = self.settings.contact_friction, self.settings.damping or 0
        return setup

    def _draw_start(self, rng: np.random.Generator) -> np.ndarray:
        pusher = rng.integers(50, 450), rng.integers(50, 450)
        block = complex(rng.integers(100, 400), rng.integers(100, 400))
        angle = rng.uniform(-math.pi, math.pi)
        # gym-pusht places the T upright and then turns it about its centre of gravity.
        origin = block + self.settings.cog - self.settings.cog * rotor(angle)
        return np.array([*pusher, origin.real, origin.imag, angle])

    def solved(self, state: np.ndarray) -> np.ndarray:
        return (state["coverage"] >= self.settings.success_threshold) & (state["gap_px"] >= tee.SOLVED_GAP_PX)

    def valid(self, state: np.ndarray) -> np.ndarray:
        """The pusher is unstoppable, and can force the T through a wall."""
        x, y, angle = state["block_pose"].T
        centre = x + 1j * y + tee.CENTRE * np.exp(1j * angle)
        return (np.minimum(centre.real, centre.imag) >= 0) & (np.maximum(centre.real, centre.imag) <= tee.ARENA)

    def info(self, state: np.ndarray) -> Arrays:
        return {
            "pos_agent": state["pusher_pos"].copy(),
            "vel_agent": state["pusher_vel"].copy(),
            "block_pose": state["block_pose"].copy(),
            "goal_pose": state["goal_pose"].copy(),
            "n_contacts": state["touched"].copy(),
        }

    def metrics(self, state: np.ndarray) -> Arrays:
        return {"coverage": state["coverage"].copy()}

    def measures(self, states: np.ndarray) -> dict[str, float]:
        error = states["block_pose"][[0, -1]] - states["goal_pose"][0]
        speed = np.hypot(*states["pusher_vel"][:-1].T)
        x, y, angle = states["block_pose"][0].tolist()
        return {
            "start_x": x,
            "start_y": y,
            "start_angle": wrapped(angle),
            "start_position_error": math.hypot(*error[0, :2]),
            "start_angle_error": abs(wrapped(float(error[0, 2]))),
            "final_position_error": math.hypot(*error[1, :2]),
            "final_angle_error": abs(wrapped(float(error[1, 2]))),
            "start_coverage": float(states["coverage"][0]),
            "final_coverage": float(states["coverage"][-1]),
            "best_coverage": float(states["coverage"].max()),
            "mean_speed": float(speed.mean()),
            "peak_speed": float(speed.max()),
        }

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        return {"observation.state": before["pusher_pos"].copy()}


class PushT(PlanarTask):
    settings_type = PushTSettings
    looks = tuple(key for key in PushTSettings.model_fields if key not in PlanarSettings.model_fields)
    state_keywords: ClassVar[dict[str, Any]] = {"obs_type": "environment_state_agent_pos"}
    action = Signal((2,), "float32", 0, tee.ARENA, "px", "the pusher's target", ("x", "y"))

    settings: PushTSettings
    picture_size: Size

    @classmethod
    def camera_keywords(cls, size: Size, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"obs_type": "pixels_agent_pos", "observation_width": size.width, "observation_height": size.height}

    def __init__(self, settings: PushTSettings) -> None:
        self.settings = settings
        self.picture_size = Size(settings.observation_width, settings.observation_height)
        self._shows_goal = settings.goal_pose == "random"
        pixels = Signal.picture(self.picture_size, "overhead camera")
        pose = (tee.ARENA, tee.ARENA, math.tau)
        if settings.obs_type == "state":
            high = (tee.ARENA, tee.ARENA, *pose, *(pose if self._shows_goal else ()))
            self.observation = Signal((len(high),), "float64", 0, high, "px, rad", "encoders and a tracker")
        elif settings.obs_type == "environment_state_agent_pos":
            keypoints = Signal((16,), "float64", 0, tee.ARENA, "px", "tracker")
            self.observation = {"environment_state": keypoints, "agent_pos": _PUSHER}
            if self._shows_goal:
                self.observation["goal_pose"] = Signal((3,), "float64", 0, pose, "px, rad", "task command")
        elif settings.obs_type == "pixels":
            self.observation = pixels
        else:
            self.observation = {"pixels": pixels, "agent_pos": _PUSHER}
        if isinstance(self.observation, dict):
            self.observation = dict(sorted(self.observation.items()))  # As gym-pusht's space has them.

    def observe(self, state: np.ndarray) -> Observation:
        obs_type = self.settings.obs_type
        if obs_type == "state":
            goal = (state["goal_pose"],) if self._shows_goal else ()
            values = np.concatenate((state["pusher_pos"], state["block_pose"], *goal), axis=1)
            values[:, 4] %= math.tau
            return values
        if obs_type == "pixels":
            return render(state, self.picture_size)
        if obs_type == "pixels_agent_pos":
            return {"pixels": render(state, self.picture_size), "agent_pos": state["pusher_pos"].copy()}
        x, y, angle = state["block_pose"].T[:, :, None]
        keypoints = (x + 1j * y + KEYPOINTS * np.exp(1j * angle)).view(np.float64)
        observation = {"environment_state": keypoints, "agent_pos": state["pusher_pos"].copy()}
        return observation | {"goal_pose": state["goal_pose"].copy()} if self._shows_goal else observation

    def rewards(self, state: np.ndarray) -> Arrays:
        return {"coverage": np.minimum(state["coverage"] / self.settings.success_threshold, 1.0)}

    def success(self, state: np.ndarray) -> np.ndarray:
        return state["coverage"] > self.settings.success_threshold

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        size = size or self.picture_size
        return {"observation.image": CameraStream(size, partial(render, size=size))}

    def render(self, state: np.ndarray) -> np.ndarray:
        pictures = render(state, Size(self.settings.visualization_width, self.settings.visualization_height))
        for picture, target in zip(pictures, state["target"], strict=True):
            if not np.isnan(target[0]):
                mark_target(picture, target)
        return pictures


def _draw_goal(rng: np.random.Generator) -> tuple[float, float, float]:
    """Far enough from the walls that the pusher can pass all round."""
    centre, angle = complex(*rng.uniform(156, 356, 2)), rng.uniform(0, math.tau)
    origin = centre - tee.CENTRE * rotor(angle)
    return origin.real, origin.imag, angle


def read_state(options: Mapping[str, Any], key: str, lengths: tuple[int, ...]) -> np.ndarray | None:
    if options.get(key) is None:
        return None
    values = as_numbers(options[key], f"The reset option {key}")
    if values.ndim != 1 or len(values) not in lengths or not np.abs(values).max() <= ACTION_LIMIT:
        raise UsageError(
            f"The reset option {key} must be {' or '.join(map(str, lengths))} finite numbers, starting with "
            f"pusher x, y, block x, y and angle, not {options[key]!r:.120}."
        )
    return values
