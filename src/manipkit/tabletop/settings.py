"""The `gym.make` keywords of every tabletop task."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from manipkit.runtime.errors import UsageError
from manipkit.scene.appearance import Look
from manipkit.scene.randomization import Randomization, WorkcellRanges
from manipkit.schema.settings import Number, split_at_commas
from manipkit.schema.sizes import Size
from manipkit.tabletop.workcell_settings import WorkcellSettings

_SCALE_LIMITS = Field(ge=0, le=1, description="a number from 0 to 1")

Scale = Annotated[Number, _SCALE_LIMITS]
"""The type of `dr_scale` in a task that is always randomised."""
OptionalScale = Annotated[Number | None, _SCALE_LIMITS]
"""The type of `dr_scale` in a task whose randomisation None turns off."""

_POLICY_IMAGE_SIZE = Size(128, 96)

MIN_PACE = 0.4
MAX_PACE = 1.6

_Interval = tuple[Number, Number]


def _check_intervals(area: tuple[_Interval, _Interval] | None) -> tuple[_Interval, _Interval] | None:
    if any(low > high for low, high in area or ()):
        raise ValueError("the least comes first")
    return area


WorkArea = Annotated[tuple[_Interval, _Interval] | None, AfterValidator(_check_intervals)]


class TabletopSettings(WorkcellSettings):
    """The keywords of a tabletop task. A subclass adds keywords, as pydantic fields with defaults."""

    visual_keys: ClassVar[tuple[str, ...]] = (*WorkcellSettings.visual_keys, "object_poses")
    tunable_keys: ClassVar[tuple[str, ...]] = ("dr_scale",)

    dr_scale: OptionalScale = 1.0
    """A factor on every range of `randomisation`. With None, episodes hold no randomisation at all."""
    randomisation: SerializeAsAny[WorkcellRanges] = Randomization()
    look: Look = Field("desk", description="desk or wild")
    """What the cameras see around the robot, and what kind of cameras they are."""
    pace: Number = Field(1.0, ge=MIN_PACE, le=MAX_PACE, description=f"a factor from {MIN_PACE} to {MAX_PACE}")
    """A factor on the expert's speed under `style=human`. A slower expert is given as much more time."""
    rest_deg: Annotated[tuple[Number, ...] | None, BeforeValidator(split_at_commas)] = Field(
        None, description="the degrees of each joint and then of the gripper's joint"
    )
    """The rest pose in place of the robot's own, in a task that starts at rest."""
    work_area: WorkArea = Field(None, description="[[near, far], [right, left]], in metres from the robot's base")
    """Where the objects that are worked with lie, as far as the arm's reach and the room allow."""
    object_poses: bool = True
    """Whether datasets hold the task's own vectors, such as poses and goals, beside what the robot senses itself."""

    @field_validator("randomisation", mode="before")
    @classmethod
    def _apply_to_default_ranges(cls, changes: Any) -> WorkcellRanges:
        return cls.model_fields["randomisation"].default.with_changes(changes)

    @model_validator(mode="after")
    def _refuse_unused_ranges(self) -> Self:
        if self.dr_scale is None and self.randomisation != type(self).model_fields["randomisation"].default:
            raise UsageError("Without a dr_scale this task is not randomised. Give dr_scale=1 beside randomisation.")
        return self

    @property
    def has_random_appearance(self) -> bool:
        """Whether each episode draws its own colours, light and camera offsets."""
        return self.dr_scale is not None

    # The rest is what training asks of a task's settings.

    @classmethod
    def state_keywords(cls) -> dict[str, Any]:
        """Give the keywords under which a teacher sees the task's state."""
        return {"obs_mode": "state"}

    @classmethod
    def camera_keywords(cls, size: Size | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Give the changes to `keywords` under which a student sees the task's cameras."""
        size = size or _POLICY_IMAGE_SIZE
        camera_cfgs = cls.from_keywords(keywords).camera_cfgs
        resized = {name: cfg | size._asdict() for name, cfg in camera_cfgs.items() if isinstance(cfg, dict)}
        return {"obs_mode": "rgbd", "camera_cfgs": resized | size._asdict()}

    @classmethod
    def feature_keywords(cls, size: Size | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Give the changes to `keywords` under which a policy sees what a real robot records."""
        return cls.camera_keywords(size, keywords) | {"obs_mode": "features"}

    def wider_ranges(self, other: Self) -> Iterator[str]:
        """Describe each range of randomisation that can draw what the other's settings cannot."""
        scale = self.dr_scale or 0.0
        other_scale = other.dr_scale or 0.0
        if scale > other_scale:
            yield f"dr_scale is {scale}, against {other_scale}"
        yield from self.randomisation.wider_sections(scale, other.randomisation, other_scale)
