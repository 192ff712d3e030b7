"""Says what an evaluation's figures suggest doing next."""

from typing import Any

from manipkit.evaluation.stages import Stage
from manipkit.scene.axes import HELD_OUT_AXES

# A stage is pointed out if it holds this share of the failures, and this share of all episodes and this many.
_LEADING_SHARE = 0.5
_LEAST_SHARE_OF_EPISODES = 0.1
_LEAST_FAILURES = 3
# After the adjustment for testing every axis, a smaller drop than this many episodes cannot be told from chance.
_LEAST_SOLVED_TO_TEST = 10

_ADVICE_BY_STAGE = {
    Stage.NEVER_REACHED: "Check that the rate, the units and the cameras are those of its data, and watch a video.",
    Stage.WRONG_OBJECT: (
        "The policy may not be following the instruction. It needs to take the instruction as an input, and data in "
        "which only the instruction says which object is meant."
    ),
    Stage.MISSED_GRASP: "Check that a camera shows the fingers and the object large enough, as one on the wrist does.",
    Stage.DROPPED: "Watch the gripper in the videos, and check that its data closes it firmly.",
    Stage.MISPLACED: "Check that a camera shows the destination while the object is in the hand.",
    Stage.UNFINISHED: "Try a greater --set max_episode_steps, to tell a slow policy from one that is stuck.",
}


def setting_to_add(variations: list[dict[str, Any]]) -> str | None:
    """Give the value of `vary` that covers each weakness in training data, or None if there is none to cover.

    What is held out stays out of it, since it would then no longer be unseen.
    """
    weak = [each for each in variations if each["is_weakness"] and each["axis"] not in HELD_OUT_AXES.values()]
    greatest_strengths = {each["axis"]: each["strength"] for each in weak}
    return ",".join(f"{axis}:{strength}" for axis, strength in greatest_strengths.items()) or None


def advise(report: dict[str, Any]) -> list[str]:
    """Give some sentences on one task's report. A policy with no clear fault gets none."""
    advice = _on_stages(report, "failures")
    if not report.get("variations"):
        return advice
    if report["vary_to_add"]:
        advice.append(f"Add --set vary={report['vary_to_add']} to what the training data varies, and train again.")
    for variation in report["variations"]:
        axis = variation["axis"]
        if variation["is_weakness"] and axis in HELD_OUT_AXES.values():
            advice.append(
                f"The policy does not carry over to {axis.replace('-', ' ')}. Start from a pretrained model, or add "
                f"episodes that were recorded with --set vary={axis}."
            )
    weaknesses = [each for each in report["variations"] if each["is_weakness"]]
    if weaknesses and _leading_stage(report) is not Stage.WRONG_OBJECT:
        worst = min(weaknesses, key=lambda each: each["success_rate"])
        if _leading_stage(worst) is Stage.WRONG_OBJECT:
            advice += _on_stages(worst, f"failures with {worst['axis']} at {worst['strength']}")

    solved = round(report["success_rate"] * report["episodes"])
    if solved == 0:
        advice.append("The baseline solves nothing, so no axis can show a drop.")
    elif solved < _LEAST_SOLVED_TO_TEST and not weaknesses:
        advice.append(f"With {solved} episodes solved to begin with, a drop is hard to see. Give more --episodes.")
    return advice


def _on_stages(figures: dict[str, Any], noun: str) -> list[str]:
    stage = _leading_stage(figures)
    if stage is None or stage not in _ADVICE_BY_STAGE:
        return []
    counts = figures["failure_stages"]
    return [f'{counts[stage]} of the {sum(counts.values())} {noun} are "{stage}". {_ADVICE_BY_STAGE[stage]}']


def _leading_stage(figures: dict[str, Any]) -> Stage | None:
    counts = figures.get("failure_stages", {})
    least = max(_LEADING_SHARE * sum(counts.values()), _LEAST_SHARE_OF_EPISODES * figures["episodes"], _LEAST_FAILURES)
    return next((Stage(stage) for stage, count in counts.items() if count >= least), None)
