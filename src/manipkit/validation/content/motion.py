"""Runs the heuristics that judge every step of the state and the action."""

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.validation.content.actions import ActionCheck
from manipkit.validation.content.pairing import Pairs, is_named_as_velocity
from manipkit.validation.content.resets import check_resets
from manipkit.validation.content.state_motion import StateMotion, steps_of
from manipkit.validation.content.wraps import find_wraps, may_wrap, report_wraps
from manipkit.validation.rows import RowBlock


def check_motion(dataset: Dataset, block: RowBlock) -> None:
    """Look for wraps and resets inside the block's episodes, and for actions that do not explain the motion."""
    if dataset.state is None or dataset.state not in block.values:
        return
    features = dataset.info.features
    names = features[dataset.state].dimension_names(len(block.values[dataset.state]))
    is_velocity = is_named_as_velocity(names)
    is_joint = np.zeros(len(names), bool)
    pairs = None
    if dataset.action is not None and dataset.action in block.values:
        pairs = Pairs.of_features(features[dataset.state], features[dataset.action])
        is_joint[pairs.in_state] = ~pairs.is_gripper & pairs.are_named

    steps = steps_of(block, dataset.state)
    places, rows = find_wraps(block, dataset.state, steps, is_joint & ~is_velocity)
    is_position = ~is_velocity[places]
    report_wraps(block, dataset.state, names, places[is_position], rows[is_position])
    steps[places, rows] = 0
    motion = StateMotion(block, dataset.state, steps)

    if dataset.action is not None and pairs is not None:
        actions = ActionCheck(motion, dataset.action, pairs, dataset.fps)
        actions.run()
        _check_target_wraps(dataset, block, actions.targets, wrapped=places)
        is_velocity |= actions.commanded_velocities()
    check_resets(motion, is_velocity)


def _check_target_wraps(dataset: Dataset, block: RowBlock, pairs: Pairs, wrapped: np.ndarray) -> None:
    """Report the targets that wrap where their readings, of which those in the places `wrapped` wrap, do not."""
    assert dataset.action is not None
    if not may_wrap(block, dataset.action):
        return
    names = dataset.info.features[dataset.action].dimension_names(len(block.values[dataset.action]))
    places, rows = find_wraps(block, dataset.action, steps_of(block, dataset.action), np.zeros(len(names), bool))
    is_new = np.isin(places, pairs.in_action[~np.isin(pairs.in_state, wrapped)]) & ~is_named_as_velocity(names)[places]
    report_wraps(block, dataset.action, names, places[is_new], rows[is_new])


def check_done_flags(block: RowBlock) -> None:
    """Report episodes that go on after `next.done` was true."""
    if "next.done" not in block.values:
        return
    done = block.values["next.done"][0]
    turns_false = (done[:-1] == 1) & (done[1:] == 0)
    episode_goes_on = block.frames[1:] > 0
    rows = np.flatnonzero(turns_false & episode_goes_on)
    block.report_rows("episode-reset", rows, lambda _: ("true, and then false", "the episode to end"), "next.done")
