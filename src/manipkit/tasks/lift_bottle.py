"""The arm grasps a bottle that stands on its table, and holds it at a goal."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from manipkit.authoring import (
    CLOSED,
    ArmExpert,
    Ending,
    Episode,
    EpisodeRng,
    Frame,
    Marker,
    MjcfObject,
    Move,
    Observations,
    Outcome,
    Role,
    Scene,
    TabletopSettings,
    TabletopTask,
    Term,
    at_rest,
    distance,
    register,
)
from manipkit.geometry import poses
from manipkit.robots.arm import Fields
from manipkit.runtime.errors import UsageError
from manipkit.scene.appearance import AppearanceRanges
from manipkit.scene.goals import draw_reachable_goal
from manipkit.scene.objects import Bounds
from manipkit.scene.randomization import JointRanges, PoseRanges, WorkcellRanges
from manipkit.scene.ranges import Pair, Ranges, draw_from, within
from manipkit.scene.ring import RingRanges
from manipkit.schema.settings import Number
from manipkit.schema.sizes import Size
from manipkit.sensors.cameras import ROOM_CAMERAS, Camera, read_cameras
from manipkit.sensors.terms import (
    POSE,
    QUATERNION,
    TRACKER_NOISE_M,
    ColorImage,
    Concatenation,
    Layout,
    Observable,
    Readings,
)
from manipkit.sim.mujoco.physics import ModelParameters
from manipkit.skills.rules import angle_between, at_height, norm, ramp
from manipkit.tabletop.observations import (
    JOINT_NOISE_RAD,
    JOINT_SPEED_NOISE_RAD_S,
    TWIST,
    arm_terms,
    last_action_term,
    robot_joint_terms,
)
from manipkit.tabletop.settings import SCALE_DESCRIPTION
from manipkit.world.observer import Arrays

GOAL_RADIUS_M = 0.02
HOLD_STEPS = 10
MILESTONES = ("reached", "grasped", "lifted", "lifted_high")
WRIST_CAMERA = "hand_camera"

_STILL_M_S = 0.05
_STILL_RAD_S = 0.5
_REACHED_M = 0.03
_LIFTED_M = 0.02
_LIFTED_HIGH_M = 0.1
_NOMINAL_SPOT_M = (0.0, -0.08)  # In the table's frame.
_FREE_SHARE_OF_JOINT_RANGE = 0.9
_FREE_JOINT_SPEED_RAD_S = 0.5


class BottleRanges(Ranges):
    """The ranges of the bottle's size and material."""

    mass_kg: Annotated[Pair, within(0.005, 3)]
    friction: Annotated[Pair, within(0.05, 3)]
    softness_s: Annotated[Pair, within(0.01, 0.1)]
    """The time constant of its contacts."""
    radius_m: Annotated[Pair, within(0.012, 0.04)]
    height_m: Annotated[Pair, within(0.1, 0.22)]


class LiftRanges(WorkcellRanges):
    """The ranges on which the shipped teacher was trained."""

    table: PoseRanges = PoseRanges(shift_m=0.15, yaw_deg=15)
    base: PoseRanges = PoseRanges(shift_m=0.10, yaw_deg=15)
    arm: JointRanges = JointRanges(joints_deg=[15, 10, 10, 15, 15, 30])
    spot: RingRanges = RingRanges(reach_m=(0.35, 0.80), whole_table=False)
    bottle: BottleRanges = BottleRanges(
        mass_kg=(0.05, 0.4),
        friction=(0.6, 1.2),
        softness_s=(0.01, 0.02),
        radius_m=(0.02, 0.03),
        height_m=(0.125, 0.165),
    )
    appearance: AppearanceRanges = WorkcellRanges().appearance.with_changes(
        {"surface_colour": 0.25, "object_colour": 0.25}
    )


