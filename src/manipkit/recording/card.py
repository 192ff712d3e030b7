"""The README of a dataset."""

import json
import shlex
import textwrap

from manipkit.datasets.manifest import MANIFEST_PATH, OWN_FOLDER, TELEOPERATION, Manifest
from manipkit.recording.layouts.base import Layout
from manipkit.runtime.seeding import usual_seed_space

CARD_PATH = "README.md"
_OPTIONS: tuple[str, ...] = ("format", "size", "until", "seed", "policy")

_TEXT = """\
---
{header}---

# {recipe.task}: {manifest.episodes:,} episodes

{instruction} {manifest.solved:,} of the episodes are solved, and there are {manifest.frames:,} frames.

{layout_text}
## Making it again

{command}

It was made with manipkit {versions[manipkit]}, commit `{versions[commit]}`. `{manifest_path}` holds
the settings, and `meta/manipkit/` each episode's seed, exact actions and states. {replay}
"""

_REPLAYS = "`manipkit validate --replay` proves them."
_DOES_NOT_REPLAY = (
    "The env does not follow from its seed and actions alone, so these episodes cannot be proved, and the command "
    "above gives others."
)


def card_text(manifest: Manifest, layout: Layout) -> str:
    header, layout_text = layout.card(manifest)
    return _TEXT.format(
        header=header,
        layout_text=layout_text,
        manifest=manifest,
        recipe=manifest.recipe,
        versions=manifest.versions,
        instruction=layout.task.instruction,
        # Indented, since no seed text can end such a block as it could a fenced one.
        command=textwrap.indent(_command(manifest, layout), "    "),
        manifest_path=MANIFEST_PATH,
        replay=_DOES_NOT_REPLAY if manifest.replays is False else _REPLAYS,
    )


def _command(manifest: Manifest, layout: Layout) -> str:
    recipe = manifest.recipe
    words, options = ["manipkit", "collect", recipe.task, "OUT", f"--episodes={manifest.episodes}"], _OPTIONS
    if recipe.policy == TELEOPERATION:
        words, options = ["manipkit", "view", recipe.task, "--record=OUT"], ("size", "seed")
    words += [f"--{name}={getattr(recipe, name)}" for name in options if getattr(recipe, name) is not None]
    words += ["--solved-only"] if recipe.solved_only else []
    if recipe.seed_space != usual_seed_space(recipe.seed) and recipe.policy != TELEOPERATION:
        words.append(f"--seed-space={recipe.seed_space}")
    if layout.task.ends_itself:
        words.append(f"--fps={layout.task.fps}")
    settings = dict(manifest.task.options if manifest.task else {})
    settings |= {key: f"{OWN_FOLDER}/{recipe.settings[key]}" for key in layout.task.files()}
    if recipe.max_episode_steps != layout.task.horizon:
        settings["max_episode_steps"] = recipe.max_episode_steps
    for key, value in settings.items():
        words += ["--set", f"{key}={json.dumps(value)}"]
    if recipe.policy == TELEOPERATION and recipe.format != "lerobot":
        return f"{shlex.join(words)}\nmanipkit export OUT EXPORTED --format={recipe.format}"
    return shlex.join(words)
