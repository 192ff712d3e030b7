"""Recomputes an episode's derived values from their definitions, without the engine."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from manipkit.datasets.lewm import schema
from manipkit.pusht import tee
from manipkit.pusht.pd_replay import TOLERANCE_PX, first_pd_error
from manipkit.runtime.findings import Fault

Columns = dict[str, np.ndarray]
_CLOSE = 2e-3  # The columns are float32, and were derived before they were rounded.


def first_fault(frames: Columns, episode: dict[str, Any], threshold: float) -> Fault | None:
    """One wrong value breaks several definitions, so only the first is reported."""
    if error := first_pd_error(frames["pos_agent"], frames["action_abs"]):
        return Fault("lewm-pd-replay", f"{error[1]:.3g} px off", f"under {TOLERANCE_PX:g}", frame=error[0])
    for name, expected, definition in _frame_definitions(frames, np.array(episode["goal_state"]), threshold):
        found = frames[name][: len(expected)].astype(float).reshape(expected.shape)
        wrong = np.abs(found - expected) > _CLOSE + 1e-6 * np.abs(expected)
        if wrong.any():
            frame = np.argwhere(wrong)[0, 0]
            return Fault("lewm-derived", found[frame], f"{expected[frame]}: {definition}", frame=frame, feature=name)
    for name, value in _episode_definitions(frames, episode).items():
        stated, exact = episode[name], value is None or isinstance(value, str)
        if stated != value if exact or stated is None else not np.allclose(stated, value, 1e-5, _CLOSE):
            return Fault("lewm-derived", stated, value, schema.TABLE_PATH.format(table="episodes"), feature=name)
    return None


def _frame_definitions(frames: Columns, goal: np.ndarray, threshold: float) -> Iterator[tuple[str, np.ndarray, str]]:
    """NaN where a definition is silent: after the last row, or within rounding of a threshold."""
    pusher, velocity, block, state = (frames[name] for name in ("pos_agent", "vel_agent", "block_pose", "state"))
    coverage, gap, next_gap = frames["next.coverage"], frames["gap_px"], frames["next.gap_px"]
    angle = state[:, 4:5] + _wrapped(block[:, 2:] - state[:, 4:5])
    yield "observation.state", np.hstack([pusher, block]), "pos_agent and block_pose"
    yield "state", np.hstack([pusher, block[:, :2], angle.clip(0, math.tau), velocity]), "the pusher and the block"
    yield "proprio", np.hstack([pusher, velocity]), "pos_agent and vel_agent"
    yield "action", ((frames["action_abs"] - pusher) / 100).clip(-1, 1), schema.FRAMES["action"].notes
    yield "gap_px", _gap(pusher, block), "the distance from the pusher's rim to the T"
    yield "next.gap_px", gap[1:], "the next row's gap_px"
    yield "reward_coverage", (coverage / threshold).clip(0, 1), schema.FRAMES["reward_coverage"].notes
    yield "reward_lewm", -np.linalg.norm(state[1:] - goal, axis=1), schema.FRAMES["reward_lewm"].notes
    near = 20 - np.linalg.norm(state[1:, :4] - goal[:4], axis=1)
    turned = math.pi / 9 - np.abs(_wrapped(state[1:, 4] - goal[4]))
    flags = {
        "contact": schema.CONTACT_GAP_PX - gap,
        "n_contacts": schema.CONTACT_GAP_PX - next_gap,
        "terminated_lewm": np.minimum(near, turned),
        "terminated_ours": np.minimum(100 * (coverage - threshold), next_gap - tee.SOLVED_GAP_PX),
        "truncated": np.arange(len(gap)) - len(gap) + 1.5,
    }
    for name, margin in flags.items():
        yield name, np.where(np.abs(margin) < 1e-4, np.nan, margin > 0), schema.FRAMES[name].notes


def _episode_definitions(frames: Columns, episode: dict[str, Any]) -> dict[str, Any]:
    goal, goal_pose = np.array(episode["goal_state"]), np.array(episode["goal_pose"])
    start, solved, speed = (
        frames["block_pose"][0] - goal_pose,
        frames["terminated_ours"],
        np.hypot(*frames["vel_agent"].T),
    )
    return {
        "video": schema.VIDEO_PATH.format(episode=episode["episode_index"]),
        "solved": solved.any(),
        "solved_step": solved.argmax() + 1 if solved.any() else None,
        "final_coverage": frames["next.coverage"][-1],
        "best_coverage": max(frames["next.coverage"].max(), episode["start_coverage"]),
        "start_position_error": math.hypot(*start[:2]),
        "start_angle_error": abs(_wrapped(start[2])),
        "situation_distance": schema.label(schema.DISTANCES_PX, episode["start_position_error"]),
        "situation_turn": schema.label(schema.TURNS_DEG, math.degrees(episode["start_angle_error"])),
        "mean_speed": speed.mean(),
        "peak_speed": speed.max(),
        **{f"share_{phase}": (frames["phase"] == phase).mean() for phase in schema.PHASES},
        "goal_state": [*goal[:2], *goal_pose[:2], goal_pose[2] % math.tau, 0, 0],
        "goal_proprio": goal[[0, 1, 5, 6]],
        "goal_agent_convention": "final_agent_position" if solved.any() else "goal_cog_front",
        "goal_agent_gap_px": _gap(goal[None, :2], goal_pose[None])[0],
    }


def _wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + math.pi) % math.tau - math.pi


def _gap(pusher: np.ndarray, block: np.ndarray) -> np.ndarray:
    x, y = (pusher.astype(float) - block[:, :2]).T
    body, distances = (x + 1j * y) * np.exp(-1j * block[:, 2].astype(float)), []
    for box in tee.PIECES:
        beyond = np.maximum(
            [box.left - body.real, box.top - body.imag], [body.real - box.right, body.imag - box.bottom]
        )
        distances.append(np.hypot(*beyond.clip(0)) + beyond.max(axis=0).clip(max=0))
    return np.minimum(*distances) - tee.PUSHER_RADIUS
