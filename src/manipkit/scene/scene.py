"""What a task declares in `build`: objects, what each episode chooses and tracks, and cameras."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar, cast
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from manipkit.geometry import poses
from manipkit.robots.arm import Arm, Fields
from manipkit.robots.robot import STAND, Robot
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError
from manipkit.scene.appearance import Look
from manipkit.scene.arena import MOUNT_BODY, TABLE_ARENA, TABLE_BODY
from manipkit.scene.bodies import Body
from manipkit.scene.choice import Choice
from manipkit.scene.contacts import Contact
from manipkit.scene.distractors import Distractors
from manipkit.scene.habits import Habits
from manipkit.scene.isolation import check_angle_units, isolate
from manipkit.scene.items import Item
from manipkit.scene.kinds import LOW_KINDS
from manipkit.scene.meshes.item import MeshItem, can_stand_in_for
from manipkit.scene.model import SceneModel, tool_prefix
from manipkit.scene.objects import Object
from manipkit.scene.obstacles import SceneSurroundings
from manipkit.scene.parts import Part
from manipkit.scene.placement import resting_footprint
from manipkit.scene.room import materials as desk_materials
from manipkit.scene.room.room import add_room
from manipkit.scene.shapes import Marker
from manipkit.scene.source import SceneSource
from manipkit.scene.textures import generate_textures
from manipkit.sensors.cameras import PLACING_KEYS, ROOM_CAMERAS, robot_cameras

BodyType = TypeVar("BodyType", bound=Body)


class Scene:
    """An arena, a robot and objects. A task adds to the scene in `build`, and the whole is compiled into one model.

    Attributes:
        robot: The robot, as data.
        look: `desk` or `wild`.
        arena: The floor and the table. `arena.table_height` is the height of the table top, in metres.
        objects: The objects that were added, in order, and then the clutter.
        task_objects: Those of the objects that the task added.
        clutter: The items that the `vary` keyword added.
        choices: The choices that each episode makes among them.
        distractors: The objects that the robot should leave alone, if the task has declared any.
        cameras: The settings of every camera that can be asked for by name.
        default_cameras: The names of those that are on unless the user says otherwise.
        home_pose: The (7,) pose in which each TCP starts, in its arm's base frame, or (poses, 7) to try in turn.
        mesh_archive: The file in which a user's object travels, once that has taken a target's place.
        arms: The robot's arms by name, once the scene is compiled.
    """

    def __init__(
        self,
        robot: Robot,
        look: Look = "desk",
        habits: Habits | None = None,
        held_out_pairs: bool = False,
        mesh: MeshItem | None = None,
    ) -> None:
        """Begin an empty scene.

        Args:
            robot: The robot.
            look: What surrounds the robot, and what kind of cameras it has.
            habits: Where the arms rest, how fast they move, and where the objects lie.
            held_out_pairs: Whether each target item takes a colour and a kind that are held out of datasets.
            mesh: A user's object, which takes the place of the first target item that is added.
        """
        self.robot = robot
        self.look = look
        self._habits = habits or Habits()
        self._held_out_pairs = held_out_pairs
        self._mesh = mesh
        self.mesh_archive: Asset | None = None
        self.arena = TABLE_ARENA
        self.objects: list[Body] = []
        self.task_objects: list[Body] = []
        self.clutter: list[Item] = []
        self.choices: list[Choice] = []
        self.distractors: Distractors | None = None
        self._variables: Fields = []
        own_cameras = robot_cameras(robot.as_webcams() if look == "desk" else robot.cameras, robot.arms)
        self.cameras: dict[str, dict[str, Any]] = own_cameras | self._room_cameras()
        self.default_cameras = tuple(own_cameras)
        self.home_pose = poses.pose(robot.home, robot.home_orientation)
        self.arms: Mapping[str, Arm] = {}
        self._contacts: dict[str, Contact] = {}

    def add(self, thing: BodyType) -> BodyType:
        """Add an object, and return the copy that belongs to this scene. Keep and use that copy."""
        self._require_building()
        if not isinstance(thing, Body):
            raise UsageError(f"scene.add takes an object such as Box() or MjcfObject(...), and not {thing!r:.80}.")
        added = copy.copy(thing)
        taken = {MOUNT_BODY, TABLE_BODY, *(other.name for other in self.objects)}
        added.name = thing.name or _unused_name(thing.description(), taken)
        if added.name in taken:
            raise UsageError(f"The scene already has something named {added.name}. Give each object its own name.")
        if isinstance(added, Item):
            added = cast(BodyType, self._joined(added))
        self.objects.append(added)
        self.task_objects.append(added)
        return added

    def add_clutter(self, count: int) -> None:
        """Add items that the task knows nothing of, for `Axis.CLUTTER`. They are not among the `task_objects`."""
        for number in range(count):
            item = Item(LOW_KINDS, name=f"added_clutter{number}")
            item.join(self.robot, self.task_objects, takes_held_out_pair=False)
            self.objects.append(item)
            self.clutter.append(item)

    @property
    def items(self) -> list[Item]:
        """The objects that each episode draws anew."""
        return [thing for thing in self.task_objects if isinstance(thing, Item)]

    def choice(self, name: str, options: Sequence[Object]) -> Choice:
        """Have each episode pick one of several objects, with equal chances, before the task's `reset` is called."""
        if not isinstance(options, Sequence) or not options:
            raise UsageError(f"The choice {name} needs a list of at least one object to pick from.")
        for option in options:
            self._require_added(option)
        self.variable(name, np.int64)
        choice = Choice(name, options)
        self.choices.append(choice)
        return choice

    def leave_alone(self, things: Sequence[Object]) -> Distractors:
        """Declare the task's distractors, so that `evaluate` can ask whether the robot has taken or shifted any."""
        if self.distractors is not None or not isinstance(things, Sequence):
            raise UsageError("Call scene.leave_alone once, with a list of all the distractors.")
        for thing in things:
            self._require_added(thing)
        self.distractors = Distractors(things)
        for field in self.distractors.fields():
            self.variable(*field)
        return self.distractors

    def variable(
        self, name: str, dtype: DTypeLike = float, shape: int | tuple[int, ...] | Literal["joints"] = ()
    ) -> None:
        """Add a field of numbers to every set-up and state, which starts at zero.

        Write `setup[name]` in the task's `reset` or `state[name]` in `track`, and read either anywhere.
        The shape "joints" gives the field one value for each joint of an arm.
        """
        self._require_building()
        if np.dtype(dtype).kind not in "biuf":
            raise UsageError(f"The variable {name} must hold bools, ints or floats, and not {np.dtype(dtype)}.")
        self._variables.append((name, dtype, shape))

    def variable_fields(self) -> Fields:
        """List the fields that variables and choices add to set-ups and states, once the scene is compiled."""
        joints = len(next(iter(self.arms.values())).joint_names)
        return [(name, dtype, joints if shape == "joints" else shape) for name, dtype, shape in self._variables]

    def contact(self, thing: Body, other: Body | Literal["table", "robot"]) -> Contact:
        """Add a sensor that says whether an object touches another object, the table, or any part of the robot."""
        self._require_building()
        other_names = {"table": TABLE_BODY, "robot": MOUNT_BODY}
        bodies: list[Any] = [thing]
        if other not in other_names:
            bodies.append(other)
        for body in bodies:
            if body not in self.objects:
                raise UsageError(
                    'scene.contact takes an object that scene.add returned, and then another, "table" or "robot". '
                    f"It cannot take {body!r:.80}. For a choice, make a contact for each option."
                )
            if isinstance(body, Marker):
                raise UsageError(f"Nothing collides with the marker {body.name}. Use `on_top_of` or `distance` for it.")
        contact = Contact(thing, other.name if isinstance(other, Body) else other_names[other])
        return self._contacts.setdefault(contact.sensor_name, contact)

    def camera(self, name: str, **settings: Any) -> None:
        """Change one of the standard cameras, or add one that is on by default. The settings are `camera_cfgs`'s."""
        self._require_building()
        if name not in self.cameras:
            if not settings.keys() & PLACING_KEYS:
                raise UsageError(f"The new camera {name} needs a pose, or an eye and a target.")
            self.default_cameras += (name,)
        self.cameras[name] = self.cameras.get(name, {}) | settings

    def start_tcp_at(self, position: ArrayLike, orientation: ArrayLike | None = None) -> None:
        """Say where the TCP starts, in metres in the arm's base frame. Without a quaternion, it points down.

        Of a list of quaternions, the TCP takes the first that the arm can hold there.
        """
        self._require_building()
        if orientation is None:
            orientation = self.robot.home_orientation
        if np.shape(position) != (3,) or np.shape(orientation)[-1:] != (4,) or np.ndim(orientation) > 2:
            raise UsageError(
                "The TCP starts at a position x, y, z and a quaternion w, x, y, z, and not at "
                f"{position!r} and {orientation!r}."
            )
        self.home_pose = poses.pose(position, orientation)

    def fit(self, position: ArrayLike) -> np.ndarray:
        """Move a place in the world that suits the UR5e to where it suits this robot's first arm.

        The place is x and y, or x, y and z, in metres. Its offset from the arm's base shrinks by `robot.scale`.
        """
        first_arm = next(iter(self.robot.arms.values()))
        return self._fit_around(np.add(self.robot.mount, first_arm), position)

    def base_pose(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) pose of the robot's base in the world, or the (7,) pose in a set-up."""
        return state["mocap"][..., self._scene_model.mount_mocap, :]

    def table_pose(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) pose of the centre of the table top in the world, or the (7,) pose in a set-up."""
        return state["mocap"][..., self._scene_model.table_mocap, :]

    def source(self) -> SceneSource:
        """Write the arena, the objects and their sensors as one MJCF, with the files that the MJCF needs."""
        if self._mesh is not None and self.mesh_archive is None:
            raise UsageError("This task has no everyday item as its target, so objects= has nothing to replace.")
        root = ElementTree.parse(self.arena.mjcf_file).getroot()
        for mount in root.iterfind(f"worldbody/body[@name='{MOUNT_BODY}']"):
            mount.set("pos", _as_text(self.robot.mount))
            if self.robot.is_clamped:
                mount[:] = []  # These geoms are the stand.
        if self.look == "desk":
            add_room(root, self.robot)

        assets: dict[str, bytes] = {}
        object_roots = []
        for thing in self.objects:
            mjcf = thing.mjcf()
            isolate(thing.name, mjcf.root)
            self._stand_on_table(thing, mjcf.root)
            object_roots.append(mjcf.root)
            root.extend(mjcf.root)
            assets |= mjcf.assets
        check_angle_units(object_roots)

        sensors = ElementTree.SubElement(root, "sensor")
        for attributes in self._sensor_attributes():
            ElementTree.SubElement(sensors, "contact", attributes)
        scene_mjcf = ElementTree.tostring(root, "unicode")
        textures = desk_materials.generate_textures() if self.look == "desk" else generate_textures()
        return SceneSource(scene_mjcf=scene_mjcf, textures=textures, assets=assets)

    def bind(self, scene_model: SceneModel, arms: Mapping[str, Arm]) -> None:
        """Attach the scene to the compiled model. Nothing can be added after this."""
        surroundings = SceneSurroundings(self.objects, arms, self.arena.table_height)
        habits = self._habits
        rests = habits.rest_of_arms(self.robot, len(next(iter(arms.values())).motors.names))
        self.arms = {
            name: arm.within(surroundings, rest_deg, habits.pace)
            for (name, arm), rest_deg in zip(arms.items(), rests, strict=True)
        }
        self._scene_model = scene_model
        for thing in self.objects:
            thing.bind(scene_model)
            if habits.rest_deg is not None:
                thing.keep_clear_of = resting_footprint(self.robot, self.arms)
            if thing not in list(self.distractors or ()):
                thing.preferred_region = habits.work_area

    def _joined(self, item: Item) -> Item:
        """Tell an item, or the user's mesh in its place, about the robot and the other objects."""
        takes_held_out_pair = self._held_out_pairs and item.is_target
        if self._mesh is None or self.mesh_archive is not None or not can_stand_in_for(item):
            item.join(self.robot, self.task_objects, takes_held_out_pair)
            return item
        stand_in = self._mesh.in_place_of(item)
        stand_in.join(self.robot, self.task_objects, takes_held_out_pair)
        self.mesh_archive = stand_in.archive
        return stand_in

    def _fit_around(self, base: ArrayLike, position: ArrayLike) -> np.ndarray:
        position = np.asarray(position, float)
        stand = np.array(STAND[: len(position)])
        # In this form, the UR5e's own places come back without rounding.
        return position + (self.robot.scale - 1) * (position - stand) + (np.asarray(base)[: len(position)] - stand)

    def _room_cameras(self) -> dict[str, dict[str, Any]]:
        """Bring the cameras that are fixed in the world as near as the robot is small."""
        cameras = {}
        for name, settings in ROOM_CAMERAS.items():
            aim = {key: tuple(self._fit_around(self.robot.mount, settings[key]).tolist()) for key in ("eye", "target")}
            cameras[name] = settings | aim
        return cameras

    def _stand_on_table(self, thing: Body, root: ElementTree.Element) -> None:
        """Raise an object's body onto the table. A fixed one becomes a mocap body, so that each world can place it."""
        (body,) = root.iterfind("worldbody/body")
        position = np.array(body.get("pos", "0 0 0").split(), float)
        position[2] += self.arena.table_height
        body.set("pos", _as_text(position))
        if not thing.is_free:
            body.set("mocap", "true")

    def _sensor_attributes(self) -> list[dict[str, str]]:
        sensors = []
        fingers = self.robot.tool.fingers
        pads = fingers.pads if fingers else ()
        graspable = [thing for thing in self.objects if thing.is_graspable]
        for thing in graspable:
            for arm_name in self.robot.arms:
                for number, pad in enumerate(pads):
                    name = thing.pad_sensor_name(arm_name, number)
                    bodies = {"body1": tool_prefix(self.robot, arm_name) + pad, "subtree2": thing.name}
                    sensors.append({"name": name, **bodies, "data": "force", "reduce": "netforce"})
        return sensors + [contact.sensor_attributes() for contact in self._contacts.values()]

    def _require_building(self) -> None:
        if self.arms:
            raise UsageError("The scene is compiled already. Add objects, choices, variables and sensors in `build`.")

    def _require_added(self, thing: Object) -> None:
        whole = thing.owner if isinstance(thing, Part) else thing
        if whole not in self.objects and whole not in self.choices:
            raise UsageError(f"{thing!r:.80} is not in the scene. Use the object that `scene.add` returns.")


def _unused_name(words: str, taken: set[str]) -> str:
    stem = re.sub(r"\W+", "_", words)
    name = stem
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}{number}"
    return name


def _as_text(values: ArrayLike) -> str:
    return " ".join(map(str, np.asarray(values, float).tolist()))
