"""Turns a Push-T episode into its rows and images in a `lewm` dataset.

`manipkit.datasets.lewm.schema` gives the meaning and the unit of each column.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from manipkit.datasets.lewm import schema
from manipkit.pusht import goal as pusht_goal
from manipkit.pusht import tee
from manipkit.pusht.dynamics import ACTION_SCALE_PX
from manipkit.pusht.plane import pusher_gap, rotation_from_angle
from manipkit.pusht.render.renderer import render
from manipkit.schema.sizes import Size
from manipkit.storage.summary import is_solved, summarize
from manipkit.tasks.pusht import PushT
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays, CameraStream
from manipkit.world.task import judge, total_reward

# These are parts of LeWM's 7-D state, whose last two elements are the pusher's velocity.
_PUSHER_POSITION = slice(0, 2)
_BLOCK_POSITION = slice(2, 4)
_BLOCK_ANGLE = 4

_NO_PLAN = -1


def camera_stream(size: Size) -> CameraStream:
    """Return the layout's camera at one image size. An image smaller than the videos' is their area average."""
    is_resized = size != schema.CONFIGS[schema.VIDEO_CONFIG]
    return CameraStream(size, partial(render, size=size, area=is_resized))


def goal_image(task: PushT, episode: Episode, size: Size) -> np.ndarray:
    """Render an episode's goal as a (height, width, 3) uint8 RGB image, with the block and the pusher in place."""
    goal = _goal_state(task, episode)
    scenes = pusht_goal.goal_scene(goal[None])
    return camera_stream(size).draw(scenes)[0]


def frame_columns(task: PushT, episode: Episode, index: int, first_frame: int) -> Arrays:
    """Make an episode's rows of the frame table, with every column but the images.

    Args:
        task: The task that judges the episode.
        episode: The episode. Each of its steps gives one row.
        index: The episode's index in the dataset.
        first_frame: The index of the episode's first row in the dataset.

    Returns:
        The columns, with the dtypes of `schema.FRAMES`: (steps,) for a scalar, and (steps, length) for a vector.
    """
    frame_index = np.arange(len(episode))
    goal = _goal_state(task, episode)

    before = episode.states[:-1]
    after = episode.states[1:]
    outcome = judge(task, after)
    lewm_states = pusht_goal.full_state(episode.states)
    lewm_before = lewm_states[:-1]
    lewm_after = lewm_states[1:]
    gaps_px = episode.states["gap_px"].astype(np.float32)
    gap_before_px = gaps_px[:-1]
    gap_after_px = gaps_px[1:]
    relative_actions = (episode.actions - before["pusher_pos"]) / ACTION_SCALE_PX

    columns = {
        "episode_index": np.full_like(frame_index, index),
        "frame_index": frame_index,
        "timestamp": frame_index / task.fps,
        "index": first_frame + frame_index,
        "state": lewm_before,
        "proprio": lewm_before[:, pusht_goal.PROPRIO],
        "observation.state": np.hstack([before["pusher_pos"], before["block_pose"]]),
        "pos_agent": before["pusher_pos"],
        "vel_agent": before["pusher_vel"],
        "block_pose": before["block_pose"],
        "action": relative_actions.clip(-1, 1),
        "action_abs": episode.actions,
        "reward_lewm": pusht_goal.goal_reward(lewm_after, goal),
        "reward_coverage": total_reward(task, after, outcome),
        "next.coverage": after["coverage"],
        "next.gap_px": gap_after_px,
        "terminated_lewm": pusht_goal.near_goal(lewm_after, goal),
        "terminated_ours": outcome.solved,
        "truncated": frame_index == frame_index[-1],
        "n_contacts": gap_after_px <= schema.CONTACT_GAP_PX,
        "phase": _phases(episode),
        "plan_index": episode.notes.get("plan_index", np.full_like(frame_index, _NO_PLAN)),
        "contact": gap_before_px <= schema.CONTACT_GAP_PX,
        "gap_px": gap_before_px,
    }
    return {name: _cast(values, schema.FRAMES[name]) for name, values in columns.items()}