class LiftSettings(TabletopSettings):
    """The keywords of the lift."""

    visual_keys = (*TabletopSettings.visual_keys, "visual")
    tunable_keys = ("dr_scale", "speed_weight")
    annealing: ClassVar = {"speed_weight": (-0.01, -0.1, -1.0)}
    """The values that a setting takes in turn as reinforcement learning goes on."""

    visual: bool = Field(True, description="true for the wrist camera and a random look, or false for the state")
    dr_scale: Number = Field(1.0, ge=0, le=1, description=SCALE_DESCRIPTION)
    randomisation: LiftRanges = LiftRanges()
    speed_weight: Number = Field(-0.01, le=0, description="a weight of 0 or less")

    @property
    def has_random_look(self) -> bool:
        """Only the visual env has a random look."""
        return self.visual

    @classmethod
    def state_keywords(cls) -> dict[str, Any]:
        """Give the keywords of the state env."""
        return {"visual": False, "obs_mode": "default"}

    @classmethod
    def camera_keywords(cls, size: Size, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Give the keywords of the visual env. They name every camera, or it would show only the wrist's."""
        settings = cls.from_keywords(keywords)
        robot_cameras = LiftBottle.robot.cameras
        cameras = read_cameras(
            settings.camera_cfgs, settings.cameras, {**robot_cameras, **ROOM_CAMERAS}, [*robot_cameras]
        )
        visual_env = {"visual": True, "obs_mode": "default", "cameras": tuple(cameras)}
        return super().camera_keywords(size, keywords) | visual_env


class Bottle(MjcfObject):
    """A bottle whose size and material each episode draws. Its origin is where it is grasped, under its cap."""

    TOP_M = 0.055
    """The height of the top of its cap above its origin."""
    _SHOULDER_M = 0.02
    _DRAWN = np.dtype([(name, "f8") for name in ("radius_m", "height_m", "mass_kg", "friction", "softness_s")])

    def __init__(self, ranges: BottleRanges) -> None:
        """Make it at its largest, since MuJoCo works out its bounding boxes only once."""
        radius = max(ranges.radius_m)
        foot = self.TOP_M - max(ranges.height_m)
        shoulder = self._SHOULDER_M
        super().__init__(f"""
<mujoco>
  <default>
    <!-- A contact's stiffness goes with the mass, so at the usual solimp the pads would sink into a light bottle. -->
    <default class="bottle">
      <geom type="cylinder" rgba="0.15 0.5 0.75 1" priority="1" condim="4" friction="1 0.008"
            solimp="0.98 0.995 0.001"/>
    </default>
  </default>
  <worldbody>
    <body name="bottle" pos="0 0 {-foot}" childclass="bottle">
      <!-- The damping stands for rolling resistance, and is too slight to slow anything else. -->
      <joint name="bottle" type="free" damping="0.0003"/>
      <inertial pos="0 0 -0.0287" mass="0.2" diaginertia="3e-4 3e-4 6e-5"/>
      <geom name="bottle_body" pos="0 0 {(shoulder + foot) / 2}" size="{radius} {(shoulder - foot) / 2}"/>
      <geom name="bottle_shoulder" type="ellipsoid" pos="0 0 {shoulder}" size="{radius} {radius} 0.017"
            contype="0" conaffinity="0"/>
      <geom name="bottle_neck" pos="0 0 0.036" size="0.0095 0.008" contype="0" conaffinity="0"/>
      <geom name="bottle_cap" pos="0 0 {self.TOP_M - 0.006}" size="0.012 0.006" rgba="0.9 0.2 0.15 1"/>
    </body>
  </worldbody>
</mujoco>
""")
        self._ranges = ranges

    def fields(self) -> Fields:
        """Add the field `bottle`, which holds its size and material."""
        return [("bottle", self._DRAWN)]

    def draw(self, setup: np.ndarray, rng: np.random.Generator, scale: float) -> None:
        """Draw its size and material for one episode."""
        setup["bottle"] = tuple(draw_from(getattr(self._ranges, name), rng, scale) for name in self._DRAWN.names or ())

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around each episode's bottle."""
        radius = state["bottle"]["radius_m"]
        half_height = state["bottle"]["height_m"] / 2
        center = np.multiply.outer(self.TOP_M - half_height, (0.0, 0.0, 1.0))
        return Bounds(center, np.stack([radius, radius, half_height], axis=-1))

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give each episode's size and material. Inertia does not follow a size, so it is that of a solid cylinder."""
        model = self.model
        body_id = model.body("bottle").id
        main, shoulder, _, cap = self.geom_ids.tolist()
        drawn = setups["bottle"]
        radius = drawn["radius_m"]
        mass = drawn["mass_kg"]
        half_height = (drawn["height_m"] - self.TOP_M + self._SHOULDER_M) / 2
        tilting_inertia = mass * (3 * radius**2 + 4 * half_height**2) / 12

        def rows(*columns: Any) -> np.ndarray:
            values = np.empty((len(setups), len(columns)))
            for index, column in enumerate(columns):
                values[:, index] = column
            return values

        friction = rows(drawn["friction"], *model.geom_friction[main, 1:])
        solref = rows(drawn["softness_s"], 1)
        return {
            ("body_mass", body_id): mass,
            ("geom_size", main): rows(radius, half_height, 0),
            ("geom_pos", main): rows(0, 0, self._SHOULDER_M - half_height),
            ("geom_size", shoulder): rows(radius, radius, model.geom_size[shoulder, 2]),
            ("body_inertia", body_id): rows(tilting_inertia, tilting_inertia, mass * radius**2 / 2),
            ("geom_friction", main): friction,
            ("geom_friction", cap): friction,
            ("geom_solref", main): solref,
            ("geom_solref", cap): solref,
        }

    def color_groups(self) -> list[list[int]]:
        """Tint the cap apart from the rest."""
        *glass, cap = self.geom_ids.tolist()
        return [glass, [cap]]


@register("lift-bottle", seconds=15)
class LiftBottle(TabletopTask):
    """Grasp a bottle and hold it at a goal, in a randomised cell."""

    settings_type = LiftSettings
    ending = Ending.AT_TIME_LIMIT

    settings: LiftSettings

    def build(self, scene: Scene) -> None:
        """Add the bottle, its goal, and what each episode keeps track of."""
        ranges = self.settings.randomisation
        ranges.spot.check(scene, ranges.table, ranges.base)
        self.bottle = scene.add(Bottle(ranges.bottle))
        self.goal = scene.add(Marker(GOAL_RADIUS_M, color=(0.2, 0.85, 0.3), floating=True))
        self.table_contact = scene.contact(self.bottle, "table")

        scene.variable("goal_witness", float, "joints")
        scene.variable("goal_fallback", bool)
        scene.variable("held_steps", np.int64)
        for name in MILESTONES:
            scene.variable(name, bool)

        scene.start_tcp_at((0.656032, -0.138629, 0.265982))
        scene.camera("base_camera", eye=(1.05, 0.0, 0.55), target=(0.6, 0.0, 0.0))
        if self.settings.obs_mode == "default":
            scene.camera(WRIST_CAMERA, width=320, height=200)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Draw the bottle, stand it on the table within reach, and draw a goal near the TCP's home."""
        scale = self.settings.dr_scale
        self.bottle.draw(setup, rng.stream("physics"), scale)
        foot = self.settings.randomisation.spot.draw(self.scene, setup, _NOMINAL_SPOT_M, rng.stream("spot"), scale)
        self.bottle.place(setup, foot + np.array([0, 0, setup["bottle"]["height_m"] - Bottle.TOP_M]))

        goal = draw_reachable_goal(self.arm, rng.stream("goal"), scale)
        self.goal.place(setup, poses.from_frame(self.arm.base_pose(setup), goal.position))
        setup["goal_witness"] = goal.joint_positions
        setup["goal_fallback"] = goal.is_fallback

    def instruction(self, setup: np.ndarray) -> str:
        """Give the instruction, which is the same in every episode."""
        return "Lift the bottle, and hold it at the goal."

    def track(self, state: np.ndarray) -> None:
        """Count the steps for which the bottle has been held still at the goal, and note the milestones."""
        is_held = self.arm.is_grasping(state, self.bottle)
        is_carried = is_held & ~self.table_contact.is_touching(state)
        is_at_goal = distance(state, self.goal, self.bottle) < GOAL_RADIUS_M
        is_still = at_rest(state, self.bottle, _STILL_M_S, _STILL_RAD_S)
        state["held_steps"] = np.where(is_carried & is_at_goal & is_still, state["held_steps"] + 1, 0)

        standing_height = self.scene.arena.table_height + state["bottle"]["height_m"] - Bottle.TOP_M
        rise = self.bottle.position(state)[:, 2] - standing_height
        state["reached"] |= self._reach(state) < _REACHED_M
        state["grasped"] |= is_held
        state["lifted"] |= is_carried & (rise > _LIFTED_M)
        state["lifted_high"] |= is_carried & (rise > _LIFTED_HIGH_M)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed while the bottle has been held still at the goal for half a second."""
        return Outcome(
            success=state["held_steps"] >= HOLD_STEPS,
            milestones={name: state[name].copy() for name in MILESTONES},
            metrics={"distance": distance(state, self.goal, self.bottle)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward reaching the bottle and bringing it to the goal, smoothly. Each term is a rate per second."""
        reach = self._reach(state)
        distance_to_goal = outcome.metrics["distance"]
        action_change = state["actions"][:, 0] - state["actions"][:, 1]

        chain = self.arm.chain
        joint_positions = self.arm.joint_positions(state)
        margin = np.nan_to_num(chain.high - chain.low, posinf=0) * (1 - _FREE_SHARE_OF_JOINT_RANGE) / 2
        overshoot = np.maximum(chain.low + margin - joint_positions, joint_positions - chain.high + margin).clip(0)
        excess_speed = (np.abs(self.arm.joint_velocities(state)) - _FREE_JOINT_SPEED_RAD_S).clip(0)

        rates = {
            "reach_and_bring": np.exp(-((reach / 0.2) ** 2)) * (1 + np.exp(-((distance_to_goal / 0.3) ** 2))),
            "at_goal": np.exp(-((distance_to_goal / 0.05) ** 2)),
            "action_change": -0.01 * np.square(action_change).sum(axis=1),
            "joint_limits": -10 * overshoot.sum(axis=1),
            "joint_speed": self.settings.speed_weight * np.square(excess_speed).sum(axis=1),
        }
        return {name: rate / self.fps for name, rate in rates.items()}

    def observations(self) -> Observations:
        """Observe the bottle and the goal. The lift's own envs and datasets have layouts of their own."""
        privileged = Role.PRIVILEGED
        terms = [
            Term("goal_pos", self.goal.position, role=Role.COMMAND),
            Term("bottle_pos", self.bottle.position, noise=TRACKER_NOISE_M),
            Term("bottle_quat", self.bottle.orientation, QUATERNION, "", privileged, source="the bottle's orientation"),
            Term(
                "bottle_twist", self.bottle.twist, TWIST, "m/s, rad/s", privileged, None, source="the bottle's velocity"
            ),
        ]
        views = _BaseFrameViews(self)
        # The goal is part of a dataset's state, since that is the only vector that every LeRobot policy is given.
        columns: dict[str, Observable] = {
            "observation.state": Concatenation([*views.proprio, views.goal]),
            "goal": views.goal,
        }
        return Observations(terms, views.layout, columns, next_columns={"next_goal": views.goal}, info=views.info)

    def summarize(self, episode: Episode) -> dict[str, Any]:
        """Give where the bottle started in the base frame, how near the goal it ended, and how the goal was drawn."""
        first = episode.states[0]
        last = episode.states[-1]
        x, y, _ = poses.to_frame(self.arm.base_pose(first), self.bottle.position(first)).tolist()
        final_distance = float(distance(episode.states[-1:], self.goal, self.bottle)[0])
        return {
            "start_x": x,
            "start_y": y,
            "final_distance": final_distance,
            "goal_fallback": bool(last["goal_fallback"]),
        }

    def expert(self) -> "LiftExpert":
        """Make the scripted expert."""
        return LiftExpert(self)

    def _reach(self, state: np.ndarray) -> np.ndarray:
        return norm(self.bottle.position(state) - self.arm.tcp_position(state))


class LiftStateSettings(LiftSettings):
    """The keywords of the lift's state env."""

    visual: bool = Field(False, description=LiftSettings.model_fields["visual"].description)


@register("lift-bottle", seconds=15, env_id="manipkit/LiftBottleState-v0")
class LiftBottleState(LiftBottle):
    """The lift as its teacher sees it."""

    settings_type = LiftStateSettings


class LiftExpert(ArmExpert[LiftBottle]):
    """Comes down on the bottle from above, closes on it, and carries it to the goal."""

    revision = "from-above-1"

    _CLEAR_M = Bottle.TOP_M + 0.025  # This far above the bottle's origin, the fingers pass over its cap.
    _CARRY_HEIGHT_M = 0.14
    _TOPPLED_COSINE = 0.5
    _FIRM_GRASP_N = 10

    def moves(self, state: np.ndarray) -> list[Move]:
        """Lift and carry a held bottle, and close if the fingers are around it. Otherwise line up and descend."""
        task = self.task
        tcp = self.arm.tcp_position(state)
        goal = task.goal.position(state)
        bottle = task.bottle.position(state)
        offset = tcp - bottle
        sideways = norm(offset[:, :2])
        above = offset[:, 2]
        room = self.arm.gripper.width(state) - 2 * state["bottle"]["radius_m"]
        misalignment = angle_between(self.orientation(state), self.arm.tcp_pose(state)[:, 3:])

        is_held = self.arm.is_grasping(state, task.bottle, self._FIRM_GRASP_N) & (norm(offset) < 0.04)
        is_low = bottle[:, 2] < task.scene.arena.table_height + self._CARRY_HEIGHT_M
        is_around = (sideways < 0.015) & (room > -0.006) & (misalignment < 0.2) & (above < 0.012)
        is_low_and_beside = (sideways > 0.025) & (above < self._CLEAR_M - 0.01)

        # The TCP stays high until it is over the bottle, turned, and open.
        not_ready = np.maximum.reduce(
            [ramp(sideways, 0.006, 0.03), ramp(misalignment, 0.1, 0.25), ramp(room, 0.015, 0.005)]
        )
        return [
            Move("lift", is_held & is_low, at_height(tcp, goal[:, 2]), CLOSED),
            Move("carry", is_held, goal + offset, CLOSED),
            Move("grasp", is_around, bottle, CLOSED),
            Move("rise", is_low_and_beside, at_height(tcp, bottle[:, 2] + self._CLEAR_M + 0.02)),
            Move("approach", True, at_height(bottle, bottle[:, 2] + (self._CLEAR_M + 0.01) * not_ready)),
        ]

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Point down. If the bottle has toppled, close the fingers across it."""
        down = super().orientation(state)
        bottle_axis = poses.rotate(self.task.bottle.orientation(state), [0, 0, 1])
        along_pads = poses.rotate(down, [1, 0, 0])
        turn = np.arctan2(bottle_axis[:, 1], bottle_axis[:, 0]) - np.arctan2(along_pads[:, 1], along_pads[:, 0])
        least_turn = (turn + math.pi / 2) % math.pi - math.pi / 2
        has_toppled = np.abs(bottle_axis[:, 2]) < self._TOPPLED_COSINE
        return poses.compose(poses.from_yaw(np.where(has_toppled, least_turn, 0.0)), down)


class _BaseFrameViews:
    """What the lift's teacher, its camera policy and their critics see. Every vector is in the base frame.

    Each term has noise of its own, as in the runs that trained the shipped policies.
    """

    def __init__(self, task: LiftBottle) -> None:
        self._task = task
        self.goal = Term("goal", self._goal, role=Role.COMMAND, frame=Frame.BASE, dtype="float32")
        self.proprio = self._proprio_terms()
        self._teacher = self._teacher_terms()
        self._critic = Concatenation(self._teacher + self._critic_terms() if task.settings.visual else self._teacher)

    def layout(self, cameras: Mapping[str, Camera]) -> Layout:
        """Lay out the default observation: one vector in the state env, and a dict in the visual env."""
        settings = self._task.settings
        if not settings.visual:
            return Concatenation(self._teacher)
        if WRIST_CAMERA not in cameras:
            raise UsageError(
                f"This env shows the image of {WRIST_CAMERA}, which has been dropped. Keep it, or give an obs_mode."
            )
        if any(camera.add_segmentation for camera in cameras.values()):
            raise UsageError("add_segmentation needs a visual obs_mode, such as rgbd. The default shows colour alone.")
        layout: dict[str, Any] = {"proprio": Concatenation(self.proprio), "goal": self.goal}
        layout["rgb"] = ColorImage(WRIST_CAMERA, cameras[WRIST_CAMERA])
        # Another camera is shown only if the user added it, or listed it in `cameras`.
        left_out = (WRIST_CAMERA,) if settings.cameras else self._task.scene.default_cameras
        for name, camera in cameras.items():
            if name not in left_out:
                layout[f"rgb_{name}"] = ColorImage(name, camera)
        return layout

    def info(self, state: np.ndarray) -> Arrays:
        """Give the goal, and the critic's vector, which is free of noise."""
        return {
            "goal_witness": state["goal_witness"].copy(),
            "goal_fallback": state["goal_fallback"].copy(),
            "goal_pos": self._task.goal.position(state).copy(),
            "critic": self._critic.read(Readings(state)),
        }

    def _proprio_terms(self) -> list[Term]:
        arm = self._task.arm
        terms = arm_terms(arm)
        terms["tool_pos"] = replace(
            terms["tool_pos"], value=lambda state: arm.tcp_pose_in_base(state)[:, :3], frame=Frame.BASE
        )
        noise = {"joint_pos": JOINT_NOISE_RAD, "joint_vel": JOINT_SPEED_NOISE_RAD_S}
        return [
            replace(term, from_encoders=False, noise=noise.get(name, TRACKER_NOISE_M)) for name, term in terms.items()
        ]

    def _teacher_terms(self) -> list[Term]:
        task = self._task
        qpos, qvel = robot_joint_terms(task.dynamics.workcell)

        def from_home(state: np.ndarray) -> np.ndarray:
            positions = qpos.value(state)
            positions[:, : len(task.arm.home)] -= task.arm.home
            return positions

        def tcp_to_bottle(state: np.ndarray) -> np.ndarray:
            return self._in_base_axes(state, task.bottle.position(state) - task.arm.tcp_position(state))

        def bottle_to_goal(state: np.ndarray) -> np.ndarray:
            return self._in_base_axes(state, task.goal.position(state) - task.bottle.position(state))

        return [
            replace(qpos, value=from_home, from_encoders=False, noise=JOINT_NOISE_RAD),
            replace(qvel, from_encoders=False, noise=JOINT_SPEED_NOISE_RAD_S),
            Term("tool_to_bottle", tcp_to_bottle, frame=Frame.BASE, noise=TRACKER_NOISE_M),
            Term("bottle_to_goal", bottle_to_goal, role=Role.COMMAND, frame=Frame.BASE, noise=TRACKER_NOISE_M),
            last_action_term(task.arm.action_names, unit=""),
        ]

    def _critic_terms(self) -> list[Term]:
        arm = self._task.arm
        bottle = self._task.bottle

        def orientation(state: np.ndarray) -> np.ndarray:
            return poses.compose(poses.inverse(arm.base_pose(state)[:, 3:]), bottle.orientation(state))

        def motion(state: np.ndarray) -> np.ndarray:
            turn = orientation(state)
            velocity = self._in_base_axes(state, bottle.velocity(state))
            return np.hstack([turn, velocity, poses.rotate(turn, bottle.angular_velocity(state))])

        material = ("mass_kg", "friction", "radius_m")
        return [
            _privileged("bottle_motion", motion, (*QUATERNION, *TWIST)),
            _privileged("tool_pose", arm.tcp_pose_in_base, POSE),
            _privileged("pad_forces", lambda state: arm.gripper.pad_forces(state, bottle), ("left", "right")),
            self.goal,
            _privileged("bottle", lambda state: np.column_stack([state["bottle"][key] for key in material]), material),
        ]

    def _goal(self, state: np.ndarray) -> np.ndarray:
        return poses.to_frame(self._task.arm.base_pose(state), self._task.goal.position(state))

    def _in_base_axes(self, state: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return poses.rotate(poses.inverse(self._task.arm.base_pose(state)[:, 3:]), vectors)


def _privileged(name: str, value: Any, components: tuple[str, ...]) -> Term:
    return Term(name, value, components, unit="", role=Role.PRIVILEGED, frame=Frame.BASE)
