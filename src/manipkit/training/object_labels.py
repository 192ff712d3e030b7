"""Labels an arm task's images with where its objects are, and how they lie to the hand.

Stored weights depend on the order and the scale of the values.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from manipkit.geometry import poses
from manipkit.policies.learned.words import split_words
from manipkit.robots.arm import Arm
from manipkit.scene.bodies import Body
from manipkit.scene.choice import Choice
from manipkit.scene.items import hand_width
from manipkit.scene.objects import Object
from manipkit.scene.parts import Part
from manipkit.scene.props import PropPart
from manipkit.scene.scene import Scene
from manipkit.scene.shapes import Marker
from manipkit.skills.grasp_choice import heading_of
from manipkit.tabletop.task import TabletopTask
from manipkit.training.labels import Labeller
from manipkit.world.observer import Arrays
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


class _TaskObjects:
    """The objects of one task, and their values. Lengths are in widths of the hand.

    Attributes:
        subjects: What the task is about. The first subjects of all tasks share their labels, and so on.
        bystanders: What another instruction could name in the same scene.
    """

    def __init__(self, task: TabletopTask, tag: str | None) -> None:
        """Take the task, and the name of a value that tells it from other tasks, if there are any."""
        self.task = task
        self.subjects = _subjects_of(task.scene)
        options = [option for choice in task.scene.choices for option in choice.options]
        self.bystanders = [*options, *(task.scene.distractors or ()), *task.scene.clutter]
        self._tag = tag
        self._unit_m = hand_width(task.robot)

    def values(self, states: np.ndarray) -> Arrays:
        """Give each subject's place and height, its joints, and how it lies to each hand, as (rows, size) arrays."""
        scene = self.task.scene
        values: Arrays = {}
        for number, thing in enumerate(self.subjects):
            position = _point_of(thing, states)
            own = {
                "position": poses.to_frame(scene.base_pose(states), position) / self._unit_m,
                "half height": thing.half_height(states) / self._unit_m,
                **self._joint_values(thing, states),
            }
            for arm_name, arm in scene.arms.items():
                own[f"to {arm_name}"] = self._relative_to_hand(arm, thing, states, position)
                if arm.has_gripper and _is_graspable(thing):
                    own[f"held by {arm_name}"] = arm.is_grasping(states, thing, arm.gripper.firm_grasp)
            values |= {f"{number} {name}": value.reshape(len(states), -1) for name, value in own.items()}
        if self._tag is not None:
            values[self._tag] = np.ones((len(states), 1))
        return values

    def widths(self) -> dict[str, int]:
        """Give the size of each of the `values`."""
        world = World(self.task, 1)
        world.reset_all([0])
        return {name: value.shape[1] for name, value in self.values(world.state).items()}

    def _joint_values(self, thing: Object, states: np.ndarray) -> Arrays:
        if isinstance(thing, Body):
            return {f"joint {number}": joint.position(states) for number, joint in enumerate(thing.joints)}
        if isinstance(thing, Choice) and all(isinstance(option, PropPart) for option in thing.options):
            return {"travel": thing.select(states, lambda part: _travel_shares(part, states))}
        return {}

    def _relative_to_hand(self, arm: Arm, thing: Object, states: np.ndarray, position: np.ndarray) -> np.ndarray:
        orientations = arm.tcp_pose(states)[:, 3:]
        offsets = (position - arm.grasp_position(states)) / self._unit_m
        headings = heading_of(orientations)[:, None] + _OUTLINE_TURNS
        directions = np.stack([np.cos(headings), np.sin(headings), np.zeros_like(headings)], axis=2)
        directions = poses.rotate(poses.inverse(thing.orientation(states))[:, None], directions)
        outline = np.stack([thing.half_extent(states, each) for each in directions.transpose(1, 0, 2)], axis=1)
        return np.hstack(
            [
                poses.rotate(poses.inverse(arm.base_pose(states)[:, 3:]), offsets),
                poses.rotate(poses.inverse(orientations), offsets),
                outline @ _HARMONICS / self._unit_m,
            ]
        )


