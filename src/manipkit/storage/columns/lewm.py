"""An episode's rows and pictures in a lewm dataset."""

import math
from functools import partial
from typing import Any

import numpy as np

from manipkit.datasets.lewm import schema
from manipkit.pusht import goal as pusht_goal
from manipkit.pusht import tee
from manipkit.pusht.plane import pusher_gap, rotor
from manipkit.pusht.render.renderer import render
from manipkit.pusht.task import PushT
from manipkit.schema.sizes import Size
from manipkit.world.episode import Episode, is_solved, summarise
from manipkit.world.task import Arrays, CameraStream


def goal_of(task: PushT, episode: Episode) -> np.ndarray:
    """The 7-D goal. Its pusher is where this one ended, if the episode was solved."""
    goal = pusht_goal.goal_state(episode.states[:1])[0]
    if is_solved(task, episode):
        goal[:2] = episode.states["pusher_pos"][-1]
    return goal


def feed(size: Size) -> CameraStream:
    return CameraStream(size, partial(render, size=size, area=size != schema.CONFIGS[schema.VIDEO_CONFIG]))


def goal_picture(task: PushT, episode: Episode, size: Size) -> np.ndarray:
    return feed(size).draw(pusht_goal.goal_scene(goal_of(task, episode)[None]))[0]


def frame_columns(task: PushT, episode: Episode, index: int, first_frame: int) -> Arrays:
    """All but the pictures."""
    frame = np.arange(len(episode))
    before, after = episode.states[:-1], episode.states[1:]
    state, goal = pusht_goal.full_state(episode.states), goal_of(task, episode)
    gap = episode.states["gap_px"].astype(np.float32)
    columns = {
        "episode_index": np.full_like(frame, index),
        "frame_index": frame,
        "timestamp": frame / task.fps,
        "index": first_frame + frame,
        "state": state[:-1],
        "proprio": state[:-1, pusht_goal.PROPRIO],
        "observation.state": np.hstack([before["pusher_pos"], before["block_pose"]]),
        "pos_agent": before["pusher_pos"],
        "vel_agent": before["pusher_vel"],
        "block_pose": before["block_pose"],
        "action": ((episode.actions - before["pusher_pos"]) / pusht_goal.ACTION_SCALE_PX).clip(-1, 1),
        "action_abs": episode.actions,
        "reward_lewm": pusht_goal.goal_reward(state[1:], goal),
        "reward_coverage": task.reward(after),
        "next.coverage": after["coverage"],
        "next.gap_px": gap[1:],
        "terminated_lewm": pusht_goal.near_goal(state[1:], goal),
        "terminated_ours": task.solved(after),
        "truncated": frame == frame[-1],
        "n_contacts": gap[1:] <= schema.CONTACT_GAP_PX,
        "phase": _phases(episode),
        "plan_index": episode.notes.get("plan_index", np.full_like(frame, -1)),
        "contact": gap[:-1] <= schema.CONTACT_GAP_PX,
        "gap_px": gap[:-1],
    }
    return {
        name: values if name == "phase" else values.astype(schema.FRAMES[name].dtype)
        for name, values in columns.items()
    }


def episode_row(task: PushT, episode: Episode, index: int, planner: str) -> dict[str, Any]:
    summary, goal = summarise(task, episode), goal_of(task, episode)
    goal_pusher_body = (complex(*goal[:2]) - complex(*goal[2:4])) * rotor(-goal[4])
    return summary | {
        "episode_index": index,
        "video": schema.VIDEO_PATH.format(episode=index),
        "situation_distance": schema.label(schema.DISTANCES_PX, summary["start_position_error"]),
        "situation_turn": schema.label(schema.TURNS_DEG, math.degrees(summary["start_angle_error"])),
        "situation_wall": schema.label(schema.WALL_GAPS_PX, _wall_gap(*episode.states["block_pose"][0])),
        **{f"share_{phase}": float((_phases(episode) == phase).mean()) for phase in schema.PHASES},
        "planner": planner,
        "git_commit": episode.commit,
        "render_style": "gym-pusht",
        "contact_friction": task.settings.contact_friction,
        "sim_hz": tee.CONTROL_HZ * tee.SUBSTEPS,
        "control_hz": tee.CONTROL_HZ,
        "goal_state": goal.tolist(),
        "goal_proprio": goal[pusht_goal.PROPRIO].tolist(),
        "goal_pose": episode.states["goal_pose"][0].tolist(),
        "goal_agent_convention": "final_agent_position" if summary["solved"] else "goal_cog_front",
        "goal_agent_gap_px": round(pusher_gap(goal_pusher_body), 9),
    }


def _phases(episode: Episode) -> np.ndarray:
    return episode.notes.get("phase", np.full(len(episode), schema.NO_PHASE))


def _wall_gap(x: float, y: float, angle: float) -> float:
    corners = (complex(x, y) + np.array(tee.OUTLINE) * rotor(angle)).view(np.float64)
    return min(corners.min() - tee.WALL_NEAR, tee.WALL_FAR - corners.max()) - tee.WALL_RADIUS
