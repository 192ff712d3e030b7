"""Decides whether a folder's dataset may be continued."""

from pathlib import Path
from typing import Any

from manipkit.datasets.folder import fingerprint, is_intact
from manipkit.datasets.manifest import MANIFEST_PATH, Manifest, Recipe, read_manifest, read_record
from manipkit.files.privacy import without_private
from manipkit.recording.card import CARD_PATH
from manipkit.runtime.errors import UsageError
from manipkit.storage.tasks import installed_task, refuse_other_settings, stored_settings
from manipkit.tasks.catalog import is_foreign


def earlier_manifest(root: Path) -> Manifest | None:
    """Read the manifest of the dataset that a run in this folder would continue, if there is one."""
    return read_manifest(root) if (root / MANIFEST_PATH).exists() else None


def committed_so_far(root: Path, recipe: Recipe) -> Manifest:
    """The folder's manifest, or an empty one. Refuses another recipe, and files that were changed."""
    manifest = earlier_manifest(root)
    if manifest is None:
        return Manifest(recipe=recipe)
    if manifest.task is None and manifest.recipe.task == recipe.task:
        manifest.recipe.settings = _as_stored_today(root, manifest)
    refuse_another_recipe(root, manifest.recipe, recipe)
    for shard in manifest.shards:
        for name, expected in read_record(root, shard).files.items():
            if not is_intact(root / name, expected):
                raise UsageError(
                    f"{root / name} is missing, or was changed after manipkit wrote it. "
                    "Restore it, or give another folder."
                )
    for name, expected in manifest.files.items():
        if not (root / name).exists():
            manifest.finished = False
        elif name != CARD_PATH and fingerprint(root / name) != expected:
            raise UsageError(
                f"{root / name} was changed after manipkit wrote it, and going on would overwrite that. "
                "Move the file away to have it written again, or give another folder."
            )
    return manifest


def refuse_another_recipe(root: Path, stored: Recipe, asked: Recipe) -> None:
    old, new = (
        each.settings | each.model_dump(mode="json", exclude={"settings"}) | {"size": str(each.size)}
        for each in (stored, asked)
    )
    # Another policy explains another planner. The same weights under another name are no other policy.
    moot = "planner" if stored.policy != asked.policy and stored.planner != asked.planner else "policy"
    del old[moot], new[moot]
    refuse_other_settings(root, asked.task, old, new)


def _as_stored_today(root: Path, manifest: Manifest) -> dict[str, Any]:
    """Format 1 stored private settings, and an arm with the names of its folders."""
    if is_foreign(manifest.recipe.task):
        return without_private(manifest.recipe.settings)
    return stored_settings(installed_task(root, manifest))
