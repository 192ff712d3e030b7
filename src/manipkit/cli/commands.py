"""Each command is a thin call of the function of the same name in `manipkit`."""

import time
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

import manipkit
from manipkit.cli import display, options, training
from manipkit.validation import TOLERANCE_S

# Plain help, because loading rich to draw it would double the wait.
app = Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


app.add_typer(training.app, name="train")


def _print_version(asked: bool) -> None:
    if asked:
        from manipkit.runtime.provenance import versions

        print("manipkit {manipkit}, commit {commit}".format(**versions()))
        raise Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """From a simulated manipulation task to a dataset that you can prove, on a plain CPU."""


@app.command("list")
def list_tasks() -> None:
    """Show the tasks and their Gymnasium ids."""
    for entry in manipkit.list():
        print(f"{entry.name}: {entry.summary}", *entry.envs, sep="\n  ")


@app.command()
def collect(
    task: options.TaskOrEnv,
    out: options.OutFolder,
    episodes: Annotated[int, Option(help="How many the dataset should hold.")] = 100,
    format: Annotated[str, Option(help="The layout: lerobot or lewm.")] = "lerobot",
    seed: Annotated[
        str | None, Option(help="Any text. It names the episodes, and defaults to the task's name.")
    ] = None,
    seed_space: Annotated[
        Literal["52-bit", "31-bit", "published"] | None, Option(help="How that text becomes seeds.")
    ] = None,
    size: options.PictureSize = None,
    fps: Annotated[int | None, Option(help="The steps a second of someone else's env.")] = None,
    until: Annotated[
        Literal["solved", "horizon"] | None, Option(help="When an episode ends. The default is the format's.")
    ] = None,
    policy: options.PolicyName = "expert",
    solved_only: Annotated[bool, Option("--solved-only", help="Skip seeds that are not solved.")] = False,
    assignments: options.Assignments = None,
    workers: options.Workers = None,
    ray: options.Cluster = None,
) -> None:
    """Record demonstrations as a dataset.

    Run it again to resume, or with more episodes to extend.
    """
    started = time.monotonic()
    with display.progress_bar(if_interrupted=display.RESUME) as progress:
        result = manipkit.collect(
            task,
            out,
            episodes=episodes,
            format=format,
            seed=seed,
            seed_space=seed_space,
            size=size,
            fps=fps,
            until=until,
            policy=policy,
            solved_only=solved_only,
            settings=options.read_assignments(assignments),
            workers=workers,
            ray=ray,
            progress=progress,
        )
    display.print_recorded(result, time.monotonic() - started)


@app.command()
def export(
    dataset: options.OwnDataset,
    out: options.OutFolder,
    format: Annotated[str | None, Option(help="lerobot or lewm. The default is the dataset's.")] = None,
    size: options.PictureSize = None,
    assignments: options.Assignments = None,
    imports: options.Imports = None,
    workers: options.Workers = None,
) -> None:
    """Write a dataset in another layout or size, from its stored states."""
    started, settings = time.monotonic(), options.read_assignments(assignments)
    with display.progress_bar(if_interrupted=display.RESUME) as progress:
        result = manipkit.export(
            dataset,
            out,
            format=format,
            size=size,
            settings=settings,
            imports=imports or (),
            workers=workers,
            progress=progress,
        )
    display.print_recorded(result, time.monotonic() - started)


@app.command()
def validate(
    dataset: options.Dataset,
    report: options.ReportFile = None,
    contract: options.ContractFile = None,
    partial: Annotated[bool, Option("--partial", help="A snapshot: no tasks, statistics or videos.")] = False,
    replay: Annotated[bool, Option("--replay", help="Prove a dataset of manipkit's against the physics.")] = False,
    assignments: options.Assignments = None,
    imports: options.Imports = None,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False,
    tolerance: options.Tolerance = TOLERANCE_S,
    decode_all: Annotated[bool, Option("--decode-all", help="Decode every frame, not a sample.")] = False,
    workers: options.Workers = None,
) -> None:
    """Check anyone's LeRobot dataset, or a lewm one."""
    with display.progress_bar() as progress:
        result = manipkit.validate(
            dataset,
            report=report,
            contract=contract,
            partial=partial,
            replay=replay,
            settings=options.read_assignments(assignments),
            imports=imports or (),
            strict=strict,
            tolerance=tolerance,
            decode_all=decode_all,
            workers=workers,
            progress=progress,
        )
    display.print_validation(result)
    raise Exit(not result["ok"])


@app.command()
def repair(
    dataset: Annotated[str, Argument(help="The folder of a LeRobot dataset, or hf://owner/name.")],
    out: Annotated[str, Argument(help="A new or empty folder.")],
    contract: options.ContractFile = None,
    tolerance: options.Tolerance = TOLERANCE_S,
    drop_episodes: Annotated[bool, Option("--drop-episodes", help="Leave out those that cannot be saved.")] = False,
    workers: options.Workers = None,
) -> None:
    """Write a mended copy of a LeRobot dataset."""
    with display.progress_bar() as progress:
        result = manipkit.repair(
            dataset,
            out,
            drop_episodes=drop_episodes,
            contract=contract,
            tolerance=tolerance,
            workers=workers,
            progress=progress,
        )
    display.print_repair(result)
    raise Exit(not result["ok"])


