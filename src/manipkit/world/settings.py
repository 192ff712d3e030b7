"""The base class of every task's `gym.make` keywords."""

from collections.abc import Mapping
from typing import Any, ClassVar

from manipkit.schema.settings import Settings


class TaskSettings(Settings):
    """The keywords of a task, as pydantic fields. The class variables say how each keyword may be used."""

    visual_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that change what is seen and never what happens, so that `export` may change them."""
    file_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that name a file, of which datasets and checkpoints carry a copy."""
    tunable_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that `tune` can change in a running env. They must leave the scene as it is."""
    reset_options: ClassVar[tuple[str, ...]] = ()
    """The keys that the `options` of `reset` may hold."""

    @classmethod
    def names_file(cls, key: str, value: Any) -> bool:
        """Say whether a setting's value names a file."""
        return key in cls.file_keys and isinstance(value, str)

    @classmethod
    def overlay(cls, keywords: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """Apply a user's changes to the keywords that a dataset or a checkpoint stores."""
        return {**keywords, **changes}
