"""Chooses the episodes of an evaluation that are shown, as videos and as strips of frames."""

import collections
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from manipkit.evaluation.conditions import Condition
from manipkit.evaluation.stages import Stage
from manipkit.policies.player import Player
from manipkit.runtime.errors import UsageError
from manipkit.world.episode import Episode

if TYPE_CHECKING:
    from manipkit.evaluation.frames import Strip

SOLVED = "solved"
FAILED = "failed"
"""The outcome of a failed episode in a task that has no stages."""

_SUCCESSES_FILMED = 3
_FAILURES_FILMED_OF_AN_AXIS = 2
_STRIPS_OF_A_FAILURE = 2


@dataclass(frozen=True)
class Film:
    """What was made of one episode."""

    video: str | None
    """The name of the file in the folder of videos."""
    strip: "Strip | None"


class Filming:
    """Takes an evaluation's episodes in order, and films the first of each kind.

    Of a varied task, it takes failures at the greatest strength, on seeds that the baseline solved.
    """

    def __init__(self, folder: Path | None, max_failures: int, makes_strips: bool) -> None:
        """Take the folder for videos, if any are wanted, and how many of each task's failures to film."""
        self._folder = folder
        self._max_failures = max_failures
        self._makes_strips = makes_strips
        self.is_wanted = folder is not None or makes_strips
        self.identity = (folder, max_failures, makes_strips)
        self._videos = collections.Counter[tuple[Condition, bool]]()
        self._strips = collections.Counter[tuple[Condition, str]]()
        self._solved_seeds: set[tuple[str, int]] = set()

    def check_can_film(self, name: str, player: Player) -> None:
        """Make the folder, and refuse a task that shows nothing, before any episode is played."""
        if self._folder is None:
            return
        from manipkit.evaluation.frames import can_be_seen  # FFmpeg is slow to load, and most runs film nothing.

        if not can_be_seen(player.task):
            raise UsageError(f"{name} has no images to film. Give --set render_mode=rgb_array, or leave out --videos.")
        if self._folder.exists() and not self._folder.is_dir():
            raise UsageError(f"{self._folder} is a file. Give --videos a folder.")
        self._folder.mkdir(parents=True, exist_ok=True)

    def film(self, condition: Condition, player: Player, episode: Episode, row: dict[str, Any]) -> Film | None:
        """Film an episode if it is wanted. `row` is its row in the report."""
        self._remove_older_video(condition, row)
        film = None
        if self.is_wanted and self._is_worth_showing(condition, row):
            from manipkit.evaluation.frames import make_strip, write_video

            video = None
            if self._folder is not None and self._videos[condition, row["solved"]] < self._video_limit(condition, row):
                video = _file_name(condition, row["seed"], outcome_of(row))
                write_video(self._folder / video, player, episode, caption(condition, row))
            strip_limit = 1 if row["solved"] or condition.axis else _STRIPS_OF_A_FAILURE
            wants_strip = self._makes_strips and self._strips[_strip_kind(condition, row)] < strip_limit
            strip = make_strip(player, episode) if wants_strip else None
            film = Film(video, strip) if video or strip else None
        self.count(condition, row, film)
        return film

    def count(self, condition: Condition, row: dict[str, Any], film: Film | None) -> None:
        """Count an episode, which an earlier run may have played and filmed."""
        if condition.axis is None and row["solved"]:
            self._solved_seeds.add((condition.task, row["seed"]))
        if film is not None and film.video is not None:
            self._videos[condition, row["solved"]] += 1
        if film is not None and film.strip is not None:
            self._strips[_strip_kind(condition, row)] += 1

    def still_has(self, film: Film | None) -> bool:
        """Tell whether any video that an earlier run made is still in the folder."""
        return film is None or film.video is None or self._folder is None or (self._folder / film.video).exists()

    def _remove_older_video(self, condition: Condition, row: dict[str, Any]) -> None:
        """An earlier evaluation's video of this episode has another name if it ended otherwise, and would mislead."""
        if self._folder is not None:
            for outcome in (SOLVED, FAILED, *Stage):
                (self._folder / _file_name(condition, row["seed"], outcome)).unlink(missing_ok=True)

    def _is_worth_showing(self, condition: Condition, row: dict[str, Any]) -> bool:
        if condition.axis is None:
            return True
        is_greatest = condition.strength == condition.axis.strengths[-1]
        return is_greatest and not row["solved"] and (condition.task, row["seed"]) in self._solved_seeds

    def _video_limit(self, condition: Condition, row: dict[str, Any]) -> int:
        if condition.axis is not None:
            return min(_FAILURES_FILMED_OF_AN_AXIS, self._max_failures)
        return _SUCCESSES_FILMED if row["solved"] else self._max_failures


def outcome_of(row: dict[str, Any]) -> str:
    """Give `SOLVED`, the stage at which an episode failed, or `FAILED`."""
    return SOLVED if row["solved"] else row.get("failure_stage") or FAILED


def caption(condition: Condition, row: dict[str, Any]) -> str:
    """Say in a few words which episode this is, and how it ended."""
    varied = f" with {condition.axis} at {condition.strength}" if condition.axis else ""
    return f"Seed {row['seed']}{varied}: {outcome_of(row)}"


def _strip_kind(condition: Condition, row: dict[str, Any]) -> tuple[Condition, str]:
    return condition, FAILED if condition.axis else outcome_of(row)


def _file_name(condition: Condition, seed: int, outcome: str) -> str:
    varied = [f"{condition.axis}-{condition.strength}"] if condition.axis else []
    parts = [condition.task, *varied, f"seed-{seed:03d}", outcome]
    return "_".join(re.sub(r"[^\w.]+", "-", part) for part in parts) + ".mp4"
