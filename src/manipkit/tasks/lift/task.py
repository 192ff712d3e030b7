"""The task: its episodes, rewards and outcomes."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from manipkit.geometry import poses
from manipkit.robots.cell import TABLE, TABLE_HEIGHT
from manipkit.runtime.seeding import Streams
from manipkit.schema.settings import Number
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size
from manipkit.sensors.cameras import STANDARD, read_cameras
from manipkit.sensors.vision import Scene
from manipkit.sim.mujoco.physics import Parameters
from manipkit.tasks.lift import bottle
from manipkit.tasks.lift.observer import LiftObserver
from manipkit.world.arm.appearance import LOOK, Appearance
from manipkit.world.arm.goals import draw_goal
from manipkit.world.arm.observer import COMMAND, TRACKER, TRACKER_NOISE_M, XYZ
from manipkit.world.arm.randomisation import Joints, Shift, Spot
from manipkit.world.arm.ranges import Ranges
from manipkit.world.arm.rig import Fields
from manipkit.world.arm.settings import ArmSettings
from manipkit.world.arm.task import ArmTask
from manipkit.world.task import Arrays

GOAL_RADIUS_M, HOLD_STEPS = 0.02, 10
_STILL_M_S, _STILL_RAD_S = 0.05, 0.5
_REACHED_M, _LIFTED_M, _LIFTED_HIGH_M = 0.03, 0.02, 0.1
_NOMINAL_SPOT = (0.0, -0.08)  # In the table's frame.
_SOFT_LIMIT_SHARE, _GENTLE_RAD_S = 0.9, 0.5


class LiftRanges(Ranges):
    table: Shift
    base: Shift
    arm: Joints
    spot: Spot
    bottle: bottle.BottleRanges
    appearance: Appearance


class LiftSettings(ArmSettings):
    visual: bool = Field(True, description="true for the wrist camera and a random look, or false for the state")
    dr_scale: Number = Field(1.0, ge=0, le=1, description="a number from 0 to 1")
    randomisation: Annotated[
        LiftRanges, BeforeValidator(partial(LiftRanges.read, Path(__file__).with_name("ranges.toml")))
    ] = Field(None, validate_default=True, description="a dict of ranges, or the path of a TOML or JSON file")
    speed_weight: Number = Field(-0.01, le=0, description="a weight of 0 or less")


class LiftStateSettings(LiftSettings):
    visual: bool = Field(False, description=LiftSettings.model_fields["visual"].description)


class LiftBottle(ArmTask):
    settings_type = LiftSettings
    observer_type = LiftObserver
    instruction = "Lift the bottle, and hold it at the goal."
    horizon, ends_on_success = 300, False
    milestones = ("reached", "grasped", "lifted", "lifted_high")
    counted = ("goal_fallback",)
    tunable = ("dr_scale", "speed_weight")
    annealed = {"speed_weight": (-0.01, -0.1, -1.0)}  # noqa: RUF012
    looks = (*ArmTask.looks, "visual")
    state_keywords = {"visual": False, "obs_mode": "default"}  # noqa: RUF012
    tool, rotates = "gripper", True
    home_base = (0.656032, -0.138629, 0.265982)
    cameras = {"base_camera": {"eye": (1.05, 0.0, 0.55), "target": (0.6, 0.0, 0.0)}}  # noqa: RUF012
    signals = {  # noqa: RUF012
        "goal_pos": Signal.vector(XYZ, "m", COMMAND),
        "bottle_pos": Signal.vector(XYZ, "m", TRACKER, noise=TRACKER_NOISE_M),
        "bottle_quat": Signal.vector(("w", *XYZ), "", "privileged: the bottle's orientation"),
        "bottle_twist": Signal.vector((*XYZ, "rx", "ry", "rz"), "m/s, rad/s", "privileged: the bottle's velocity"),
    }

    settings: LiftSettings

    def __init__(self, settings: LiftSettings) -> None:
        super().__init__(settings)
        ranges = settings.randomisation
        ranges.spot.check(self.rig, self._nominal["mocap"], ranges.table, ranges.base)

    @classmethod
    def camera_keywords(cls, size: Size, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Unless cameras are named, its observation would hold only the wrist's."""
        own = cls.settings_type.read(settings)
        cameras = tuple(read_cameras(own.camera_cfgs, own.cameras, STANDARD))
        return super().camera_keywords(size, settings) | {"visual": True, "obs_mode": "default", "cameras": cameras}

    def beyond(self, other: "LiftBottle") -> Iterator[str]:
        own, theirs = self.settings, other.settings
        yield from (each for each in super().beyond(other) if not each.startswith(("randomisation", *self.tunable)))
        if own.dr_scale > theirs.dr_scale:
            yield f"dr_scale is {own.dr_scale}, against {theirs.dr_scale}"
        for name, section in own.randomisation:
            if name != "appearance":
                wider = section.beyond(own.dr_scale, getattr(theirs.randomisation, name), theirs.dr_scale)
                yield from (f"{name}.{each}" for each in wider)

    def objects(self) -> str:
        return self.settings.randomisation.bottle.mjcf()

    def episode_fields(self) -> Fields:
        drawn = [
            ("bottle", bottle.BOTTLE),
            ("dr_scale", "f8"),
            ("goal_witness", "f8", len(self.rig.home)),
            ("goal_fallback", "?"),
        ]
        tracked = [("held_steps", "i8"), *((name, "?") for name in self.milestones)]
        return [*drawn, *tracked, *[("look", LOOK)] * self.settings.visual]

    def place(self, setup: np.ndarray, streams: Streams) -> None:
        rig, ranges, scale, mocap = self.rig, self.settings.randomisation, self.settings.dr_scale, setup["mocap"]
        ranges.table.move(mocap[rig.mocap(TABLE)], streams.layout, scale)
        ranges.base.move(mocap[rig.base], streams.layout, scale)
        ranges.arm.move(rig, setup["qpos"], streams.of("start"), scale)
        setup["bottle"], setup["dr_scale"] = ranges.bottle.draw(streams.of("physics"), scale), scale
        foot = ranges.spot.draw(rig, mocap, _NOMINAL_SPOT, streams.of("spot"), scale)
        setup["qpos"][rig.qpos("bottle")][:3] = foot + np.array([0, 0, setup["bottle"]["height_m"] - bottle.TOP_M])
        goal, setup["goal_witness"], setup["goal_fallback"] = draw_goal(rig, streams.of("goal"), scale)
        mocap[rig.mocap("goal"), :3] = poses.from_frame(mocap[rig.base], goal)
        if self.settings.visual:
            ranges.appearance.draw(setup["look"], streams.of("look"), scale)

    def parameters(self, setups: np.ndarray) -> Parameters:
        return bottle.parameters(self.rig, setups["bottle"])

    def dress(self, state: np.ndarray, scene: Scene) -> None:
        if self.settings.visual:
            self.settings.randomisation.appearance.apply(state["look"], scene, self.rig.model, bottle.COLOURS)

    def annotate(self, scene: Scene) -> None:
        scene.geoms["rgba"][scene.geoms["id"] == self.rig.model.geom("goal").id, 3] = 0.45

    def sense(self, state: np.ndarray) -> Arrays:
        pose, twist = state["qpos"][:, self.rig.qpos("bottle")], state["qvel"][:, self.rig.qvel("bottle")]
        goal = state["mocap"][:, self.rig.mocap("goal"), :3]
        return {"goal_pos": goal, "bottle_pos": pose[:, :3], "bottle_quat": pose[:, 3:], "bottle_twist": twist}

    def pad_forces(self, state: np.ndarray) -> np.ndarray:
        return np.linalg.norm(state["sensors"][:, :6].reshape(-1, 2, 3), axis=2)

    def track(self, state: np.ndarray) -> None:
        _, position, _, twist = self.sense(state).values()
        (reach, distance), is_clear = self._distances(state), state["sensors"][:, 6] == 0
        is_held, rise = (
            self.pad_forces(state).all(axis=1),
            position[:, 2] - (TABLE_HEIGHT + state["bottle"]["height_m"] - bottle.TOP_M),
        )
        is_still = (np.linalg.norm(twist.reshape(-1, 2, 3), axis=2) < (_STILL_M_S, _STILL_RAD_S)).all(axis=1)
        state["held_steps"] = (state["held_steps"] + 1) * ((distance < GOAL_RADIUS_M) & is_held & is_clear & is_still)
        state["reached"] |= reach < _REACHED_M
        state["grasped"] |= is_held
        state["lifted"] |= is_held & is_clear & (rise > _LIFTED_M)
        state["lifted_high"] |= is_held & is_clear & (rise > _LIFTED_HIGH_M)

    def rewards(self, state: np.ndarray) -> Arrays:
        (reach, distance), chain, joints = self._distances(state), self.rig.chain, state["joint_pos"]
        margin = np.nan_to_num(chain.high - chain.low, posinf=0) * (1 - _SOFT_LIMIT_SHARE) / 2
        terms = {
            "reach_and_bring": np.exp(-((reach / 0.2) ** 2)) * (1 + np.exp(-((distance / 0.3) ** 2))),
            "at_goal": np.exp(-((distance / 0.05) ** 2)),
            "action_change": -0.01 * np.square(state["actions"][:, 0] - state["actions"][:, 1]).sum(axis=1),
            "joint_limits": -10
            * np.maximum(chain.low + margin - joints, joints - chain.high + margin).clip(0).sum(axis=1),
            "joint_speed": self.settings.speed_weight
            * np.square((np.abs(state["joint_vel"]) - _GENTLE_RAD_S).clip(0)).sum(axis=1),
        }
        return {name: values / self.fps for name, values in terms.items()}

    def success(self, state: np.ndarray) -> np.ndarray:
        return (state["held_steps"] >= HOLD_STEPS) & self.valid(state)

    def info(self, state: np.ndarray) -> Arrays:
        drawn: Any = {name: state[name].copy() for name in ("dr_scale", "goal_witness", "goal_fallback")}
        return (
            super().info(state)
            | drawn
            | {"goal_pos": self.sense(state)["goal_pos"].copy(), "critic": self.observer.critic(state)}
        )

    def metrics(self, state: np.ndarray) -> Arrays:
        return {"distance": self._distances(state)[1], **{name: state[name].copy() for name in self.milestones}}

    def measures(self, states: np.ndarray) -> dict[str, float]:
        x, y, _ = poses.to_frame(self.base_pose(states[0]), self.sense(states)["bottle_pos"][0]).tolist()
        flags = {name: float(states[name][-1]) for name in (*self.milestones, *self.counted)}
        return {"start_x": x, "start_y": y, "final_distance": float(self._distances(states)[1][-1]), **flags}

    def _distances(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the tool to the bottle, and from the bottle to the goal."""
        goal, position, *_ = self.sense(state).values()
        return np.linalg.norm(position - state["tool_pose"][:, :3], axis=1), np.linalg.norm(goal - position, axis=1)


class LiftBottleState(LiftBottle):
    settings_type = LiftStateSettings
