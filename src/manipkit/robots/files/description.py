"""The keys of a robot file, and the checks that need no model."""

import dataclasses
import math
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from manipkit.control.parameters import ActionModeName, JointUnitName
from manipkit.registry.entries import MAX_ARM_FPS, MIN_ARM_FPS
from manipkit.robots.so101 import SO101
from manipkit.runtime.errors import UsageError
from manipkit.schema.settings import Number, PositiveInt, Settings

_MAX_FILE_BYTES = 2**20
_MAX_DISTANCE_M = 3.0
_MAX_OFFSET_M = 0.5

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Text = Annotated[str, Field(min_length=1)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]
Distance = Annotated[Number, Field(ge=-_MAX_DISTANCE_M, le=_MAX_DISTANCE_M)]
ShortDistance = Annotated[Number, Field(ge=-_MAX_OFFSET_M, le=_MAX_OFFSET_M)]
Position = tuple[Distance, Distance, Distance]
Offset = tuple[ShortDistance, ShortDistance, ShortDistance]
Degrees = Annotated[Number, Field(ge=-360, le=360)]

_LABEL = "up to 64 letters, digits, _, . and -"
_POSITION = f"[x, y, z] in metres, each within {_MAX_DISTANCE_M:g} m"
_OFFSET = f"[x, y, z] in metres, each within {_MAX_OFFSET_M} m"
_INTERVAL = f"[least, most] in metres, each within {_MAX_DISTANCE_M:g} m"
_DEGREES = "an angle from -360 to 360 degrees"


def _increasing(interval: tuple[float, float]) -> tuple[float, float]:
    if interval[0] >= interval[1]:
        raise ValueError("the least comes first")
    return interval


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError("a name is repeated")
    return names


def _unit_length(quaternion: tuple[float, ...]) -> tuple[float, ...]:
    length = math.hypot(*quaternion)
    if not length:
        raise ValueError("the quaternion is zero")
    return tuple(component / length for component in quaternion)


Interval = Annotated[tuple[Distance, Distance], AfterValidator(_increasing)]
Names = Annotated[tuple[Text, ...], Field(min_length=1), AfterValidator(_distinct)]
Orientation = Annotated[tuple[Number, Number, Number, Number], AfterValidator(_unit_length)]


class _Table(Settings):
    noun = "key"

    @classmethod
    def under(cls, heading: str) -> BeforeValidator:
        """Make a validator for a table of this kind, whose errors name the table."""

        def validate(keys: Any) -> _Table:
            if not isinstance(keys, dict):
                raise ValueError("a table is needed")
            try:
                return cls.from_keywords(keys)
            except UsageError as error:
                raise UsageError(f"Under [{heading}]: {error}") from None

        return BeforeValidator(validate)


class TcpTable(_Table):
    """Where the TCP is."""

    site: Text | None = Field(None, description="the name of a site")
    body: Text | None = Field(None, description="the name of a body or a link")
    offset: Offset = Field((0.0, 0.0, 0.0), description=_OFFSET)
    approach: Axis | None = Field(None, description=f"one of {', '.join(get_args(Axis))}")

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if (self.site is None) == (self.body is None):
            raise UsageError("Give either site or body.")
        return self


class GripperTable(_Table):
    """Which parts make the gripper, and what drives it."""

    pads: Names = Field(min_length=2, max_length=2, description="a list of two different bodies, one for each finger")
    actuator: Text | None = Field(None, description="the name of an actuator")
    joints: Names | None = Field(None, description="a list of different joints' names")
    open: Number | None = Field(None, description="a position of the gripper's first joint, in radians or metres")
    closed: Number | None = Field(None, description="a position of the gripper's first joint, in radians or metres")
    force_n: Number | None = Field(None, ge=1, le=500, description="the force of each pad, from 1 to 500 newtons")
    max_width_m: Number | None = Field(None, gt=0, le=_MAX_OFFSET_M, description="a width of up to 0.5 metres")
    model: Text | None = Field(None, description="the path of an MJCF or URDF file")
    mount: Text | None = Field(None, description="the name of a site, a body or a link of the arm")
    offset: Offset = Field((0.0, 0.0, 0.0), description=_OFFSET)
    yaw_deg: Degrees = Field(0.0, description=_DEGREES)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.actuator and self.joints:
            raise UsageError("Give actuator or joints, and not both.")
        if (self.open is None) != (self.closed is None) or (self.open is not None and self.open == self.closed):
            raise UsageError("Give both open and closed, with different values, or neither.")
        if self.model and not self.mount:
            raise UsageError("Give mount, the site or body of the arm on which the gripper's model sits.")
        for key in ("mount", "offset", "yaw_deg"):
            if key in self.model_fields_set and not self.model:
                raise UsageError(
                    f"{key} places a gripper that has a model of its own, so give model too. If the key is for the "
                    "whole robot, move it above the first table."
                )
        return self


class WorkspaceTable(_Table):
    """The rectangle on the table in which objects are placed."""

    x: Interval = Field(description=_INTERVAL)
    y: Interval = Field(description=_INTERVAL)


