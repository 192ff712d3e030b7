"""The commands that measure policies, and what they print."""

from typing import Annotated, Any

from typer import Argument, Option

import manipkit
from manipkit.cli import options
from manipkit.cli.display import escape, format_count, print_left_out, print_note, print_row, print_table
from manipkit.cli.progress_bar import RESUME_HINT, progress_bar

_VARY_HELP = (
    "Also play the same seeds with one thing changed at a time: all, or some of camera-pose, lighting, textures, "
    "clutter, unseen-objects, unseen-wording, start-positions, action-delay, calibration-offset and servo-strength."
)


def evaluate(
    task: options.Tasks,
    policy: options.Policy = "expert",
    episodes: Annotated[int, Option(help="The number of episodes of each task, one for each seed.")] = 100,
    first_seed: Annotated[int, Option(help="The first episode's seed. No dataset uses a seed under 100,000.")] = 0,
    assignments: options.Assignments = None,
    settings_file: options.SettingsFile = None,
    like: options.Like = None,
    camera: options.CameraPlaces = None,
    vary: Annotated[list[str] | None, Option(metavar="AXIS[,AXIS...]|all", help=_VARY_HELP)] = None,
    blank_cameras: Annotated[
        bool, Option("--blank-cameras", help="Replace a checkpoint's camera images with black ones.")
    ] = False,
    videos: Annotated[
        str | None, Option(metavar="DIR", help="Film the failures, and a few successes, into this folder.")
    ] = None,
    max_videos: Annotated[int, Option(help="With --videos: how many of each task's failures to film at most.")] = 50,
    html: Annotated[str | None, Option(metavar="FILE", help="Write the results to this file, as a web page.")] = None,
    report: options.ReportFile = None,
    workers: options.Workers = None,
    ray: options.RayAddress = None,
) -> None:
    """Measure how often a policy solves a task, and why it fails.

    Run the same command again to resume.
    """
    with progress_bar(if_interrupted=RESUME_HINT) as progress:
        result = manipkit.eval(
            task,
            policy=policy,
            episodes=episodes,
            first_seed=first_seed,
            settings=options.parse_settings(assignments),
            settings_file=settings_file,
            like=like,
            camera_places=options.parse_pairs("--camera", "NAME=PLACE", camera),
            vary=",".join(vary) if vary else None,
            blank_cameras=blank_cameras,
            videos=videos,
            max_videos=max_videos,
            html=html,
            report=report,
            announce=print_note,
            workers=workers,
            ray=ray,
            progress=progress,
        )
    print_evaluation(result)
    if videos is not None:
        print(f"The videos are in {videos}.")
    if html is not None:
        print(f"The page is {html}.")


def compare(
    a: Annotated[str, Argument(metavar="A.json", help="A file that `manipkit eval --report` wrote.")],
    b: Annotated[str, Argument(metavar="B.json", help="Another, on the same seeds.")],
    report: options.ReportFile = None,
) -> None:
    """Tell whether two evaluations really differ."""
    result = manipkit.compare(a, b, report=report)
    print(escape(f"{format_count(result['episodes'], 'paired episode')} of {', '.join(result['tasks'])}:"))
    for side in ("a", "b"):
        solved = f"{result[f'success_rate_{side}']:.1%} solved, {result[f'only_{side}']} of them by it alone"
        print_row(side.upper(), escape(f"{result[f'policy_{side}']}: {solved}"))
    print_row("B less A", _describe_difference(result))
    print_row("Verdict", _verdict(result))
    if result["parts"]:
        print_table({escape(name): _describe_part(part) for name, part in result["parts"].items()})
    if result["differing_settings"]:
        print_row("Unlike", escape(f"The two also differ in {', '.join(result['differing_settings'])}."))
    if result["unpaired_episodes"]:
        print_row("Left out", f"{format_count(result['unpaired_episodes'], 'episode')} that only one of them played")


