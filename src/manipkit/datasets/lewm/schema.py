"""The paths, columns and labels that the `lewm` layout fixes.

Every path is relative to the dataset's folder. "The T" is Push-T's block, and "px" are pixels of the 512 px arena.
The units and notes of the columns are written to `meta/info.json`, so changing them changes the stored files.
"""

import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from manipkit.datasets.manifest import SHARD_EPISODES
from manipkit.schema.sizes import Size

CONFIGS = {"native512": Size(512, 512), "lewm224": Size(224, 224)}
"""The image size of each config, which is Hugging Face's word for a variant of a dataset. Each has its frame tables."""
VIDEO_CONFIG = "native512"
"""The config whose image size the videos have."""
H5_CONFIG = "lewm224"
"""The config whose frame tables the HDF5 file repeats."""

H5_PATH = "pusht.h5"
FRAMES_PATH = "data/{config}/frames-{shard:05d}.parquet"
VIDEO_PATH = "videos/episode_{episode:06d}.mp4"
GOAL_PATH = "meta/goals/episode_{episode:06d}_{side}.png"
TABLE_PATH = "meta/{table}.parquet"

H5_COLUMNS = {
    "action": "action",
    "proprio": "proprio",
    "state": "state",
    "episode_idx": "episode_index",
    "step_idx": "frame_index",
}
"""The name of each per-step array in the HDF5 file, and the column of the frame table that it repeats."""
H5_IMAGE_SHAPE = (CONFIGS[H5_CONFIG].height, CONFIGS[H5_CONFIG].width, 3)

CONTACT_GAP_PX = 1.0
"""The largest gap between the pusher and the T that counts as contact."""
PHASES = ("orbit", "approach", "push", "release", "hold")
"""The phases that the expert goes through."""
NO_PHASE = "policy"
"""The phase of every row when the policy is not the expert."""

# These label the start of an episode. Each maps a label to the bound that its values stay under. See `label`.
DISTANCES_PX = {"near": 100.0, "medium": 200.0, "far": float("inf")}
TURNS_DEG = {"small": 45.0, "medium": 120.0, "large": float("inf")}
WALL_GAPS_PX = {"touching": 1.0, "near": 30.0, "clear": float("inf")}


@dataclass(frozen=True)
class Column:
    """The type and the meaning of one column of a table."""

    dtype: str
    """The name of an Arrow type, or `image` for a PNG."""
    notes: str
    """What the column means, for the dataset's readers."""
    units: str | None = None
    length: int | None = None
    """The number of elements of a vector. None for a scalar."""

    @property
    def arrow_type(self) -> pa.DataType:
        """The column's type in a Parquet file."""
        if self.dtype == "image":
            return pa.struct({"bytes": pa.binary(), "path": pa.string()})
        scalar_type = pa.type_for_alias(self.dtype)
        if self.length:
            return pa.list_(scalar_type, self.length)
        return scalar_type

    def describe(self) -> dict[str, Any]:
        """Return the column's entry in `meta/info.json`. An image is stated at the size of the videos."""
        if self.dtype == "image":
            size = CONFIGS[VIDEO_CONFIG]
            shape = [size.height, size.width, 3]
        elif self.length:
            shape = [self.length]
        else:
            shape = [1]
        return {"dtype": self.dtype, "shape": shape, "units": self.units, "notes": self.notes}


