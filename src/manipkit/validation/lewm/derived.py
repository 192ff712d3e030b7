"""Computes an episode's derived values again from their definitions, without the Push-T engine.

The definitions are written out here on purpose, so that they are independent of the code that wrote the values.
Positions are in pixels, and angles in radians. "The block" is the T.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from manipkit.datasets.lewm import schema
from manipkit.pusht import tee
from manipkit.pusht.pd_replay import TOLERANCE_PX, first_pd_mismatch
from manipkit.runtime.findings import Fault
from manipkit.validation.lewm.columns import Columns, first_marked_row

# The columns are float32, and were derived before their inputs were rounded.
_ABSOLUTE_TOLERANCE = 2e-3
# A flag is not judged if its quantity is this close to the threshold, where rounding decides.
_THRESHOLD_ROUNDING = 1e-4

_ACTION_SCALE_PX = 100
# The benchmark's own success criterion, which `terminated_lewm` records.
_LEWM_SUCCESS_DISTANCE_PX = 20
_LEWM_SUCCESS_ANGLE = math.pi / 9

# The parts of a pose: x, y, angle.
_POSE_POSITION = slice(0, 2)
_POSE_ANGLE = 2
# The parts of a state: the pusher's x, y; the block's x, y, angle; the pusher's vx, vy.
_STATE_PUSHER = slice(0, 2)
_STATE_POSITIONS = slice(0, 4)
_STATE_ANGLE = 4
_STATE_VELOCITY = slice(5, 7)


class _Definition(NamedTuple):
    """Gives the values that a column should have, and its definition in words."""

    column: str
    expected: np.ndarray
    """(frames, ...) values. The last frame is left out if it needs a next row, and NaN means that any value passes."""
    description: str


def check_derived_values(columns: Columns, episode: dict[str, Any], success_threshold: float) -> None:
    """Check the pusher's path against the PD law, and every derived value against its definition.

    Args:
        columns: The episode's columns in a frame table.
        episode: Its row of the episode table.
        success_threshold: The share of the goal that the block must cover for a success.

    Raises:
        Fault: For the first wrong value only, because one wrong value breaks several definitions.
    """
    pd_error = first_pd_mismatch(columns["pos_agent"], columns["action_abs"])
    if pd_error is not None:
        frame, error_px = pd_error
        raise Fault("lewm-pd-replay", f"an error of {error_px:.3g} px", f"under {TOLERANCE_PX:g} px", frame=frame)

    goal_state = np.array(episode["goal_state"])
    for definition in _value_definitions(columns, goal_state, success_threshold):
        _check_column(columns, definition)
    for definition in _flag_definitions(columns, goal_state, success_threshold):
        _check_column(columns, definition)

    for name, expected in _episode_definitions(columns, episode).items():
        if not _episode_value_matches(episode[name], expected):
            file = schema.TABLE_PATH.format(table="episodes")
            raise Fault("lewm-derived", episode[name], expected, file, feature=name)


def _check_column(columns: Columns, definition: _Definition) -> None:
    name, expected, description = definition
    found = columns[name][: len(expected)].astype(float).reshape(expected.shape)
    tolerance = _ABSOLUTE_TOLERANCE + 1e-6 * np.abs(expected)
    frame = first_marked_row(np.abs(found - expected) > tolerance)
    if frame is not None:
        raise Fault("lewm-derived", found[frame], f"{expected[frame]}: {description}", frame=frame, feature=name)


def _episode_value_matches(stated: Any, expected: Any) -> bool:
    if stated is None or expected is None or isinstance(expected, str):
        return stated == expected
    return np.allclose(stated, expected, rtol=1e-5, atol=_ABSOLUTE_TOLERANCE)


def _value_definitions(columns: Columns, goal_state: np.ndarray, success_threshold: float) -> Iterator[_Definition]:
    pusher_position = columns["pos_agent"]
    pusher_velocity = columns["vel_agent"]
    block_pose = columns["block_pose"]
    state = columns["state"]

    yield _Definition("observation.state", np.hstack([pusher_position, block_pose]), "pos_agent and block_pose")

    # Near a whole turn, rounding may put the angle at either end of its range. The end nearer the stated one is used.
    stated_angle = state[:, _STATE_ANGLE]
    angle = stated_angle + _wrap_angle(block_pose[:, _POSE_ANGLE] - stated_angle)
    state_parts = [pusher_position, block_pose[:, _POSE_POSITION], angle.clip(0, math.tau), pusher_velocity]
    yield _Definition("state", np.column_stack(state_parts), "pos_agent, block_pose and vel_agent")
    yield _Definition("proprio", np.hstack([pusher_position, pusher_velocity]), "pos_agent and vel_agent")

    relative_action = (columns["action_abs"] - pusher_position) / _ACTION_SCALE_PX
    yield _as_in_schema("action", relative_action.clip(-1, 1))

    gap_px = _pusher_gap_px(pusher_position, block_pose)
    yield _Definition("gap_px", gap_px, "the distance from the pusher's rim to the T")
    yield _Definition("next.gap_px", columns["gap_px"][1:], "the next row's gap_px")

    yield _as_in_schema("reward_coverage", (columns["next.coverage"] / success_threshold).clip(0, 1))
    yield _as_in_schema("reward_lewm", -np.linalg.norm(state[1:] - goal_state, axis=1))


def _flag_definitions(columns: Columns, goal_state: np.ndarray, success_threshold: float) -> Iterator[_Definition]:
    """Define each flag by a margin, which is positive where the flag should be true."""
    next_state = columns["state"][1:]
    next_gap_px = columns["next.gap_px"]

    yield _flag("contact", schema.CONTACT_GAP_PX - columns["gap_px"])
    yield _flag("n_contacts", schema.CONTACT_GAP_PX - next_gap_px)

    distance_px = np.linalg.norm(next_state[:, _STATE_POSITIONS] - goal_state[_STATE_POSITIONS], axis=1)
    angle_error = np.abs(_wrap_angle(next_state[:, _STATE_ANGLE] - goal_state[_STATE_ANGLE]))
    distance_margin = _LEWM_SUCCESS_DISTANCE_PX - distance_px
    angle_margin = _LEWM_SUCCESS_ANGLE - angle_error
    yield _flag("terminated_lewm", np.minimum(distance_margin, angle_margin))

    coverage_margin_percent = 100 * (columns["next.coverage"] - success_threshold)
    clearance_margin = next_gap_px - tee.SOLVED_GAP_PX
    yield _flag("terminated_ours", np.minimum(coverage_margin_percent, clearance_margin))

    is_last_row = np.zeros(len(next_gap_px))
    is_last_row[-1] = 1
    yield _as_in_schema("truncated", is_last_row)


def _flag(column: str, margin: np.ndarray) -> _Definition:
    return _as_in_schema(column, np.where(np.abs(margin) < _THRESHOLD_ROUNDING, np.nan, margin > 0))


def _as_in_schema(column: str, expected: np.ndarray) -> _Definition:
    """Make a definition that is described in the schema's words."""
    return _Definition(column, expected, schema.FRAMES[column].notes)


