"""What the tasks of the suite share, beyond what every tabletop task has."""

from typing import ClassVar

from manipkit.robots.so101 import SO101
from manipkit.tabletop.settings import TabletopSettings
from manipkit.tabletop.task import TabletopTask


class SuiteSettings(TabletopSettings):
    """The keywords of a task of the suite."""


class SuiteTask(TabletopTask):
    """A tabletop task whose demonstrations are meant to go beside a person's."""

    settings_type: ClassVar[type[SuiteSettings]] = SuiteSettings
    robot = SO101

    settings: SuiteSettings
