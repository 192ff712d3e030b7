"""What varies from episode to episode in every tabletop task: the table, the base, the arm, physics and appearance.

Each part draws as many random numbers at any scale, so that a seed's episodes at two scales differ only in degree.
"""

import math
from collections.abc import Iterator
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from manipkit.geometry import poses
from manipkit.robots.arm import Arm, Fields
from manipkit.scene.appearance import USUAL_APPEARANCE, AppearanceRanges, RandomAppearance
from manipkit.scene.axis_variation import AxisVariation
from manipkit.scene.bodies import Body
from manipkit.scene.episode_rng import EpisodeRng
from manipkit.scene.model import SceneModel
from manipkit.scene.ranges import Ranges, Width
from manipkit.scene.room.room import CACHED_ROOMS, Room
from manipkit.scene.scene import Scene
from manipkit.scene.servo_variation import RandomServos, ServoRanges
from manipkit.sensors.vision import CameraScene
from manipkit.sim.mujoco.physics import ModelParameters

# Datasets store the field's name, and every seed's draws follow from the stream's, so both names are frozen.
_APPEARANCE_FIELD = "look"
_APPEARANCE_STREAM = "look"
_ROOM_SEED = "room_seed"
_ROOM_SEEDS = 2**53


class PoseRanges(Ranges):
    """How far something may be shifted along x and along y, and turned about the vertical."""

    shift_m: Annotated[Width, Field(le=0.5)]
    yaw_deg: Annotated[Width, Field(le=180)]

    def move(self, pose: np.ndarray, rng: np.random.Generator, scale: float, size: float = 1.0) -> None:
        """Shift and turn one (7,) pose in place. `size` is a further factor on the shift alone."""
        x, y, yaw = scale * rng.uniform(-1, 1, 3)
        half_yaw = math.radians(self.yaw_deg) * yaw / 2
        pose[:2] += (size * self.shift_m * x, size * self.shift_m * y)
        pose[3:] = (math.cos(half_yaw), 0, 0, math.sin(half_yaw))


class JointRanges(Ranges):
    """How far each joint may start from its position at home, or at rest."""

    joints_deg: list[Annotated[Width, Field(le=180)]]
    """From the base outwards. An arm with more joints than are listed repeats the last."""

    def move(self, arm: Arm, qpos: np.ndarray, rng: np.random.Generator, scale: float) -> None:
        """Draw an arm's start positions into one (nq,) `qpos`, within the joints' limits."""
        listed = np.radians(self.joints_deg or [0])
        widths = listed[np.minimum(np.arange(len(arm.home)), len(listed) - 1)]
        offsets = scale * widths * rng.uniform(-1, 1, len(widths))
        positions = (arm.rest + offsets).clip(arm.chain.low, arm.chain.high)
        if arm.is_parked:
            positions = _folded_clear_of_table(arm, offsets)
        qpos[arm.qpos_indices] = positions


def _folded_clear_of_table(arm: Arm, offsets: np.ndarray) -> np.ndarray:
    """Move a folded arm by these offsets or by their opposites, whichever leaves its fingertips higher."""
    half_rooms = np.minimum(arm.rest - arm.chain.low, arm.chain.high - arm.rest) / 2
    offsets = offsets.clip(-half_rooms, half_rooms)
    candidates = arm.rest + np.array([offsets, -offsets])
    return candidates[arm.chain.forward_kinematics(candidates)[:, 2].argmax()]


class PhysicsRanges(Ranges):
    """How far each free object's mass and sliding friction may vary, as shares of their nominal values."""

    mass_share: Annotated[Width, Field(le=0.95)]
    friction_share: Annotated[Width, Field(le=0.95)]


class WorkcellRanges(Ranges):
    """The ranges that do not depend on a task's objects, at a `dr_scale` of 1."""

    table: PoseRanges = PoseRanges(shift_m=0.03, yaw_deg=5)
    base: PoseRanges = PoseRanges(shift_m=0.02, yaw_deg=5)
    arm: JointRanges = JointRanges(joints_deg=[8, 4, 4, 8, 8, 15])
    servos: ServoRanges = ServoRanges(
        stiffness_share=0.2, friction_share=0.4, speed_share=0.15, delay_share=0.4, backlash_share=0.3
    )
    appearance: AppearanceRanges = USUAL_APPEARANCE

    def wider_sections(self, scale: float, other: Self, other_scale: float) -> Iterator[str]:
        """Describe each range, apart from those of the appearance, that can draw a value which the other's cannot."""
        for name, section in self:
            if not isinstance(section, AppearanceRanges):
                for difference in section.wider_than(scale, getattr(other, name), other_scale):
                    yield f"{name}.{difference}"


