"""The conditions of an evaluation: each task as it is, and then varied along one axis at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from manipkit.policies.player import Player
from manipkit.runtime.errors import UsageError
from manipkit.scene.axes import ALL_AXES, Axis, read_axis
from manipkit.tabletop.workcell_settings import WorkcellSettings

AxisSpec = str | Sequence[str] | None
"""Axes as users give them: one name, names with commas between them, a list of names, or `"all"`."""
MakePlayer = Callable[[str, dict[str, Any]], Player]
"""Builds the player of a task, with these changes to the user's keywords."""


class Condition(NamedTuple):
    """A task, and how it is varied. With no axis, it is the task's *baseline*."""

    task: str
    axis: Axis | None = None
    strength: int = 0


class Plan:
    """The conditions to play. A varied task is built only when its turn comes, since each has a scene of its own.

    Attributes:
        baselines: The player of each task as it is, by the task's name.
        conditions: Each task's baseline, followed by its variations.
        axes_left_out: For each task, the axes that it cannot vary, with the reason.
    """

    def __init__(self, baselines: Mapping[str, Player], axes: AxisSpec, make_player: MakePlayer) -> None:
        """Find out which of the axes each task has.

        Raises:
            UsageError: If an axis is unknown, if no task has one that was named, or if no task has any.
        """
        self.baselines = baselines
        self._make_player = make_player
        self.conditions: list[Condition] = []
        self.axes_left_out: dict[str, dict[str, str]] = {name: {} for name in baselines}
        wanted = _read_axes(axes)
        for name in baselines:
            self.conditions.append(Condition(name))
            for axis in wanted:
                try:
                    self.player(Condition(name, axis, axis.strengths[-1]))
                except UsageError as error:
                    self.axes_left_out[name][axis.value] = str(error)
                else:
                    strengths = [each for each in axis.strengths if each > self._baseline_strength(name, axis)]
                    self.conditions += [Condition(name, axis, strength) for strength in strengths]

        missing = [axis for axis in wanted if all(axis in left_out for left_out in self.axes_left_out.values())]
        if missing and (axes != ALL_AXES or missing == wanted):
            name, left_out = next(iter(self.axes_left_out.items()))
            raise UsageError(f"{name} cannot vary {missing[0]}. {left_out[missing[0]]}")

    def player(self, condition: Condition) -> Player:
        """Give the player of one condition."""
        baseline = self.baselines[condition.task]
        if condition.axis is None:
            return baseline
        settings = baseline.task.settings
        if not isinstance(settings, WorkcellSettings):
            raise UsageError("Only the arm tasks of `manipkit list` have axes.")
        if condition.strength <= self._baseline_strength(condition.task, condition.axis):
            raise UsageError("The baseline has that axis at its greatest strength already.")
        return self._make_player(condition.task, {"vary": settings.vary | {condition.axis.value: condition.strength}})

    def _baseline_strength(self, task: str, axis: Axis) -> int:
        return getattr(self.baselines[task].task.settings, "vary", {}).get(axis, 0)


def _read_axes(axes: AxisSpec) -> list[Axis]:
    if axes == ALL_AXES:
        return list(Axis)
    names = axes.split(",") if isinstance(axes, str) else axes or ()
    if any(":" in str(name) for name in names):
        raise UsageError(
            "--vary tries every strength of an axis, so give only its name. For one strength, give --set vary=."
        )
    return list(dict.fromkeys(map(read_axis, names)))
