"""Builds a player for each of the tasks that `collect` or `eval` was asked for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from manipkit.policies.origin import Origin
from manipkit.policies.player import Player, PolicySpec
from manipkit.registry.entries import ROBOT_NAMES
from manipkit.runtime.errors import UsageError
from manipkit.tasks import catalog


class Lineup(NamedTuple):
    """The tasks that will be played, and those that will not."""

    players: dict[str, Player]
    """The player of each task, by the task's name."""
    left_out: dict[str, str]
    """For each task that `all` does not include after all, a sentence that says why."""


def line_up(
    keywords_by_task: Mapping[str, Mapping[str, Any]],
    policy: PolicySpec,
    *,
    may_leave_out: bool,
    blank_cameras: bool = False,
    on_cluster: bool = False,
    origin: Origin | None = None,
) -> Lineup:
    """Build each task, with the policy that plays it.

    Args:
        keywords_by_task: The `gym.make` keywords of each task, by the task's name.
        policy: The policy, as the user gave it.
        may_leave_out: Whether a task that cannot be played, such as one that needs another robot, is only left out.
        blank_cameras: Whether to show a checkpoint black images.
        on_cluster: Whether the jobs will run on a Ray cluster.
        origin: The set-up that the policy came from.

    Raises:
        UsageError: A keyword is invalid, a task that may not be left out cannot be played, or none can.
    """
    lineup = Lineup({}, {})
    for name, keywords in keywords_by_task.items():
        if may_leave_out:  # A mistyped value must not pass for a task that does not fit.
            _check_keywords(name, keywords)
        try:
            _check_robot(name, keywords)
            lineup.players[name] = Player(name, policy, keywords, blank_cameras, on_cluster, origin)
        except UsageError as error:
            if len(keywords_by_task) == 1:
                raise
            if not may_leave_out:
                raise UsageError(f"In the task {name}: {error}") from None
            lineup.left_out[name] = str(error)
    if not lineup.players:
        name, reason = next(iter(lineup.left_out.items()))
        raise UsageError(f"No task can be played. In {name}: {reason}")
    return lineup


def _check_robot(task: str, keywords: Mapping[str, Any]) -> None:
    robots = catalog.find_or_adopt(task).robots
    robot = keywords.get("robot")
    if robots and robot in ROBOT_NAMES and robot not in robots:
        raise UsageError(f"{task} needs two arms, and {robot} has one. Give --set robot={robots[0]}.")


def _check_keywords(task: str, keywords: Mapping[str, Any]) -> None:
    settings, _ = catalog.split_keywords(task, keywords)
    catalog.task_type(catalog.find(task).env_id).settings_type.from_keywords(settings)
