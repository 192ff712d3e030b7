"""The callback through which long-running functions report their progress, with no knowledge of a terminal."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""A function that is called as `progress(activity, done, total)`, such as `progress("Recording", 17, 100)`.

The activity may end in a colon and a remark that changes as the work goes on, as in `PPO: 80% solved`.
"""


def no_progress(activity: str, done: int, total: int) -> None:
    """Ignore a report of progress. This is the default `Progress`."""