class Randomization(WorkcellRanges):
    """The ranges of a tabletop task. A subclass can change a section's default, or add a section of its own."""

    objects: PhysicsRanges = PhysicsRanges(mass_share=0.4, friction_share=0.25)


class Randomizer:
    """Draws what varies in one scene's episodes, and applies that to their physics and their images."""

    def __init__(
        self,
        scene: Scene,
        scene_model: SceneModel,
        ranges: WorkcellRanges,
        scale: float | None,
        random_appearance: bool,
        axes: AxisVariation,
    ) -> None:
        """Prepare to randomise a compiled scene.

        Args:
            scene: The task's objects, choices and variables.
            scene_model: The compiled scene.
            ranges: The ranges at a scale of 1.
            scale: The factor on every range. With None, only the objects' own hooks vary anything.
            random_appearance: Whether the colours, the light and the cameras vary too.
            axes: What the `vary` keyword adds to all that.
        """
        self._scene = scene
        self._scene_model = scene_model
        self._ranges = ranges
        self._scale = scale
        self._axes = axes

        self._physics_ranges: PhysicsRanges | None = None
        self._free_objects: list[Body] = []
        if isinstance(ranges, Randomization) and scale is not None:
            self._physics_ranges = ranges.objects
            self._free_objects = [thing for thing in scene.task_objects if thing.is_free]

        self._servos: list[RandomServos] = []
        if scale is not None:
            soft_arms = [arm for arm in scene.arms.values() if arm.motors.servos]
            self._servos = [RandomServos(ranges.servos, arm, scene_model.model) for arm in soft_arms]

        self._appearance = None
        if random_appearance and scale is not None:
            color_groups = []
            for thing in scene.task_objects:
                color_groups += thing.color_groups()
            self._appearance = RandomAppearance(
                ranges.appearance, scene_model.model, scene.default_cameras, color_groups
            )

        self._room = None
        if scene.look == "desk":
            self._room = Room(scene_model.model, scene.robot, ranges.appearance, scene.default_cameras)

    def fields(self) -> Fields:
        """List the fields that the scene's objects and variables, and the randomisation, add to set-ups and states."""
        fields: Fields = []
        for thing in self._scene.objects:
            fields += thing.fields()
        if self._scale is not None:
            fields.append(("dr_scale", "f8"))
        if self._free_objects:
            fields += [(name, "f8", (len(self._free_objects),)) for name in ("mass_shifts", "friction_shifts")]
        for servos in self._servos:
            fields += servos.fields()
        fields += self._scene.variable_fields()
        if self._appearance:
            fields.append((_APPEARANCE_FIELD, self._appearance.dtype))
            if self._room:
                fields.append((_ROOM_SEED, "i8"))
        return fields + self._axes.fields()

    def draw(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Fill in one episode's set-up, apart from what the task's own `reset` draws."""
        for choice in self._scene.choices:
            setup[choice.name] = rng.stream(f"choice/{choice.name}").integers(len(choice.options))
        if self._scale is not None:
            self._draw_ranges(setup, rng, self._scale)
        if self._scene.items:
            self._draw_items(setup, rng.stream("items"))

    def _draw_items(self, setup: np.ndarray, rng: np.random.Generator) -> None:
        """Draw the items in a random order, so that being like the others says nothing about which is the target."""
        items = self._scene.items
        shuffled = [items[index] for index in rng.permutation(len(items))]
        # One with few colours and kinds goes first, or the others might take them all.
        shuffled.sort(key=lambda item: min(item.pair_count, len(items)))
        for count, item in enumerate(shuffled):
            item.draw_among(setup, rng, shuffled[:count])
            item.set_material(setup, 1.0, 1.0)
            if item in self._free_objects:
                index = self._free_objects.index(item)
                item.set_material(setup, 1 + setup["mass_shifts"][index], 1 + setup["friction_shifts"][index])

    def _draw_ranges(self, setup: np.ndarray, rng: EpisodeRng, scale: float) -> None:
        setup["dr_scale"] = scale
        self._move_table_and_base(setup, rng, scale)
        for servos in self._servos:
            servos.draw(setup, rng.stream("servos"), scale)
        start_rng = rng.stream("start")
        for arm in self._scene.arms.values():
            self._ranges.arm.move(arm, setup["qpos"], start_rng, scale)
        if self._physics_ranges and self._free_objects:
            masses, frictions = scale * rng.stream("objects").uniform(-1, 1, (2, len(self._free_objects)))
            setup["mass_shifts"] = self._physics_ranges.mass_share * masses
            setup["friction_shifts"] = self._physics_ranges.friction_share * frictions
        if self._appearance:
            self._appearance.draw(setup[_APPEARANCE_FIELD], rng.stream(_APPEARANCE_STREAM), scale)
            if self._room:
                setup[_ROOM_SEED] = rng.stream("room").integers(_ROOM_SEEDS)

    def with_new_looks(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Copy a batch of states, each with an appearance that is drawn anew."""
        states = states.copy()
        if self._appearance and self._scale is not None:
            for index in range(len(states)):
                self._appearance.draw(states[_APPEARANCE_FIELD][index, ...], rng, self._scale)
            if self._room:
                # A room takes longer to lay out than to draw, so these come from as many as are kept in memory.
                states[_ROOM_SEED] = rng.integers(CACHED_ROOMS, size=len(states))
        self._axes.draw_new_looks(states, rng)
        return states

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give the values of the model that differ from episode to episode, for set-ups or for states."""
        return {**self.randomized_physics(setups), **self.shape_parameters(setups)}

    def randomized_physics(self, setups: np.ndarray) -> ModelParameters:
        """Give the part of `parameters` that scales the nominal servos, and the free objects' mass and friction.

        An object that sets its own mass, or its own friction, is left to do so.
        """
        model = self._scene_model.model
        parameters: dict[tuple[str, int], np.ndarray] = {}
        for servos in self._servos:
            parameters |= servos.parameters(setups)
        for index, thing in enumerate(self._free_objects):
            own_fields = {field for field, _ in thing.parameters(setups)}
            if not own_fields & {"body_mass", "body_inertia"}:
                mass_factors = 1 + setups["mass_shifts"][:, index]
                for body in thing.body_ids.tolist():
                    parameters["body_mass", body] = mass_factors * model.body_mass[body]
                    parameters["body_inertia", body] = mass_factors[:, None] * model.body_inertia[body]
            if "geom_friction" not in own_fields:
                friction_factors = np.ones((len(setups), 3))
                friction_factors[:, 0] += setups["friction_shifts"][:, index]
                for geom in thing.geom_ids.tolist():
                    parameters["geom_friction", geom] = friction_factors * model.geom_friction[geom]
        return self._axes.with_weaker_servos(parameters, setups)

    def shape_parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give the part of `parameters` that may change what cameras see, which is what objects set themselves."""
        parameters: dict[tuple[str, int], np.ndarray] = {}
        for thing in self._scene.objects:
            parameters |= thing.parameters(setups)
        return parameters

    def changes_appearance(self, state: np.ndarray) -> bool:
        """Say whether `apply_appearance` may change anything."""
        if self._appearance or self._room or self._axes.changes_appearance:
            return True
        return any(thing.colors(state) for thing in self._scene.objects)

    def scenery_parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give the values of the model that put one set-up's room there. Nothing in a room collides."""
        if self._room is None:
            return {}
        (seed,), (scale,) = self._room_draws(setups)
        return self._room.parameters(int(seed), float(scale))

    def _room_draws(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._appearance is None:
            return np.zeros(len(state), int), np.zeros(len(state))
        return state[_ROOM_SEED], state["dr_scale"]

    def apply_appearance(self, state: np.ndarray, visual_state: CameraScene) -> None:
        """Give each world of a visual state the episode's colours, light and camera offsets."""
        for thing in self._scene.objects:
            for name, rgba in thing.colors(state).items():
                for slot in visual_state.slots([self._scene_model.model.geom(name).id]):
                    visual_state.geoms["rgba"][:, slot] = rgba
        if self._appearance:
            self._appearance.apply(state[_APPEARANCE_FIELD], visual_state)
        if self._room:
            self._room.apply(*self._room_draws(state), visual_state)
        elif self._appearance:
            self._appearance.apply_to_arena(state[_APPEARANCE_FIELD], visual_state)
        self._axes.apply_appearance(state, visual_state)

    def _move_table_and_base(self, setup: np.ndarray, rng: np.random.Generator, scale: float) -> None:
        table_pose = self._scene.table_pose(setup)
        base_pose = self._scene.base_pose(setup)
        nominal_table_pose = table_pose.copy()
        self._ranges.table.move(table_pose, rng, scale, self._scene.robot.scale)
        self._ranges.base.move(base_pose, rng, scale, self._scene.robot.scale)
        if self._scene.robot.is_clamped:
            base_pose[:] = poses.from_frame(table_pose, poses.to_frame(nominal_table_pose, base_pose))
