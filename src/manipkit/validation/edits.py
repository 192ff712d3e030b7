"""Tells whether the rows of a dataset of ours are still those of its stored episodes. Nothing is simulated."""

from pathlib import Path

import numpy as np

from manipkit.core.findings import Fault
from manipkit.datasets.manifest import MANIFEST_PATH, read_manifest
from manipkit.datasets.reader.opening import open_dataset
from manipkit.datasets.reader.rows import blocks
from manipkit.world.archive import stored_episodes


def first_edit(root: Path) -> Fault | None:
    """Find the first place where the rows differ from the stored episodes, or None if they never do."""
    dataset = open_dataset(root)
    manifest = read_manifest(root)
    if len(dataset.episodes) != manifest.episodes:
        return Fault("replay-rows", f"{len(dataset.episodes)} episodes", manifest.episodes, MANIFEST_PATH)
    name = str(dataset.action)
    actions = (
        block.values[name][:, block.rows(episode)].T
        for block in blocks(dataset, [name])
        for episode in range(len(block.starts))
    )
    for index, (rows, episode) in enumerate(zip(actions, stored_episodes(root, manifest), strict=True)):
        stored = episode.actions.reshape(len(episode), -1)
        if rows.shape != stored.shape or not np.allclose(rows, stored, rtol=1e-6, atol=0):
            return Fault("replay-rows", "other actions", "those that were recorded", episode=index, feature=name)
    return None
