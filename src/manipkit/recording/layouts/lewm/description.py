"""What `meta/info.json` and the dataset card say."""

from typing import Any

from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import SHARD_EPISODES, Manifest
from manipkit.pusht import goal as pusht_goal
from manipkit.pusht import pd_replay, tee

CARD_HEADER = """\
task_categories: [robotics]
tags: [pusht, world-model, manipkit]
configs:
  - config_name: native512
    data_files: data/native512/*.parquet
  - config_name: lewm224
    data_files: data/lewm224/*.parquet
    default: true
"""

_CARD_TEXT = """\
## Loading it

    import datasets
    import stable_worldmodel

    frames = datasets.load_dataset("path/to/this/folder", "lewm224", split="train")  # or "native512"
    clips = stable_worldmodel.data.load_dataset("/absolute/path/to/this/folder", num_steps=4)

stable-worldmodel finds the file only if `hdf5plugin` and `imageio` are installed.

| Path | Holds |
|---|---|
| `data/` | The frame table twice, with 512 px and with 224 px pictures |
| `videos/` | Each episode at 512 px, with a last frame for the result of its last action |
| `meta/{{episodes,plans,narratives}}.parquet` | A row for each episode, each push, and each episode's story |
| `meta/goals/` | Each episode's goal picture, at both sizes |
| `meta/info.json` | Every column's meaning and units |
| `pusht.h5` | What stable-worldmodel reads |

## What to know

- {frame_convention}
- {render_note}
- `contact_friction` is {contact_friction:g}: the Coulomb coefficient that acts between pusher and T.
  pymunk multiplies two shapes' values, so it takes {root:.4g} on each shape to get the same there, and
  {contact_friction:g} on each acts as {square:.4g}.
- Solved means: {success_criterion}
- {goal_convention}
- {brain}
"""


def info(manifest: Manifest) -> dict[str, Any]:
    recipe, settings = manifest.recipe, manifest.recipe.settings
    by_expert = recipe.policy == "expert"
    return {
        "codebase": f"manipkit {manifest.versions['manipkit']}",
        "source_commit": manifest.versions["commit"],
        "tag": recipe.seed,
        "backend": "manipkit's planar engine, which follows Chipmunk as gym-pusht uses it on pymunk 6",
        "planner": recipe.planner,
        "brain": (
            "Actions come from a deterministic search over pushes, simulated two bouts ahead. No model is called."
            if by_expert
            else f"Actions come from {recipe.policy}. Where it aims over 100 px away, only action_abs replays."
        ),
        "contact_friction": settings["contact_friction"],
        "success_threshold": settings["success_threshold"],
        "fps": tee.CONTROL_HZ,
        "total_episodes": manifest.episodes,
        "total_frames": manifest.frames,
        "solved_episodes": manifest.solved,
        "seed_rule": (
            "The successive distinct values of 100_000 + random.Random(tag).randrange(900_000); after 500,000 of "
            f"those, 1,000,000 and upwards.{' Unsolved seeds are skipped.' if recipe.solved_only else ''}"
        ),
        "features": {name: column.describe() for name, column in schema.FRAMES.items()},
        "episode_features": {name: column.describe() for name, column in schema.EPISODES.items()},
        "configs": {
            name: {"data_files": f"data/{name}/*.parquet", "pixels_shape": [size.height, size.width, 3]}
            for name, size in schema.CONFIGS.items()
        },
        "goals": {"path": schema.GOAL_PATH, "sides": [size.width for size in schema.CONFIGS.values()]},
        "goal_convention": (
            "The goal has the T at the goal pose. Its pusher is at rest where the pusher ended if the episode was "
            "solved (final_agent_position), and otherwise at point (0, -25) of the T's frame (goal_cog_front)."
        ),
        "success_criterion": (
            f"Coverage is at least {settings['success_threshold']:g}, "
            f"with the pusher's rim at least {tee.SOLVED_GAP_PX:g} px from the T."
        ),
        "lewm_success_criterion": (
            f"The first four values of state are within {pusht_goal.NEAR_PX:g} px of the goal's (Euclidean), "
            "and the wrapped angle is within pi/9."
        ),
        "velocity_source": "The engine's own, not differences of positions.",
        "pd_law": (
            f"Every {tee.DT:g} s, v += ({tee.STIFFNESS:g} (action_abs - x) - {tee.DAMPING:g} v) dt, then x += v dt; "
            f"{tee.SUBSTEPS} times a step. Every position was checked against it to {pd_replay.TOLERANCE_PX:g} px."
        ),
        "render_note": (
            "Pictures are rendered directly and stored without loss, at 224 px as the area average of the 512 px one. "
            "The layout's first publisher decoded them from the mp4, so ours lack its compression artefacts."
        ),
        "frame_convention": (
            "A row pairs an action with the observation that it was chosen from, so an episode's first row shows the "
            "reset. Rewards, next.*, terminations and n_contacts are that action's results."
        ),
        "shards": [
            {
                "first_episode": shard * SHARD_EPISODES,
                "episodes": min(SHARD_EPISODES, manifest.episodes - shard * SHARD_EPISODES),
                **{config: schema.FRAMES_PATH.format(config=config, shard=shard) for config in schema.CONFIGS},
            }
            for shard in manifest.shards
        ],
    }


def card_text(manifest: Manifest) -> str:
    facts = info(manifest)
    return _CARD_TEXT.format(**facts, root=facts["contact_friction"] ** 0.5, square=facts["contact_friction"] ** 2)
