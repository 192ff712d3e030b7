"""The `gym.make` keywords of the two Push-T envs."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from manipkit.pusht import tee
from manipkit.schema.settings import ImageSide, Number
from manipkit.schema.sizes import Size
from manipkit.world.settings import TaskSettings

InArena = Annotated[Number, Field(ge=0, le=tee.ARENA_SIZE)]
NearTee = Annotated[Number, Field(ge=-tee.ARENA_SIZE, le=tee.ARENA_SIZE)]


class PlanarSettings(TaskSettings):
    """The keywords of the physics and the goal, which both envs have."""

    reset_options: ClassVar[tuple[str, ...]] = ("reset_to_state",)

    contact_friction: Number = Field(0.0, ge=0, description="a Coulomb coefficient of 0 or more")
    success_threshold: Number = Field(0.95, gt=0, lt=1, description="a coverage above 0 and below 1")
    goal_pose: tuple[InArena, InArena, Number] | Literal["random"] = Field(
        tee.GOAL_POSE, description='[x, y, angle] inside the arena, or "random"'
    )
    block_cog: tuple[NearTee, NearTee] | None = Field(None, description="[x, y] in the T's frame")
    damping: Number | None = Field(None, ge=0, le=1, description="a number from 0 to 1")

    @property
    def center_of_gravity(self) -> complex:
        """The T's centre of gravity in its own frame, as x + iy in pixels."""
        return complex(*self.block_cog) if self.block_cog else tee.CENTER


class GoalSettings(PlanarSettings):
    """The keywords of `PushTGoal-v0`."""

    reset_options = ("reset_to_state", "state", "goal_state")


class PushTSettings(PlanarSettings):
    """The keywords of `PushT-v0`, which are gym-pusht's."""

    visual_keys = (
        "obs_type",
        "observation_width",
        "observation_height",
        "visualization_width",
        "visualization_height",
    )

    obs_type: Literal["state", "environment_state_agent_pos", "pixels", "pixels_agent_pos"] = Field(
        "state", description="one of state, environment_state_agent_pos, pixels and pixels_agent_pos"
    )
    observation_width: ImageSide = 96
    observation_height: ImageSide = 96
    visualization_width: ImageSide = 680
    visualization_height: ImageSide = 680

    @classmethod
    def state_keywords(cls) -> dict[str, Any]:
        """Give the keywords under which a teacher sees the state."""
        return {"obs_type": "environment_state_agent_pos"}

    @classmethod
    def camera_keywords(cls, size: Size | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Give the keywords under which a student sees images, by default at gym-pusht's size."""
        defaults = cls.from_keywords({})
        size = size or Size(defaults.observation_width, defaults.observation_height)
        return {"obs_type": "pixels_agent_pos", "observation_width": size.width, "observation_height": size.height}

    @classmethod
    def feature_keywords(cls, size: Size | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Give the keywords under which a cloned policy sees images, which are those of a student."""
        return cls.camera_keywords(size, keywords)
