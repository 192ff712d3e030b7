"""Runs the heuristics that judge how states and actions move."""

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.validation.actions import check_actions
from manipkit.validation.resets import check_resets
from manipkit.validation.rows import RowBlock
from manipkit.validation.state_motion import StateMotion


def check_motion(dataset: Dataset, block: RowBlock) -> None:
    """Look for resets inside the block's episodes, and for actions that do not explain how the state moves."""
    if dataset.state is None or dataset.state not in block.values:
        return
    motion = StateMotion(block, dataset.state)
    check_resets(motion)
    if dataset.action in block.values:
        check_actions(motion, dataset.action, dataset.fps)


def check_done_flags(block: RowBlock) -> None:
    """Report episodes that go on after `next.done` was true."""
    if "next.done" not in block.values:
        return
    done = block.values["next.done"][0]
    turns_false = (done[:-1] == 1) & (done[1:] == 0)
    episode_goes_on = block.frames[1:] > 0
    rows = np.flatnonzero(turns_false & episode_goes_on)
    block.report_rows("episode-reset", rows, lambda _: ("true, and then false", "the episode to end"), "next.done")
