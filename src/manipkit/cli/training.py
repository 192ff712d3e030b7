"""The three `train` commands. An option that is not given takes the default of `manipkit.train`."""

from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

import manipkit
from manipkit.cli import display, options

app = Typer(rich_markup_mode=None, no_args_is_help=True, help="Train a policy. Run it again to resume.")

Out = Annotated[str, Argument(help="A new or empty folder for the checkpoint, or one that this command began.")]
Seed = Annotated[int | None, Option(help="Of the weights and the episodes. The default is 0.")]
Validation = Annotated[int | None, Option(help="The episodes behind each point of the learning curve.")]
Video = Annotated[bool, Option(help="End by filming the policy.")]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. The default is CUDA if it works, and otherwise cpu.")]
Updates = Annotated[int | None, Option(help="Gradient steps.")]
Actor = Annotated[Literal["mlp", "transformer"] | None, Option(help="What follows the CNN. The default is mlp.")]
Hidden = Annotated[str | None, Option(metavar="N,N,...", help="The widths of its layers.")]
Chunk = Annotated[int | None, Option(help="How many actions it predicts at once.")]
Execute = Annotated[int | None, Option(help="How many of those are taken before it is asked again.")]
Modes = Annotated[int | None, Option(help="How many different chunks it weighs.")]


@app.command()
def teacher(
    task: options.TaskName,
    out: Out,
    start: Annotated[
        Literal["expert", "scratch"] | None, Option(help="From a clone of the expert, which is the default, or not.")
    ] = None,
    frames: Annotated[int | None, Option(help="Env steps of PPO.")] = None,
    worlds: Annotated[int | None, Option(help="How many worlds are stepped at once.")] = None,
    clone_episodes: Annotated[int | None, Option(help="Episodes that the expert labels.")] = None,
    clone_updates: Annotated[int | None, Option(help="Gradient steps on those.")] = None,
    validation_episodes: Validation = None,
    seed: Seed = None,
    video: Video = True,
    device: Device = None,
    assignments: options.Assignments = None,
) -> None:
    """Train a policy that sees the state, with PPO."""
    _train("teacher", task, locals())


@app.command()
def student(
    task: options.TaskName,
    out: Out,
    teacher: Annotated[
        str | None, Option(help="expert, which is the default, a shipped policy or a checkpoint's folder.")
    ] = None,
    episodes: Annotated[int | None, Option(help="Episodes that the teacher labels.")] = None,
    updates: Updates = None,
    size: options.PictureSize = None,
    actor: Actor = None,
    hidden: Hidden = None,
    chunk: Chunk = None,
    execute: Execute = None,
    modes: Modes = None,
    validation_episodes: Validation = None,
    seed: Seed = None,
    video: Video = True,
    device: Device = None,
    assignments: options.Assignments = None,
) -> None:
    """Distil a teacher into a policy that sees cameras, with DAgger."""
    _train("student", task, locals())


@app.command()
def bc(
    dataset: options.OwnDataset,
    out: Out,
    see: Annotated[Literal["state", "cameras"] | None, Option(help="The default is the state.")] = None,
    updates: Updates = None,
    size: options.PictureSize = None,
    actor: Actor = None,
    hidden: Hidden = None,
    chunk: Chunk = None,
    execute: Execute = None,
    modes: Modes = None,
    validation_episodes: Validation = None,
    seed: Seed = None,
    video: Video = True,
    device: Device = None,
    assignments: options.Assignments = None,
) -> None:
    """Clone the behaviour in a dataset."""
    _train("bc", dataset, locals())


def _train(kind: str, source: str, given: dict[str, Any]) -> None:
    keywords = {key: value for key, value in given.items() if key not in ("task", "dataset", "assignments")}
    with display.progress_bar(if_interrupted=display.RESUME) as progress:
        settings = options.read_assignments(given["assignments"])
        result = manipkit.train(kind, source, settings=settings, progress=progress, **keywords)
    display.print_training(result)
