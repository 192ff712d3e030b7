"""The dataset card: the README.md that describes a recorded dataset, and says how to reproduce it."""

import json
import shlex
import textwrap
from typing import Any

from manipkit.datasets.manifest import MANIFEST_PATH, MANIPKIT_FOLDER, TELEOPERATION, Manifest, Recipe
from manipkit.foreign.task import ForeignTask
from manipkit.recording.layouts.base import Layout
from manipkit.runtime.seeding import default_seed_space
from manipkit.storage.scenes import setting_files
from manipkit.storage.tasks import task_table
from manipkit.world.task import Task

CARD_PATH = "README.md"
"""The card's path within a dataset."""

# The fields of a recipe that each command has as options of the same name.
_COLLECT_OPTIONS = ("format", "size", "until", "seed", "policy")
_VIEW_OPTIONS = ("size", "seed")

_CARD_TEMPLATE = """\
---
{header}---

# {recipe.task}: {manifest.episodes:,} episodes

{instruction} {manifest.solved:,} of the episodes are solved, and there are {manifest.frames:,} frames.

{layout_text}
## Reproducing the dataset

{command}

The dataset was recorded with manipkit {versions[manipkit]}, commit `{versions[commit]}`. `{manifest_path}` holds
the settings, and `meta/manipkit/` holds each episode's seed, exact actions and states.
{replay_note}
"""

_REPLAYABLE_NOTE = (
    "`manipkit validate --replay` simulates the episodes again, to prove that they follow from the actions."
)
_NOT_REPLAYABLE_NOTE = (
    "In this env, the same seed and actions do not always give the same episode. These episodes therefore cannot be "
    "proved by a replay, and the command above records different ones."
)


def card_text(manifest: Manifest, layout: Layout) -> str:
    """Compose the card of a finished dataset, as Markdown under a YAML header."""
    header, layout_text = layout.card_sections(manifest)
    # The code block is indented, since backticks in the seed text could end a fenced one.
    command = textwrap.indent(_reproducing_command(manifest, layout.task), "    ")
    return _CARD_TEMPLATE.format(
        header=header,
        layout_text=layout_text,
        manifest=manifest,
        recipe=manifest.recipe,
        versions=manifest.versions,
        instruction=_describe_instructions(task_table(layout.task, manifest)),
        command=command,
        manifest_path=MANIFEST_PATH,
        replay_note=_NOT_REPLAYABLE_NOTE if manifest.replays is False else _REPLAYABLE_NOTE,
    )


def _describe_instructions(instructions: list[str]) -> str:
    if len(instructions) == 1:
        return instructions[0]
    return f'The episodes have {len(instructions):,} instructions, such as "{instructions[0]}"'


def _reproducing_command(manifest: Manifest, task: Task) -> str:
    """Compose the shell command that records the dataset again."""
    recipe = manifest.recipe
    is_teleoperated = recipe.policy == TELEOPERATION

    if is_teleoperated:
        arguments = ["manipkit", "view", recipe.task, "--record=OUT"]
        arguments += _recipe_options(recipe, _VIEW_OPTIONS)
    else:
        arguments = ["manipkit", "collect", recipe.task, "OUT", f"--episodes={manifest.episodes}"]
        arguments += _recipe_options(recipe, _COLLECT_OPTIONS)
    if recipe.solved_only:
        arguments.append("--solved-only")
    if not is_teleoperated and recipe.seed_space != default_seed_space(recipe.seed):
        arguments.append(f"--seed-space={recipe.seed_space}")
    if isinstance(task, ForeignTask):
        arguments.append(f"--fps={task.fps}")
    for key, value in _settings_to_pass(manifest, task).items():
        arguments += ["--set", f"{key}={json.dumps(value)}"]
    command = shlex.join(arguments)

    # The viewer records the LeRobot layout only.
    if is_teleoperated and recipe.format != "lerobot":
        command += f"\nmanipkit export OUT EXPORTED --format={recipe.format}"
    return command


def _recipe_options(recipe: Recipe, names: tuple[str, ...]) -> list[str]:
    """Format these fields of the recipe as `--name=value`, leaving out those that are not set."""
    options = []
    for name in names:
        value = getattr(recipe, name)
        if value is not None:
            options.append(f"--{name}={value}")
    return options


def _settings_to_pass(manifest: Manifest, task: Task) -> dict[str, Any]:
    """List the settings that differ from the task's defaults, with files named by their copies in the dataset."""
    recipe = manifest.recipe
    settings = {} if manifest.task is None else dict(manifest.task.options)
    for key in setting_files(task):
        settings[key] = f"{MANIPKIT_FOLDER}/{recipe.settings[key]}"
    if recipe.max_episode_steps != task.horizon:
        settings["max_episode_steps"] = recipe.max_episode_steps
    return settings
