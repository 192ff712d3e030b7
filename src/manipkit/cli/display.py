"""What the commands print. Results go to standard output, and progress to standard error."""

from __future__ import annotations

import contextlib
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from manipkit.runtime.progress import Progress

if TYPE_CHECKING:
    from manipkit.recording.recorder import Recorded

RESUME = "Run the same command to resume."
_COLOURS = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_NAMES_SHOWN = 10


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
        speed_estimate_period=600,
        auto_refresh=False,
        redirect_stdout=False,
    )
    rows: dict[str, progress.TaskID] = {}
    drawn = 0.0

    def show(description: str, done: int, total: int) -> None:
        nonlocal drawn
        activity = description.partition(": ")[0]
        if activity not in rows:
            if done >= total:
                return  # It was over at once.
            bar.start()
            rows[activity] = bar.add_task(activity, total=total, completed=done)
        due = time.monotonic() - drawn > 0.1
        bar.update(rows[activity], total=total, completed=done, description=description, refresh=due)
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
    if result.new_episodes:
        print(f"Recorded {result.new_episodes:,} episodes in {seconds:.1f} s.")
    else:
        print(f"Nothing to record: the dataset already holds {result.episodes:,} episodes.")
    print_dataset(result)


def print_dataset(result: Recorded) -> None:
    from rich.filesize import decimal

    _print_pairs(
        Solved=f"{result.solved:,} of {result.episodes:,} ({result.solved / result.episodes:.1%})",
        Size=f"{result.frames:,} frames, {decimal(result.bytes)}",
        Dataset=f"{result.path} ({result.format})",
        **({"Videos": str(result.path / "videos")} if (result.path / "videos").exists() else {}),
        Card=str(result.path / "README.md"),
        Validated=f"no errors{', but:' if result.findings else ' and no warnings'}",
    )
    _print_messages(result.findings)


def print_evaluation(result: dict[str, Any]) -> None:
    (low, high), first, median = (
        result["success_rate_interval"],
        result["first_seed"],
        result["median_solved_step"],
    )
    print(f"{result['policy']} on {result['task']}, seeds {first} to {first + result['episodes'] - 1}:")
    if "mean_return" in result:
        _print_pairs(Return=f"{result['mean_return']:.6g} on average")
        if not result["mean_tells_success"]:
            _print_pairs(Solved="unknown, as the env's info has no is_success")
            return
    _print_pairs(
        Solved=f"{result['success_rate']:.1%} within {result['max_episode_steps']} steps "
        f"(95% interval {low:.1%} to {high:.1%})",
        Median="none solved" if median is None else f"{median:g} steps",
        Benchmark=f"{result['benchmark_success_rate']:.1%} by the env's own is_success",
        Invalid=f"{result['invalid_episodes']} episodes",
    )
    if rates := result["milestone_rates"]:
        _print_pairs(Stages=", ".join(f"{name.replace('_', ' ')} {rate:.1%}" for name, rate in rates.items()))


def print_training(result: dict[str, Any]) -> None:
    kept, path = result["kept"], result["path"]
    print(f"Trained a policy for {result['task']} in {result['seconds'] / 60:.1f} minutes on {result['device']}.")
    _print_pairs(
        Solved=f"{kept['success_rate']:.0%} in validation, after {kept['frames']:,} frames of {kept['stage']}",
        **({"Video": str(video)} if (video := Path(path, "policy.mp4")).exists() else {}),
        Curves=shlex.join(["tensorboard", "--logdir", f"{path}/logs"]),
        Next=shlex.join(["manipkit", "eval", result["task"], "--policy", path]),
    )


def print_published(result: dict[str, Any]) -> None:
    print(f"Published {len(result['files']):,} files at {result['url']}")
    _print_pairs(Access="private" if result["private"] else "public", Tag=result["tag"] or "none")
    _print_names("Left out", result["left_out"])
    _print_names("Withheld", result["withheld"], "Replay needs this scan or model of yours. --with-assets sends it.")
    _print_names("Redacted", result["redacted"], "The Hub's copies lack local paths and the env's private keywords.")
    _print_names("Kept", result["kept"], "The Hub's copies were edited there. --replace overwrites them.")
    _print_names("Removed", result["removed"])
    _print_messages(result["findings"])


def print_validation(result: dict[str, Any]) -> None:
    if result["frames"] is None:
        print(printable(result["dataset"]))
    else:
        size = f"{result['episodes']:,} episodes, {result['frames']:,} frames"
        print(printable(f"{result['dataset']}: {result['layout']}, {size}"))
    if result["proof"]:
        print(f"The stored states follow from the stored actions. Proof: {result['proof']}.")
    print_findings(result)


def print_repair(result: dict[str, Any]) -> None:
    for change in result["changes"] or ["Nothing was mended."]:
        print(printable(change))
    print()
    print_validation(result)


def print_review(result: dict[str, Any]) -> None:
    print(printable(result["env"]))
    for check, status in result["checks"].items():
        print(f"  {check:<13}{status}")
    print_findings(result)


def print_findings(result: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.text import Text

    console, findings = Console(soft_wrap=True, highlight=False), result["findings"]
    for finding in findings:
        times = f" ({finding['count']:,} times)" if finding["count"] > 1 else ""
        console.print(Text(f"\n{finding['severity']}: {finding['code']}{times}", _COLOURS[finding["severity"]]))
        print(f"  {printable(finding['message'])}\n  {finding['mend']}")
    print(f"\nChecked: {', '.join(result['checked']) or 'nothing more'}.")
    for each in result["skipped"]:
        print(printable(f"Skipped {each['check']}: {each['reason']}."))
    counts = {severity: sum(finding["severity"] == severity for finding in findings) for severity in _COLOURS}
    counts |= {"unknown value": result["unknown_values"]} if result.get("unknown_values") else {}
    tally = ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())
    console.print(
        Text(f"{'Passed' if result['ok'] else 'Failed'}: {tally}.", "bold green" if result["ok"] else "bold red")
    )


def print_acceptance(result: dict[str, Any]) -> None:
    print(f"{result['verdict'].capitalize()}. {result['reason']}")
    _print_messages(result["findings"])
    shifted = [row for row in result["comparisons"] if row["shifted"]]
    for row in shifted:
        here, there = ("none" if row[key] is None else f"{row[key]:.4g}" for key in ("mean", "reference_mean"))
        print(printable(f"  {row['measure']}: a mean of {here} against {there} (p = {row['p_value']:.2g})"))
    if result["differences"]:
        print(printable(f"The set-ups differ in {'; '.join(result['differences'])}."))
    print(f"Wrote {result['path']}")


def printable(text: str) -> str:
    """A dataset's text must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _print_messages(findings: list[dict[str, Any]]) -> None:
    for finding in findings:
        print(printable(f"    {finding['severity']}: {finding['message']}"))


def _print_names(label: str, names: list[str], explanation: str = "") -> None:
    if not names:
        return
    listed = ", ".join(names[:_NAMES_SHOWN])
    if len(names) > _NAMES_SHOWN:
        listed += f" and {len(names) - _NAMES_SHOWN:,} more"
    _print_pairs(**{label: printable(listed)})
    if explanation:
        _print_pairs(**{"": explanation})


def _print_pairs(**pairs: str) -> None:
    for label, text in pairs.items():
        print(f"  {label:<10}{text}")