def _episode_definitions(columns: Columns, episode: dict[str, Any]) -> dict[str, Any]:
    """Return the values that an episode's row of the episode table should have, by column."""
    goal_state = np.array(episode["goal_state"])
    goal_pose = np.array(episode["goal_pose"])
    goal_pusher = goal_state[_STATE_PUSHER]
    start_error = columns["block_pose"][0] - goal_pose
    coverage = columns["next.coverage"]
    is_solved = columns["terminated_ours"]
    was_solved = is_solved.any()
    speed = np.hypot(*columns["vel_agent"].T)

    return {
        "video": schema.VIDEO_PATH.format(episode=episode["episode_index"]),
        "solved": was_solved,
        "solved_step": is_solved.argmax() + 1 if was_solved else None,
        "final_coverage": coverage[-1],
        "best_coverage": max(coverage.max(), episode["start_coverage"]),
        "start_position_error": math.hypot(*start_error[_POSE_POSITION]),
        "start_angle_error": abs(_wrap_angle(start_error[_POSE_ANGLE])),
        "situation_distance": schema.label(schema.DISTANCES_PX, episode["start_position_error"]),
        "situation_turn": schema.label(schema.TURNS_DEG, math.degrees(episode["start_angle_error"])),
        "mean_speed": speed.mean(),
        "peak_speed": speed.max(),
        **{f"share_{phase}": (columns["phase"] == phase).mean() for phase in schema.PHASES},
        # At the goal, the pusher is at rest.
        "goal_state": [*goal_pusher, *goal_pose[_POSE_POSITION], goal_pose[_POSE_ANGLE] % math.tau, 0, 0],
        "goal_proprio": np.concatenate([goal_pusher, goal_state[_STATE_VELOCITY]]),
        "goal_agent_convention": "final_agent_position" if was_solved else "goal_cog_front",
        "goal_agent_gap_px": _pusher_gap_px(goal_pusher[None], goal_pose[None])[0],
    }


def _wrap_angle(angle: np.ndarray) -> np.ndarray:
    """Wrap angles to the range from -pi to pi."""
    return (angle + math.pi) % math.tau - math.pi


def _pusher_gap_px(pusher_position: np.ndarray, block_pose: np.ndarray) -> np.ndarray:
    """Return the (frames,) signed distance from the pusher's rim to the block, which is negative where they overlap.

    Args:
        pusher_position: (frames, 2) positions of the pusher's centre, in the world frame.
        block_pose: (frames, 3) poses of the block, in the world frame.
    """
    x, y = (pusher_position.astype(float) - block_pose[:, _POSE_POSITION]).T
    angle = block_pose[:, _POSE_ANGLE].astype(float)
    in_block_frame = (x + 1j * y) * np.exp(-1j * angle)

    bar_distance = _distance_to_box(in_block_frame.real, in_block_frame.imag, tee.BAR)
    stem_distance = _distance_to_box(in_block_frame.real, in_block_frame.imag, tee.STEM)
    return np.minimum(bar_distance, stem_distance) - tee.PUSHER_RADIUS


def _distance_to_box(x: np.ndarray, y: np.ndarray, box: tee.Box) -> np.ndarray:
    """Return the signed distance from each point to an axis-aligned box, which is negative inside it."""
    beyond_x = np.maximum(box.left - x, x - box.right)
    beyond_y = np.maximum(box.top - y, y - box.bottom)
    outside = np.hypot(beyond_x.clip(min=0), beyond_y.clip(min=0))
    inside = np.maximum(beyond_x, beyond_y).clip(max=0)
    return outside + inside
