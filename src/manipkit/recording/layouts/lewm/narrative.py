"""An episode in words, from its own numbers."""

import math
from typing import Any

_EDGES = {
    "bar_top": "the top of the bar",
    "bar_left": "the left end of the bar",
    "bar_right": "the right end of the bar",
    "bar_under_left": "the left underside of the bar",
    "bar_under_right": "the right underside of the bar",
    "stem_left": "the left side of the stem",
    "stem_right": "the right side of the stem",
    "stem_end": "the end of the stem",
}
_WALLS = {"touching": "against a wall", "near": "near a wall", "clear": "clear of the walls"}
_ENDINGS = {
    "goal_reached": "it stopped because the goal was covered",
    "stroke_done": "it ran its full stroke",
    "prediction_met": "it stopped early, as the T had gone as far as predicted",
    "slipped_off": "the pusher slipped off",
    "disturbed": "it was given up when the scene changed",
    "episode_ended": "the episode ended first",
}


def narrate(episode: dict[str, Any], plans: list[dict[str, Any]]) -> str:
    """From its row in the episode table, and its plans."""
    sentences = [
        f"The T began {episode['start_position_error']:.0f} px and {_degrees(episode['start_angle_error'])} "
        f"from the goal, {_WALLS[episode['situation_wall']]}, covering {episode['start_coverage']:.0%} of it."
    ]
    for number, plan in enumerate(plans[:-1], start=1):
        sentences.append(f"Push {number}, {_push(plan)}.")
    if plans:
        sentences.append(f"The final push, {_push(plans[-1])}; {_ENDINGS[plans[-1]['outcome.release_reason']]}.")
    else:
        sentences.append("No planned push was recorded.")
    verdict = f"solved after {episode['solved_step']} steps" if episode["solved"] else "not solved"
    sentences.append(
        f"The episode was {verdict}, and ended at step {episode['length']} with {episode['final_coverage']:.1%} "
        f"coverage, {episode['final_position_error']:.1f} px and "
        f"{math.degrees(episode['final_angle_error']):.1f} degrees from the goal."
    )
    return " ".join(sentences)


def _degrees(angle: float) -> str:
    whole = round(abs(math.degrees(angle)))
    return "1 degree" if whole == 1 else f"{whole} degrees"


def _push(plan: dict[str, Any]) -> str:
    aim = f"on {_EDGES[plan['edge']]} to {plan['intent']}"
    if not plan["outcome.touched"]:
        return f"{aim}, never moved the T"
    turn = plan["outcome.contact_turn"]
    return (
        f"{aim}, moved the T {plan['outcome.contact_travel']:.0f} px and turned it {_degrees(turn)} "
        f"{'clockwise' if turn > 0 else 'counterclockwise'}, leaving {plan['outcome.coverage_after']:.0%} coverage"
    )
