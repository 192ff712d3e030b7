"""Each command is a thin call of the function of the same name in `manipkit`."""

import time
from typing import Literal

from cyclopts import App, Parameter

import manipkit
from manipkit.cli import display
from manipkit.cli.options import Assignments, PolicyName, TaskName, Workers, read_assignments

app = App(
    name="manipkit",
    help="From a simulated manipulation task to a dataset that you can prove, on a plain CPU.",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
)


@app.command(name="list")
def list_tasks() -> None:
    """Show the tasks and their Gymnasium ids."""
    for entry in manipkit.list():
        print(f"{entry.name}: {entry.summary}", *entry.envs, sep="\n  ")


@app.command
def collect(
    task: TaskName,
    out: str,
    /,
    *,
    episodes: int = 100,
    format: Literal["lerobot"] = "lerobot",
    seed: str | None = None,
    size: str | None = None,
    until: Literal["solved", "horizon"] | None = None,
    policy: PolicyName = "expert",
    solved_only: bool = False,
    assignments: Assignments = None,
    workers: Workers = None,
) -> None:
    """Record demonstrations as a dataset. Run it again to resume, or with more episodes to extend.

    Args:
        out: A new or empty folder, or a dataset that this command began.
        episodes: How many the dataset should hold.
        format: The dataset's layout.
        seed: Any text. It names the sequence of episodes, and defaults to the task's name.
        size: Of the pictures, as N or WxH. The default is the task's.
        until: When an episode ends. The default is the format's.
        solved_only: Skip the seeds that the policy does not solve.
    """
    started = time.monotonic()
    with display.progress_bar() as progress:
        result = manipkit.collect(
            task,
            out,
            episodes=episodes,
            format=format,
            seed=seed,
            size=size,
            until=until,
            policy=policy,
            solved_only=solved_only,
            settings=read_assignments(assignments),
            workers=workers,
            progress=progress,
        )
    display.print_recorded(result, time.monotonic() - started)


@app.command(name="eval")
def evaluate(
    task: TaskName,
    /,
    *,
    policy: PolicyName = "expert",
    episodes: int = 100,
    first_seed: int = 0,
    assignments: Assignments = None,
    report: str | None = None,
    workers: Workers = None,
) -> None:
    """Measure how often a policy solves a task.

    Args:
        episodes: How many to play, one a seed.
        first_seed: Seeds under 100,000 appear in no dataset.
        report: A file for the result as JSON, with a row for each episode.
    """
    with display.progress_bar() as progress:
        result = manipkit.eval(
            task,
            policy=policy,
            episodes=episodes,
            first_seed=first_seed,
            settings=read_assignments(assignments),
            report=report,
            workers=workers,
            progress=progress,
        )
    display.print_evaluation(result)