@app.command()
def report(
    dataset: options.Dataset,
    out: Annotated[str, Option(metavar="FILE.html", help="The page to write.")],
    against: Annotated[
        str | None, Option(metavar="EVAL.json|DATASET", help="Test whether the dataset behaves like this.")
    ] = None,
    contract: options.ContractFile = None,
    tolerance: options.Tolerance = TOLERANCE_S,
    workers: options.Workers = None,
) -> None:
    """Validate a dataset, write an HTML page about it, and accept or reject a sample."""
    with display.progress_bar() as progress:
        result = manipkit.report(
            dataset, out, against=against, contract=contract, tolerance=tolerance, workers=workers, progress=progress
        )
    display.print_acceptance(result)
    raise Exit(not result["ok"])


@app.command()
def review(
    env: Annotated[str, Argument(help="A task's name, a Gymnasium id, or a module:callable that makes the env.")],
    assignments: options.Assignments = None,
    report: options.ReportFile = None,
) -> None:
    """Check anyone's Gymnasium env for the faults that spoil training."""
    result = manipkit.review(env, settings=options.read_assignments(assignments), report=report)
    display.print_review(result)
    raise Exit(not result["ok"])


@app.command("eval")
def evaluate(
    task: options.TaskOrEnv,
    policy: options.PolicyName = "expert",
    episodes: Annotated[int, Option(help="How many to play, one a seed.")] = 100,
    first_seed: Annotated[int, Option(help="Seeds under 100,000 appear in no dataset.")] = 0,
    assignments: options.Assignments = None,
    blank_cameras: Annotated[bool, Option("--blank-cameras", help="Show a checkpoint black pictures.")] = False,
    report: options.ReportFile = None,
    workers: options.Workers = None,
    ray: options.Cluster = None,
) -> None:
    """Measure how often a policy solves a task."""
    with display.progress_bar() as progress:
        result = manipkit.eval(
            task,
            policy=policy,
            episodes=episodes,
            first_seed=first_seed,
            settings=options.read_assignments(assignments),
            blank_cameras=blank_cameras,
            ray=ray,
            report=report,
            workers=workers,
            progress=progress,
        )
    display.print_evaluation(result)


@app.command()
def view(
    target: Annotated[
        str,
        Argument(metavar="TASK|DATASET", help="A name from `manipkit list`, a dataset's folder, or hf://owner/name."),
    ],
    policy: Annotated[str | None, Option(help=f"{options.POLICY} The default is expert.")] = None,
    port: Annotated[int, Option(help="0 takes any that is free.")] = 8080,
    host: Annotated[str, Option(help="Any other address opens the page to others, with no password.")] = "127.0.0.1",
    record: Annotated[str | None, Option(metavar="OUT", help="Drive it yourself, into this dataset.")] = None,
    seed: Annotated[str | None, Option(help="With --record: any text. It names the episodes.")] = None,
    size: options.PictureSize = None,
    assignments: options.Assignments = None,
) -> None:
    """Watch a task or a dataset in a browser, or record by hand."""
    with display.progress_bar(if_interrupted="Kept takes are safe, and the same command completes them.") as progress:
        result = manipkit.view(
            target,
            policy=policy,
            port=port,
            host=host,
            record=record,
            seed=seed,
            size=size,
            settings=options.read_assignments(assignments),
            progress=progress,
            announce=lambda address: print(f"Open {address} in a browser. Ctrl-C stops it.", flush=True),
        )
    if result:
        display.print_dataset(result)


@app.command()
def publish(
    dataset: Annotated[str, Argument(help="The folder of a LeRobot or lewm dataset.")],
    repo_id: Annotated[str, Argument(help="owner/name on the Hugging Face Hub.")],
    public: Annotated[bool, Option("--public", help="Make a new repository public, or upload to one that is.")] = False,
    replace: Annotated[bool, Option("--replace", help="Overwrite another dataset, and edits made on the Hub.")] = False,
    with_assets: Annotated[bool, Option("--with-assets", help="Send your room scan, arm and meshes too.")] = False,
    contract: options.ContractFile = None,
    tolerance: options.Tolerance = TOLERANCE_S,
    workers: options.Workers = None,
) -> None:
    """Validate a dataset, and upload it to the Hub. Run it again to resume."""
    with display.progress_bar(if_interrupted=display.RESUME) as progress:
        result = manipkit.publish(
            dataset,
            repo_id,
            public=public,
            replace=replace,
            with_assets=with_assets,
            contract=contract,
            tolerance=tolerance,
            workers=workers,
            progress=progress,
        )
    display.print_published(result)
