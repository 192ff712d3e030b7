"""Labels an arm task's images with where its objects are, and how they lie to the hand.

Stored weights depend on the order and the scale of the values.
"""

import re

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.scene.bodies import Body
from manipkit.scene.items import hand_width
from manipkit.scene.objects import Object
from manipkit.scene.shapes import Marker
from manipkit.skills.grasp_choice import heading_of
from manipkit.tabletop.task import TabletopTask
from manipkit.training.labels import Labeller
from manipkit.world.world import World

# An outline is measured in these directions from the one along which the fingers close.
_OUTLINE_TURNS = np.arange(8) * np.pi / 8
# Its mean and its first harmonics say how wide, how long and how square the object is, and how it is turned. Unlike a
# quaternion, they are the same for poses that look the same.
_HARMONICS = (
    np.stack(
        [np.full(8, 0.5), *(4 * wave(order * _OUTLINE_TURNS) for order in (2, 4) for wave in (np.cos, np.sin))], axis=1
    )
    / len(_OUTLINE_TURNS)
    * 4
)


class ObjectLabeller(Labeller):
    """Has a point for each object that the task is about. Lengths are in widths of the hand."""

    def __init__(self, task: TabletopTask, things: list[Object], cameras: list[str]) -> None:
        self._task = task
        self._things = things
        self._distractors = list(task.scene.distractors or ())
        self._cameras = cameras
        self._unit_m = hand_width(task.robot)
        self.point_count = len(things)
        world = World(task, 1)
        world.reset_all([0])
        self.value_count = self.estimates(world.state).shape[1]

    def estimates(self, states: np.ndarray) -> np.ndarray:
        """Give each object's place and height, its joints, and how it lies to each hand."""
        base_poses = self._task.scene.base_pose(states)
        columns = []
        for thing in self._things:
            position = _point_of(thing, states)
            columns += [poses.to_frame(base_poses, position) / self._unit_m, thing.half_height(states) / self._unit_m]
            columns += [joint.position(states) for joint in (thing.joints if isinstance(thing, Body) else ())]
            for arm in self._task.scene.arms.values():
                columns += self._relative_to_hand(arm, thing, states, position)
        return np.column_stack(columns).astype(np.float32)

    def points(self, states: np.ndarray) -> list[np.ndarray]:
        """Project the objects' points, and then the distractors', into each camera."""
        positions = np.stack([_point_of(thing, states) for thing in (*self._things, *self._distractors)], axis=1)
        places = self._task.observer.project(states, positions)
        return [places[camera] for camera in self._cameras]

    def bystanders(self, state: np.ndarray, rng: np.random.Generator) -> list[str]:
        """Describe each distractor in one of its wordings."""
        synonyms = [thing.synonyms(state) for thing in self._distractors]
        return [words[rng.integers(len(words))] for words in synonyms]

    def _relative_to_hand(self, arm: Arm, thing: Object, states: np.ndarray, position: np.ndarray) -> list[np.ndarray]:
        orientations = arm.tcp_pose(states)[:, 3:]
        offsets = (position - arm.grasp_position(states)) / self._unit_m
        headings = heading_of(orientations)[:, None] + _OUTLINE_TURNS
        directions = np.stack([np.cos(headings), np.sin(headings), np.zeros_like(headings)], axis=2)
        directions = poses.rotate(poses.inverse(thing.orientation(states))[:, None], directions)
        outline = np.stack([thing.half_extent(states, each) for each in directions.transpose(1, 0, 2)], axis=1)
        columns = [
            poses.rotate(poses.inverse(arm.base_pose(states)[:, 3:]), offsets),
            poses.rotate(poses.inverse(orientations), offsets),
            outline @ _HARMONICS / self._unit_m,
        ]
        if arm.has_gripper and _is_graspable(thing):
            columns.append(arm.is_grasping(states, thing, arm.gripper.firm_grasp))
        return columns


def object_labeller(task: TabletopTask, cameras: list[str]) -> Labeller | None:
    """Give the labeller of the task's objects, but for distractors and for markers that no camera sees."""
    scene = task.scene
    unnamed = [*(scene.distractors or ()), *(option for choice in scene.choices for option in choice.options)]
    things: list[Object] = [*scene.choices]
    for thing in scene.objects:
        if thing not in unnamed and not (isinstance(thing, Marker) and thing.is_floating):
            things.append(thing)
    # An image's key ends in the name of its camera, in every observation mode that has several.
    names = [re.sub(r"^(observation\.images\.|.*/)", "", camera) for camera in cameras]
    if not things or not set(names) <= task.dynamics.workcell.camera_rig.cameras.keys():
        return None
    return ObjectLabeller(task, things, names)


def _is_graspable(thing: Object) -> bool:
    return getattr(thing, "is_graspable", False)


def _point_of(thing: Object, states: np.ndarray) -> np.ndarray:
    """Give the (rows, 3) point at which an object is grasped, or else its centre."""
    return thing.grasps(states).position if _is_graspable(thing) else thing.center(states)