class ObjectLabeller(Labeller):
    """Labels one task with the points and values of all tasks. Those that it lacks are out of view, or zero."""

    def __init__(
        self, own: _TaskObjects, all_tasks: Sequence[_TaskObjects], widths: Mapping[str, int], cameras: list[str]
    ) -> None:
        self._own = own
        self._widths = widths
        self._cameras = cameras
        self.point_count = max(len(each.subjects) for each in all_tasks)
        self.value_count = sum(widths.values())
        # A batch has as many bystanders in each row, so a task with fewer repeats its own.
        bystander_count = max(len(each.bystanders) for each in all_tasks)
        self._bystanders = list(itertools.islice(itertools.cycle(own.bystanders or own.subjects), bystander_count))

    def estimates(self, states: np.ndarray) -> np.ndarray:
        """Put the values in one order for all tasks."""
        values = self._own.values(states)
        columns = [values.get(name, np.zeros((len(states), width))) for name, width in self._widths.items()]
        return np.hstack(columns).astype(np.float32)

    def points(self, states: np.ndarray) -> list[np.ndarray]:
        """Project the subjects' points, and then the bystanders', into each camera."""
        subjects = self._own.subjects
        positions = np.stack([_point_of(thing, states) for thing in (*subjects, *self._bystanders)], axis=1)
        places = self._own.task.observer.project(states, positions)
        lacking = [len(subjects)] * (self.point_count - len(subjects))
        return [np.insert(places[camera], lacking, np.nan, axis=1) for camera in self._cameras]

    def bystanders(self, state: np.ndarray, rng: np.random.Generator) -> list[str]:
        """Describe each bystander in one of its wordings."""
        synonyms = [thing.synonyms(state) for thing in self._bystanders]
        return [words[rng.integers(len(words))] for words in synonyms]

    def naming_words(self, state: np.ndarray) -> set[str]:
        """Give the words of all of the subjects' synonyms."""
        return {word for thing in self._own.subjects for name in thing.synonyms(state) for word in split_words(name)}


def object_labellers(tasks: Sequence[TabletopTask], cameras: list[str]) -> list[Labeller]:
    """Give each task's labeller, or none if a task has no object to label or lacks one of the cameras."""
    names = [tasks[0].observer.camera_behind(key) for key in cameras]
    for task in tasks:
        if not _subjects_of(task.scene) or not set(names) <= task.dynamics.workcell.camera_rig.cameras.keys():
            return []
    all_tasks = [_TaskObjects(task, f"task {number}" if len(tasks) > 1 else None) for number, task in enumerate(tasks)]
    widths = {name: width for each in all_tasks for name, width in each.widths().items()}
    return [ObjectLabeller(each, all_tasks, widths, names) for each in all_tasks]


def _subjects_of(scene: Scene) -> list[Object]:
    """List the chosen objects, and then those that play the same part in every episode and that a camera can see."""
    unnamed: list[Object] = [*(scene.distractors or ())]
    for choice in scene.choices:
        unnamed += choice.options
        owners = {option.owner for option in choice.options if isinstance(option, Part)}
        if len(owners) > 1:  # Three buttons look alike, while the one chest of three drawers shows how they open.
            unnamed += owners
    seen = [thing for thing in scene.task_objects if not (isinstance(thing, Marker) and thing.is_floating)]
    return [*scene.choices, *(thing for thing in seen if thing not in unnamed)]


def _is_graspable(thing: Object) -> bool:
    if isinstance(thing, Choice):
        return all(map(_is_graspable, thing.options))
    whole = thing.owner if isinstance(thing, Part) else thing
    return isinstance(whole, Body) and whole.is_graspable


def _point_of(thing: Object, states: np.ndarray) -> np.ndarray:
    """Give the (rows, 3) point at which the fingers work an object, or else its centre."""
    if isinstance(thing, Choice):
        return thing.select(states, lambda option: _point_of(option, states))
    if isinstance(thing, Part):
        return thing.position(states)
    return thing.grasps(states).position if _is_graspable(thing) else thing.center(states)


def _travel_shares(part: Object, states: np.ndarray) -> np.ndarray:
    """Give the (rows, 2) position of a part's joint, and the highest that it has had, as shares of its range."""
    assert isinstance(part, PropPart)
    span = np.ptp(part.mechanism(states[:1]).limits) if part.has_range else np.pi
    return np.column_stack([part.joint.position(states), part.highest(states)]) / span