def episode_row(task: PushT, episode: Episode, index: int, planner: str) -> dict[str, Any]:
    """Make an episode's row of the episode table.

    Args:
        task: The task that judges the episode.
        episode: The episode.
        index: The episode's index in the dataset.
        planner: The expert's revision, or the name of the policy that played the episode.

    Returns:
        A value for each column of `schema.EPISODES`, and the other keys of the episode's summary.
    """
    summary = summarize(task, episode).row
    goal = _goal_state(task, episode)
    start = episode.states[0]
    phases = _phases(episode)
    phase_shares = {f"share_{phase}": float((phases == phase).mean()) for phase in schema.PHASES}
    return summary | {
        "episode_index": index,
        "video": schema.VIDEO_PATH.format(episode=index),
        "situation_distance": schema.label(schema.DISTANCES_PX, summary["start_position_error"]),
        "situation_turn": schema.label(schema.TURNS_DEG, math.degrees(summary["start_angle_error"])),
        "situation_wall": schema.label(schema.WALL_GAPS_PX, _wall_gap_px(start["block_pose"])),
        **phase_shares,
        "planner": planner,
        "git_commit": episode.commit,
        "render_style": "gym-pusht",
        "contact_friction": task.settings.contact_friction,
        "sim_hz": tee.CONTROL_HZ * tee.SUBSTEPS,
        "control_hz": tee.CONTROL_HZ,
        "goal_state": goal.tolist(),
        "goal_proprio": goal[pusht_goal.PROPRIO].tolist(),
        "goal_pose": start["goal_pose"].tolist(),
        "goal_agent_convention": "final_agent_position" if summary["solved"] else "goal_cog_front",
        "goal_agent_gap_px": round(_pusher_gap_px(goal), 9),
    }


def _goal_state(task: PushT, episode: Episode) -> np.ndarray:
    """Return the (7,) goal state. If the episode was solved, the goal's pusher is where the episode's pusher ended."""
    goal = pusht_goal.goal_state(episode.states[:1])[0]
    if is_solved(task, episode):
        goal[_PUSHER_POSITION] = episode.states["pusher_pos"][-1]
    return goal


def _phases(episode: Episode) -> np.ndarray:
    """Return the (steps,) name of the expert's phase at each step."""
    if "phase" in episode.notes:
        return episode.notes["phase"]
    return np.full(len(episode), schema.NO_PHASE)


def _cast(values: np.ndarray, column: schema.Column) -> np.ndarray:
    if column.dtype == "string":  # NumPy has no dtype of this name, and text needs no cast.
        return values
    return values.astype(column.dtype)


def _pusher_gap_px(lewm_state: np.ndarray) -> float:
    """Measure the gap from the pusher's rim to the block's outline, in a (7,) state."""
    pusher = complex(*lewm_state[_PUSHER_POSITION])
    block = complex(*lewm_state[_BLOCK_POSITION])
    pusher_in_block_frame = (pusher - block) * rotation_from_angle(-lewm_state[_BLOCK_ANGLE])
    return pusher_gap(pusher_in_block_frame)


def _wall_gap_px(block_pose: np.ndarray) -> float:
    """Measure the gap from the block to the nearest wall, given its x and y in px and its angle in radians."""
    x, y, angle = block_pose
    corners = complex(x, y) + np.array(tee.OUTLINE) * rotation_from_angle(angle)
    # The arena is square, so the corners' x and y are compared with the same two bounds.
    coordinates = corners.view(np.float64)
    to_near_walls = coordinates.min() - tee.WALL_NEAR
    to_far_walls = tee.WALL_FAR - coordinates.max()
    return min(to_near_walls, to_far_walls) - tee.WALL_RADIUS
