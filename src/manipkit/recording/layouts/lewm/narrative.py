"""Describes an episode in prose, from its own numbers. Datasets store this text, in `meta/narratives.parquet`."""

import math
from typing import Any

_EDGE_PHRASES = {
    "bar_top": "the top of the bar",
    "bar_left": "the left end of the bar",
    "bar_right": "the right end of the bar",
    "bar_under_left": "the left underside of the bar",
    "bar_under_right": "the right underside of the bar",
    "stem_left": "the left side of the stem",
    "stem_right": "the right side of the stem",
    "stem_end": "the end of the stem",
}
_WALL_PHRASES = {"touching": "against a wall", "near": "near a wall", "clear": "clear of the walls"}
_RELEASE_PHRASES = {
    "goal_reached": "it stopped because the goal was covered",
    "stroke_done": "it ran its full stroke",
    "prediction_met": "it stopped early, as the T had gone as far as predicted",
    "slipped_off": "the pusher slipped off",
    "disturbed": "it was given up when the scene changed",
    "episode_ended": "the episode ended first",
}


def narrate(episode_row: dict[str, Any], plans: list[dict[str, Any]]) -> str:
    """Describe how an episode started, what each push did, and how the episode ended.

    Args:
        episode_row: The episode's row in the episodes table.
        plans: The expert's plan records for the episode. Any other policy has none.
    """
    sentences = [_start_sentence(episode_row), *_push_sentences(plans), _end_sentence(episode_row)]
    return " ".join(sentences)


def _start_sentence(row: dict[str, Any]) -> str:
    angle_error = _whole_degrees(row["start_angle_error"])
    wall = _WALL_PHRASES[row["situation_wall"]]
    return (
        f"The T began {row['start_position_error']:.0f} px and {angle_error} from the goal, {wall}, "
        f"covering {row['start_coverage']:.0%} of it."
    )


def _push_sentences(plans: list[dict[str, Any]]) -> list[str]:
    if not plans:
        return ["No planned push was recorded."]
    *earlier_plans, final_plan = plans
    sentences = [f"Push {number}, {_push_phrase(plan)}." for number, plan in enumerate(earlier_plans, start=1)]
    release = _RELEASE_PHRASES[final_plan["outcome.release_reason"]]
    sentences.append(f"The final push, {_push_phrase(final_plan)}; {release}.")
    return sentences


def _push_phrase(plan: dict[str, Any]) -> str:
    aim = f"on {_EDGE_PHRASES[plan['edge']]} to {plan['intent']}"
    if not plan["outcome.touched"]:
        return f"{aim}, never moved the T"
    turn = plan["outcome.contact_turn"]
    direction = "clockwise" if turn > 0 else "counterclockwise"
    return (
        f"{aim}, moved the T {plan['outcome.contact_travel']:.0f} px and turned it {_whole_degrees(turn)} {direction}, "
        f"leaving {plan['outcome.coverage_after']:.0%} coverage"
    )


def _end_sentence(row: dict[str, Any]) -> str:
    verdict = f"solved after {row['solved_step']} steps" if row["solved"] else "not solved"
    angle_error_deg = math.degrees(row["final_angle_error"])
    return (
        f"The episode was {verdict}, and ended at step {row['length']} with {row['final_coverage']:.1%} coverage, "
        f"{row['final_position_error']:.1f} px and {angle_error_deg:.1f} degrees from the goal."
    )


def _whole_degrees(angle: float) -> str:
    """Word the magnitude of an angle in radians, as in "1 degree" or "45 degrees"."""
    degrees = round(abs(math.degrees(angle)))
    return "1 degree" if degrees == 1 else f"{degrees} degrees"
