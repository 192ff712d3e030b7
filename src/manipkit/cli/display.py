"""What the commands print. Results go to standard output, and progress to standard error."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from manipkit.core.progress import Progress

if TYPE_CHECKING:
    from manipkit.recording.recorder import Recorded

RESUME = "Run the same command to resume."


@contextlib.contextmanager
def progress_bar(if_interrupted: str = "") -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    # No thread refreshes it, because workers are forked while it shows.
    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
    )
    rows: dict[str, progress.TaskID] = {}
    drawn = 0.0

    def show(activity: str, done: int, total: int) -> None:
        nonlocal drawn
        if activity not in rows:
            bar.start()
            rows[activity] = bar.add_task(activity, total=total, completed=done)
        due = time.monotonic() - drawn > 0.1
        bar.update(rows[activity], completed=done, refresh=due)
        if due:
            drawn = time.monotonic()

    try:
        yield show
    except KeyboardInterrupt:
        bar.console.print(f"manipkit: interrupted. {if_interrupted}", highlight=False, soft_wrap=True)
        raise
    finally:
        if rows:
            bar.stop()


def print_recorded(result: Recorded, seconds: float) -> None:
    from rich.filesize import decimal

    if result.new_episodes:
        print(f"Recorded {result.new_episodes:,} episodes in {seconds:.1f} s.")
    else:
        print(f"Nothing to record: the dataset already holds {result.episodes:,} episodes.")
    _print_pairs(
        Solved=f"{result.solved:,} of {result.episodes:,} ({result.solved / result.episodes:.1%})",
        Size=f"{result.frames:,} frames, {decimal(result.bytes)}",
        Dataset=f"{result.path} ({result.format})",
        Videos=str(result.path / "videos"),
        Card=str(result.path / "README.md"),
    )


def print_evaluation(result: dict[str, Any]) -> None:
    (low, high), first, median = (
        result["success_rate_interval"],
        result["first_seed"],
        result["median_solved_step"],
    )
    print(f"{result['policy']} on {result['task']}, seeds {first} to {first + result['episodes'] - 1}:")
    _print_pairs(
        Solved=f"{result['success_rate']:.1%} within {result['max_episode_steps']} steps "
        f"(95% interval {low:.1%} to {high:.1%})",
        Median="none solved" if median is None else f"{median:g} steps",
        Benchmark=f"{result['benchmark_success_rate']:.1%} by the env's own is_success",
        Invalid=f"{result['invalid_episodes']} episodes",
    )


def print_acceptance(result: dict[str, Any]) -> None:
    rows = result["comparisons"]
    shifted = [row for row in rows if row["shifted"]]
    if rows:
        print(f"{'Rejected' if shifted else 'Accepted'}: {len(shifted) or 'none'} of {len(rows)} measures shifted.")
    for row in shifted:
        here, there = ("none" if row[key] is None else f"{row[key]:.4g}" for key in ("mean", "reference_mean"))
        print(printable(f"  {row['measure']}: a mean of {here} against {there} (p = {row['p_value']:.2g})"))
    print(f"Wrote {result['path']}")


def printable(text: str) -> str:
    """A dataset's text must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _print_pairs(**pairs: str) -> None:
    for label, text in pairs.items():
        print(f"  {label:<10}{text}")
