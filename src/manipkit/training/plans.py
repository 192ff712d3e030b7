"""The options of the three kinds of training."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from manipkit.policies.learned.card import Architecture, Hidden, Modes, Steps
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import VALIDATION_SEEDS
from manipkit.schema.settings import Count, Settings, Whole, as_list, as_text
from manipkit.schema.sizes import video_size

_COUNT = "a whole number from 1 to 1,000,000,000"


def _as_size(given: Any) -> int | str:
    """One form for each, so that a resumed run knows it again."""
    size = video_size(given)
    return size.width if size.width == size.height else str(size)


class Plan(Settings):
    noun = "option"

    seed: Whole = Field(0, lt=2**32, description="a whole number from 0 to 4,294,967,295")
    validation_episodes: Count = Field(50, le=len(VALIDATION_SEEDS), description="a whole number from 1 to 1,000")
    video: bool = Field(True, exclude=True, description="true or false")
    device: str | None = Field(None, exclude=True, pattern=r"^(cpu|cuda(:\d+)?)$", description="cpu, cuda or cuda:N")

    def command(self, words: list[str], settings: dict[str, Any]) -> str:
        given: dict[str, Any] = self.model_dump(mode="json", exclude_unset=True) | {"seed": self.seed}
        for key, value in given.items():
            value = Path(value).name if key == "teacher" else value
            words = [*words, f"--{key.replace('_', '-')}", ",".join(map(str, value)) if key == "hidden" else str(value)]
        assignments = (word for key, value in settings.items() for word in ("--set", f"{key}={value}"))
        return shlex.join(["manipkit", "train", *words, *assignments])


class TeacherPlan(Plan):
    start: Literal["expert", "scratch"] = Field("expert", description="expert or scratch")
    frames: Whole = Field(1_000_000, le=10**12, description="a whole number of frames from 0")
    worlds: Count | None = Field(None, le=65_536, description="a whole number from 1 to 65,536")
    clone_episodes: Count = Field(1000, le=10**9, description=_COUNT)
    clone_updates: Count = Field(15_000, le=10**9, description=_COUNT)


class ImitationPlan(Plan):
    updates: Count = Field(20_000, le=10**9, description=_COUNT)
    size: Annotated[Any, BeforeValidator(_as_size)] = 64
    actor: Literal["mlp", "transformer"] = Field("mlp", description="mlp or transformer")
    hidden: Annotated[Hidden | None, BeforeValidator(as_list)] = Field(
        None, description="up to 16 widths from 1 to 4,096"
    )
    chunk: Steps | None = Field(None, description="a number of steps from 1 to 100")
    execute: Steps | None = Field(None, description="a number of steps from 1 to the chunk's")
    modes: Modes | None = Field(None, description="a whole number from 1 to 64")

    def architecture(self, has_pictures: bool) -> Architecture:
        """Without pictures to pay for, there is time for a wide network that weighs several chunks."""
        is_plain = has_pictures and self.actor == "mlp"
        chunk = self.chunk or (1 if is_plain else 8)
        if self.execute and self.execute > chunk:
            raise UsageError(f"It cannot execute {self.execute} steps of a chunk of {chunk}. Give a longer chunk.")
        return Architecture(
            trunk=self.actor,
            hidden=self.hidden or ((128, 128) if is_plain else (256,) * (4 if self.actor == "mlp" else 2)),
            chunk=chunk,
            execute=self.execute or min(chunk, 2),
            modes=self.modes or (1 if has_pictures else 8),
        )


class StudentPlan(ImitationPlan):
    teacher: Annotated[str, BeforeValidator(as_text)] = Field(
        "expert", description="expert, a shipped policy's name or a checkpoint's folder"
    )
    episodes: Count = Field(2000, le=10**9, description=_COUNT)


class BcPlan(ImitationPlan):
    see: Literal["state", "cameras"] = Field("state", description="state or cameras")
