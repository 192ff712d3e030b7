"""What the tasks of the suite share, beyond what every tabletop task has."""

from typing import ClassVar

from pydantic import Field

from manipkit.robots.so101 import SO101
from manipkit.scene.manner import Style
from manipkit.tabletop.settings import TabletopSettings
from manipkit.tabletop.task import TabletopTask


class SuiteSettings(TabletopSettings):
    """The keywords of a task of the suite."""

    style: Style = Field("human", description="human or direct")
    # By default a dataset holds only what the real robot would record, and words.
    object_poses: bool = False
    subtasks: bool = True


class SuiteTask(TabletopTask):
    """A tabletop task whose demonstrations are meant to go beside a person's."""

    settings_type: ClassVar[type[SuiteSettings]] = SuiteSettings
    robot = SO101
    starts_at_rest = True

    settings: SuiteSettings