def print_evaluation(result: dict[str, Any]) -> None:
    """Print the report of `manipkit.eval`."""
    first_seed = result["first_seed"]
    last_seed = first_seed + result["episodes"] - 1
    if "per_task" in result:
        print(f"{result['policy']} on {format_count(len(result['tasks']), 'task')}, seeds {first_seed} to {last_seed}:")
        print_table({name: _describe_success(report) for name, report in result["per_task"].items()})
        print_row("Mean", f"{result['success_rate']:.1%} solved")
        print_left_out(result["left_out"])
        for name, report in result["per_task"].items():
            if report["advice"] or "variations" in report:
                print(f"\n{name}:")
                _print_failures(report)
        return
    print(f"{result['policy']} on {result['task']}, seeds {first_seed} to {last_seed}:")

    # Only someone else's env reports a return, and such an env may never say whether it was solved.
    if "mean_return" in result:
        print_row("Return", f"{result['mean_return']:.6g} on average")
    print_row("Solved", _describe_success(result))
    if not _tells_success(result):
        return

    median_steps = result["median_solved_step"]
    print_row("Median", "none solved" if median_steps is None else f"{median_steps:g} steps")
    print_row("Benchmark", f"{result['benchmark_success_rate']:.1%} by the env's own is_success")
    print_row("Invalid", f"{result['invalid_episodes']} episodes")
    milestones = [f"{name.replace('_', ' ')} {rate:.1%}" for name, rate in result["milestone_rates"].items()]
    if milestones:
        print_row("Ever met", ", ".join(milestones))
    _print_failures(result)


def _print_failures(result: dict[str, Any]) -> None:
    """Print one task's stages, its variations and the advice."""
    if any(result.get("failure_stages", {}).values()):
        print_row(
            "Failures", ", ".join(f"{stage} {count}" for stage, count in result["failure_stages"].items() if count)
        )
    if "variations" in result:
        _print_variations(result)
    _print_advice(result)


def _print_variations(report: dict[str, Any]) -> None:
    rates_by_axis: dict[str, list[str]] = {}
    for variation in report["variations"]:
        mark = "*" if variation["is_weakness"] else " "
        rates_by_axis.setdefault(variation["axis"], []).append(f"{variation['success_rate']:6.1%}{mark}")
    if rates_by_axis:
        print_row("Varied", "solved at each strength. * marks a drop that chance would not explain.")
        print_table({axis: " ".join(rates).rstrip() for axis, rates in rates_by_axis.items()})
    print_left_out(report["axes_left_out"])


def _print_advice(report: dict[str, Any]) -> None:
    if report.get("weak_axes"):
        print_row("Weak on", ", ".join(report["weak_axes"]))
    for sentence in report["advice"]:
        print_row("Next", sentence)


def _tells_success(report: dict[str, Any]) -> bool:
    return bool(report.get("mean_tells_success", True))


def _describe_success(report: dict[str, Any]) -> str:
    if not _tells_success(report):
        return "unknown, as the env's info has no is_success"
    low, high = report["success_rate_interval"]
    interval = f"95% interval {low:.1%} to {high:.1%}"
    return f"{report['success_rate']:.1%} within {report['max_episode_steps']} steps ({interval})"


def _describe_difference(test: dict[str, Any]) -> str:
    low, high = (100 * bound for bound in test["difference_interval"])
    return f"{100 * test['difference']:+.1f} points (95% interval {low:+.1f} to {high:+.1f}), p = {test['p_value']:.2g}"


def _describe_part(test: dict[str, Any]) -> str:
    mark = ", a real difference" if test["is_different"] else ""
    return f"{test['success_rate_a']:6.1%} against {test['success_rate_b']:6.1%}{mark}"


def _verdict(result: dict[str, Any]) -> str:
    if result["is_different"]:
        return f"{'B' if result['difference'] > 0 else 'A'} is better."
    difference = f"a difference of {100 * result['difference_to_find']:.0f} points"
    if result["more_episodes"] == 0:
        return f"They cannot be told apart, and these episodes were enough to find {difference}."
    more = format_count(result["more_episodes"], "more episode")
    return f"They cannot be told apart yet. Finding {difference} would take about {more} of each."