def frames_path(config: str, episode: int) -> str:
    """Return the path of the frame table that holds an episode, in one of `CONFIGS`."""
    return FRAMES_PATH.format(config=config, shard=episode // SHARD_EPISODES)


def label(bounds: dict[str, float], value: float) -> str:
    """Return the first label whose bound `value` stays under.

    Args:
        bounds: The upper bound of each label, in rising order, such as `DISTANCES_PX`.
        value: A quantity in the unit of the bounds.
    """
    return next(name for name, bound in bounds.items() if value < bound)


def _describe_labels(bounds: dict[str, float], unit: str) -> str:
    """Put bounds into words, such as "near under 100 px, medium under 200 px, else far"."""
    *bounded_labels, last_label = bounds
    rules = [f"{name} under {bounds[name]:g} {unit}" for name in bounded_labels]
    rules.append(f"else {last_label}")
    return ", ".join(rules)


FRAMES = {
    "episode_index": Column("int64", "From 0"),
    "frame_index": Column("int64", "From 0 in each episode"),
    "timestamp": Column("float32", "frame_index / fps", "s"),
    "index": Column("int64", "From 0 over the whole dataset, with no gaps"),
    "pixels": Column("image", "RGB PNG, at the size of its config"),
    "state": Column("float32", "Pusher x, y; block x, y; angle mod 2 pi; pusher vx, vy", "px, rad, px/s", 7),
    "proprio": Column("float32", "Pusher x, y, vx, vy", "px, px/s", 4),
    "observation.state": Column("float32", "Pusher x, y; block x, y; unwrapped angle", "px, rad", 5),
    "pos_agent": Column("float32", "The pusher's position", "px", 2),
    "vel_agent": Column("float32", "The pusher's velocity", "px/s", 2),
    "block_pose": Column("float32", "The T's origin and unwrapped angle", "px, rad", 3),
    "action": Column("float32", "clip((action_abs - pos_agent) / 100, -1, 1)", "100 px", 2),
    "action_abs": Column("float32", "The pusher's target", "px", 2),
    "reward_lewm": Column("float32", "Minus the 7-D distance from the next state to the episode's goal_state"),
    "reward_coverage": Column("float32", "clip(next.coverage / success_threshold, 0, 1)"),
    "next.coverage": Column("float32", "The share of the goal that the T covers after the action"),
    "next.gap_px": Column("float32", "gap_px after the action", "px"),
    "terminated_lewm": Column("bool", "The next state meets lewm_success_criterion"),
    "terminated_ours": Column("bool", "The next state meets success_criterion"),
    "truncated": Column("bool", "The episode's last row"),
    "n_contacts": Column("int64", "1 if next.gap_px <= 1, else 0"),
    "phase": Column("string", f"The expert's: {', '.join(PHASES)}. For any other policy: {NO_PHASE}"),
    "plan_index": Column("int64", "The episode's plan that is under way, or -1"),
    "contact": Column("bool", "gap_px <= 1"),
    "gap_px": Column("float32", "From the pusher's rim to the T's outline; negative in overlap", "px"),
}
"""The columns of a frame table, which has a row for each step."""

EPISODES = {
    "episode_index": Column("int64", "From 0"),
    "video": Column("string", "Its path in the dataset. It has length + 1 frames."),
    "length": Column("int64", "Rows, which are steps"),
    "seed": Column("int64", "env.reset(seed=seed) gives its start"),
    "situation_distance": Column("string", f"start_position_error: {_describe_labels(DISTANCES_PX, 'px')}"),
    "situation_turn": Column("string", f"start_angle_error: {_describe_labels(TURNS_DEG, 'deg')}"),
    "situation_wall": Column("string", f"From the T to a wall at the start: {_describe_labels(WALL_GAPS_PX, 'px')}"),
    "start_position_error": Column("float64", "From the T's origin to the goal's, at the reset", "px"),
    "start_angle_error": Column("float64", "Wrapped and absolute, at the reset", "rad"),
    "final_position_error": Column("float64", "After the last action", "px"),
    "final_angle_error": Column("float64", "After the last action", "rad"),
    "start_coverage": Column("float64", "At the reset"),
    "final_coverage": Column("float64", "After the last action"),
    "best_coverage": Column("float64", "The most, the reset included"),
    "solved": Column("bool", "Some step met success_criterion"),
    "first_success_step": Column("int64", "Steps until coverage alone passed the threshold, or null", "steps"),
    "solved_step": Column("int64", "Steps until solved, or null: 1 + the first terminated_ours row", "steps"),
    "bouts": Column("int64", "Its rows in the plans table"),
    "mean_speed": Column("float64", "Of vel_agent over its rows", "px/s"),
    "peak_speed": Column("float64", "Of vel_agent over its rows", "px/s"),
    **{f"share_{phase}": Column("float64", f"The share of its rows in the phase {phase}") for phase in PHASES},
    "planner": Column("string", "The expert's revision, or the policy's name"),
    "git_commit": Column("string", "Of the manipkit that played it"),
    "render_style": Column("string", "Whose look the pictures have"),
    "contact_friction": Column("float64", "The Coulomb coefficient between pusher and T"),
    "sim_hz": Column("int64", "Physics substeps", "Hz"),
    "control_hz": Column("int64", "Actions", "Hz"),
    "goal_state": Column("float64", "As state, with the pusher at rest", "px, rad, px/s", 7),
    "goal_proprio": Column("float64", "As proprio", "px, px/s", 4),
    "goal_pose": Column("float64", "The T's", "px, rad", 3),
    "goal_agent_convention": Column("string", "final_agent_position or goal_cog_front: see goal_convention"),
    "goal_agent_gap_px": Column("float64", "From the goal's pusher to the T at the goal", "px"),
}
"""The columns of the episode table."""

# The plan table has a row for each push that the expert planned.
_PLAN_TYPES = {
    "episode_index": "int64",
    "plan_index": "int64",
    "edge": "string",
    "lever_px": "float64",
    "orbit": "string",
    "release_alignment_deg": "float64",
    "intent": "string",
    "reasoning": "string",
    "fallback": "bool",
    "latency_s": "float64",
    "model": "string",
    "outcome.angle_error_before": "float64",
    "outcome.angle_error_after": "float64",
    "outcome.position_error_before": "float64",
    "outcome.position_error_after": "float64",
    "outcome.coverage_before": "float64",
    "outcome.coverage_after": "float64",
    "outcome.frames": "int64",
    "outcome.touched": "bool",
    "outcome.contact_turn": "float64",
    "outcome.contact_travel": "float64",
    "outcome.release_reason": "string",
}

# Without this metadata, Hugging Face's `datasets` hands out the bytes of each PNG, and not a decoded image.
_HUGGINGFACE_METADATA = {"huggingface": json.dumps({"info": {"features": {"pixels": {"_type": "Image"}}}})}

FRAME_SCHEMA = pa.schema({name: column.arrow_type for name, column in FRAMES.items()}, _HUGGINGFACE_METADATA)
"""The Arrow schema of a frame table."""

TABLE_SCHEMAS = {
    "episodes": pa.schema({name: column.arrow_type for name, column in EPISODES.items()}),
    "plans": pa.schema(_PLAN_TYPES),
    "narratives": pa.schema({"episode_index": "int64", "kind": "string", "text": "string"}),
}
"""The Arrow schema of each table in `meta/`, by the name that fills `TABLE_PATH`."""
