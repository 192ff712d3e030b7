"""Sets the states of two datasets side by side, joint by joint, such as a simulated one and a real one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manipkit.reports.summary import DatasetSummary
from manipkit.validation.content.pairing import Pairs

_MOST_JOINTS = 32
_RANGE_QUANTILES = (0.01, 0.99)
_BRISK_QUANTILE = 0.9
# A speed is taken over this time, since one frame's would mostly show the encoder's steps.
_SPEED_WINDOW_S = 0.1


class JointHabits(NamedTuple):
    """How one dataset uses one joint, in the dataset's unit."""

    low: float
    """The 1st percentile of the positions."""
    high: float
    """The 99th."""
    start: float
    """The median of the first positions."""
    speed: float | None
    """The 90th percentile of the speed, per second."""
    lag_s: float | None
    """How long the joint takes to follow its action, if that is a target."""
    tracking_error: float | None
    """The root of the mean squared distance from that target, in the median episode."""


@dataclass(frozen=True)
class JointPair:
    """One value of the state that both datasets have."""

    name: str
    dataset: JointHabits
    reference: JointHabits
    covered_share: float
    """The share of the reference's frames that lie within the dataset's range."""
    paths: tuple[np.ndarray, np.ndarray]
    """The (episodes, points) positions from the start of each episode to its end, in the dataset and the reference."""

    def to_dict(self) -> dict[str, Any]:
        """Give the figures as plain JSON data."""
        habits = {"dataset": self.dataset._asdict(), "reference": self.reference._asdict()}
        return {"joint": self.name, **habits, "covered_share": self.covered_share}


def pair_joints(sample: DatasetSummary, reference: DatasetSummary) -> list[JointPair]:
    """Pair the values of the two states by their names, or by their order if they are unnamed and equally many."""
    own_state = sample.state
    other_state = reference.state
    if own_state is None or other_state is None:
        return []
    pairs = Pairs.of_features(
        sample.dataset.info.features[own_state.feature], reference.dataset.info.features[other_state.feature]
    )
    if not pairs.are_named and len(own_state.names) != len(other_state.names):
        return []

    joints = []
    for own, other in list(zip(pairs.in_state.tolist(), pairs.in_action.tolist(), strict=True))[:_MOST_JOINTS]:
        habits = _habits(sample, own)
        other_paths = other_state.points[other]
        is_covered = (other_paths >= own_state.moments.min[own].min()) & (
            other_paths <= own_state.moments.max[own].max()
        )
        paths = (own_state.points[own], other_paths)
        joints.append(
            JointPair(own_state.names[own], habits, _habits(reference, other), float(is_covered.mean()), paths)
        )
    return joints


def _habits(summary: DatasetSummary, place: int) -> JointHabits:
    robot = summary.inspection.robot
    assert robot is not None
    state = robot.sketch.state
    assert state is not None
    low, high = np.quantile(state.points[place], _RANGE_QUANTILES).tolist()

    fps = robot.sketch.fps
    window = max(round(_SPEED_WINDOW_S * fps), 1)
    changes = np.concatenate([[], *(rows[place, window:] - rows[place, :-window] for rows in state.whole.values())])
    speed = float(np.quantile(np.abs(changes), _BRISK_QUANTILE)) * fps / window if len(changes) else None

    lag_s = None
    tracking_error = None
    if robot.joints is not None and robot.lags_s is not None and place in robot.joints.pairs.in_state:
        joint = robot.joints.pairs.in_state.tolist().index(place)
        lag_s = float(robot.lags_s[joint]) if np.isfinite(robot.lags_s[joint]) else None
        tracking_error = float(np.median(robot.joints.rms_error[joint]))
    return JointHabits(low, high, float(np.median(state.points[place, :, 0])), speed, lag_s, tracking_error)
