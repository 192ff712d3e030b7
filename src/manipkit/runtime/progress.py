"""How long-running functions report, without knowing of any terminal."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is.

A remark that changes as the work goes on follows the activity after a colon.
"""


def silent(activity: str, done: int, total: int) -> None:
    pass
