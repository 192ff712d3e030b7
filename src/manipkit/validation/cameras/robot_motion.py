"""Keeps what the camera checks need of the robot's state: where it is in the decoded frames, and how fast it moves."""

from collections.abc import Mapping

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.validation.content.pairing import is_named_as_gripper, is_named_as_velocity
from manipkit.validation.content.state_motion import MOVEMENT_THRESHOLD, StateMotion, steps_of
from manipkit.validation.content.two_arms import TwoArms
from manipkit.validation.rows import RowBlock

# A step is fast if it is at least this share of the episode's brisk ones.
_FAST_SHARE = 0.3
_BRISK_QUANTILE = 0.9


class RobotMotion:
    """Call it with each block of rows. Episodes are known by their table rows, and distances are in deviations."""

    def __init__(self, dataset: Dataset, frames: Mapping[int, np.ndarray]) -> None:
        """Prepare to keep the state in these frames of these episodes."""
        self._dataset = dataset
        self._frames = frames
        self._arms: TwoArms | None = None  # It is made once the rows have borne out the state's stated width.
        self._states: dict[int, np.ndarray] = {}
        self._speeds: dict[tuple[str, int], np.ndarray] = {}

    def __call__(self, block: RowBlock) -> None:
        """Keep the motion of the block's episodes that will be decoded."""
        name = self._dataset.state
        episodes = [(episode, row) for episode, row in enumerate(block.table_rows.tolist()) if row in self._frames]
        if name is None or name not in block.values or not episodes:
            return
        names = self._dataset.info.features[name].dimension_names(len(block.values[name]))
        self._arms = self._arms or TwoArms(names)
        scale = self._arms.shared_scale(block.inverse_std(name))
        for episode, row in episodes:
            self._states[row] = block.values[name][:, block.starts[episode] + self._frames[row]] * scale

        steps = steps_of(block, name)
        squared_steps = np.square(steps * scale)
        # Fingers may move fast and hardly show, and noise does not show at all.
        should_show = StateMotion(block, name, steps).motion_scale > 0
        should_show &= ~is_named_as_gripper(names) & ~is_named_as_velocity(names)
        for camera in self._dataset.shown_cameras:
            speeds = np.sqrt(squared_steps[should_show & self._arms.seen_by(camera)].sum(axis=0))
            for episode, row in episodes:
                self._speeds[camera, row] = speeds[block.rows(episode)][1:].astype(np.float32)

    def states(self, camera: str, row: int) -> np.ndarray | None:
        """Give the (width, kept frames) values of the state that should change a camera's image, if they are known."""
        if self._arms is None or row not in self._states:
            return None
        return self._states[row][self._arms.seen_by(camera)]

    def speeds(self, camera: str, row: int) -> np.ndarray:
        """Give the (frames - 1,) length of each step. Without a state, the robot is taken to move throughout."""
        if (camera, row) not in self._speeds:
            return np.ones(self._frames[row][-1], np.float32)
        return self._speeds[camera, row]

    def is_moving(self, camera: str, row: int) -> np.ndarray:
        """Mark the (frames - 1,) steps in which the robot moves fast."""
        speeds = self.speeds(camera, row)
        brisk = np.sort(speeds)[int(_BRISK_QUANTILE * len(speeds)) :][:1]
        return speeds > _FAST_SHARE * brisk

    def was_reset(self, row: int) -> bool:
        """Tell whether the state is known to have moved between the previous episode's end and this one's start."""
        if row - 1 not in self._states or row not in self._states:
            return False
        return np.abs(self._states[row - 1][:, -1] - self._states[row][:, 0]).max() > MOVEMENT_THRESHOLD