class ServoTable(_Table):
    """The figures of a soft servo."""

    stiffness: Number = Field(gt=0, le=1e4, description="newton metres per radian, above 0 and up to 10,000")
    delay_s: Number = Field(ge=0, le=0.5, description="a time from 0 to 0.5 seconds")
    backlash_deg: Number = Field(ge=0, le=10, description="an angle from 0 to 10 degrees")
    encoder_steps: PositiveInt = Field(ge=256, le=2**32, description="the steps in a turn, from 256 to 2^32")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _default_to_the_so101s(cls, keys: dict[str, Any]) -> dict[str, Any]:
        assert SO101.servo is not None
        figures = dataclasses.asdict(SO101.servo)
        return {key: figures[key] for key in cls.model_fields} | keys


class MotorUnitsTable(_Table):
    """How LeRobot records the motors."""

    default: JointUnitName = Field("degrees", description="degrees or normalized")
    half_spans_deg: tuple[Annotated[Number, Field(ge=10, le=360)], ...] | None = Field(
        None, description="a list of angles from 10 to 360 degrees, one for each of the arm's joints"
    )


class SpeedsTable(_Table):
    """How fast the arm is driven."""

    tcp_m_s: Number | None = Field(None, gt=0, le=3, description="up to 3 metres a second")
    tcp_rad_s: Number | None = Field(None, gt=0, le=20, description="up to 20 radians a second")
    joint_rad_s: Number | None = Field(None, gt=0, le=20, description="up to 20 radians a second")
    max_joint_rad_s: Number | None = Field(None, gt=0, le=20, description="up to 20 radians a second")


class Description(_Table):
    """The content of a robot file. What is None is found from the model."""

    model: Text = Field(description="the path of an MJCF or URDF file")
    joints: Names | None = Field(None, description="a list of different joints' names, from the base outwards")
    tcp: Annotated[TcpTable, TcpTable.under("tcp")] = Field(description="a [tcp] table with a site or a body")
    gripper: Annotated[GripperTable, GripperTable.under("gripper")] = Field(description="a [gripper] table with pads")

    name: Label | None = Field(None, description=_LABEL)
    robot_type: Label | None = Field(None, description=_LABEL)
    fps: PositiveInt | None = Field(
        None, ge=MIN_ARM_FPS, le=MAX_ARM_FPS, description=f"a whole number from {MIN_ARM_FPS} to {MAX_ARM_FPS}"
    )
    action_mode: ActionModeName | None = Field(None, description=f"one of {', '.join(get_args(ActionModeName))}")
    timestep_s: Number | None = Field(None, ge=2e-4, le=0.01, description="a time from 0.0002 to 0.01 seconds")
    speeds: Annotated[SpeedsTable, SpeedsTable.under("speeds")] = Field(
        SpeedsTable.from_keywords({}), description="a [speeds] table"
    )
    servo: Annotated[ServoTable | None, ServoTable.under("servo")] = Field(None, description="a [servo] table")
    motor_units: Annotated[MotorUnitsTable | None, MotorUnitsTable.under("motor_units")] = Field(
        None, description="a [motor_units] table"
    )

    arms: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*$")], Position] | None = Field(
        None, min_length=2, max_length=2, description=f"two names of letters and digits, each with {_POSITION}"
    )
    scale: Number | None = Field(None, ge=0.1, le=2, description="the reach as a share of the UR5e's, from 0.1 to 2")
    is_clamped: pydantic.StrictBool | None = Field(None, description="true or false")
    mount: Position | None = Field(None, description=_POSITION)
    yaw_deg: Degrees | None = Field(None, description=_DEGREES)
    min_height_m: Number | None = Field(None, ge=0, le=_MAX_OFFSET_M, description="a height from 0 to 0.5 metres")
    home: Position | None = Field(None, description=_POSITION)
    home_orientation: Orientation | None = Field(None, description="a quaternion [w, x, y, z] that is not zero")
    workspace: Annotated[WorkspaceTable | None, WorkspaceTable.under("workspace")] = Field(
        None, description="a [workspace] table with x and y"
    )
    cameras: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], dict[str, Any] | Literal[False]] = Field(
        {}, description="a table such as [cameras.front] for each camera, or false to drop one"
    )


def read_description(path: Path) -> Description:
    """Read a robot file, which is TOML in UTF-8.

    Raises:
        UsageError: The file cannot be read, or one of its keys is unknown, missing or invalid.
    """
    if path.suffix.lower() in (".xml", ".urdf", ".mjcf", ".xacro", ".mjz"):
        raise UsageError(f'This is a model. Give a TOML file that names it, with model = "{path.name}".')
    if not path.is_file():
        raise UsageError("There is no such file. Give the path of a TOML file.")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise UsageError("It is larger than 1 MB. Give the short TOML file that names the robot's model.")
    try:
        keys = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeError:
        raise UsageError("It is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"It is not valid TOML: {error}.") from None
    _refuse_keys_under_a_table(keys)
    return Description.from_keywords(keys)


def _refuse_keys_under_a_table(keys: dict[str, Any]) -> None:
    """Explain the commonest slip in TOML: a key that is added at the end of a file belongs to the last table."""
    tables: dict[str, type[_Table]] = {
        "tcp": TcpTable,
        "gripper": GripperTable,
        "workspace": WorkspaceTable,
        "servo": ServoTable,
        "motor_units": MotorUnitsTable,
        "speeds": SpeedsTable,
    }
    for heading, table in tables.items():
        own_keys = keys[heading] if isinstance(keys.get(heading), dict) else {}
        for key in own_keys:
            if key in Description.model_fields and key not in table.model_fields:
                raise UsageError(f"The key {key} does not belong under [{heading}]. Move it above the first table.")
