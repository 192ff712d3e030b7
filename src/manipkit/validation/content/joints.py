"""Measures how each joint's reading follows its target, in a robot whose actions are targets."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from manipkit.runtime.findings import Fault
from manipkit.validation.content.pairing import Pairs, is_rate
from manipkit.validation.content.sketch import Sketch, Trace

# A joint moves in an episode if its target deviates by this share of `Joints.scale`.
_LEAST_MOTION = 0.05
_WORKING_MOTION = 0.25
_REACH_QUANTILE = 0.75
_LEAST_SHARE_OF_SCALE = 0.5
_SIMILAR_DEVIATION_FACTOR = 2

# These decide whether the actions are targets at all. A fault may spoil most episodes, or half of the joints.
_EPISODES_FOR_CONTROL = 50
_RELATED_CORRELATION = 0.7
_TRACKING_ERROR_IN_DEVIATIONS = 0.6
_LEAST_SHARE_OF_EPISODES = 0.25
_MOST_JOINTS_DESCRIBED = 4


class Joints:
    """The joints' readings and targets. Each measure is (joints, episodes) unless it says otherwise.

    Attributes:
        sketch: The episodes.
        pairs: The joints.
        reading: The state of each joint.
        target: The action of each joint.
    """

    def __init__(self, sketch: Sketch, pairs: Pairs) -> None:
        assert sketch.state is not None
        assert sketch.action is not None
        self.sketch = sketch
        self.pairs = pairs
        self.reading = sketch.state.part(pairs.in_state)
        self.target = sketch.action.part(pairs.in_action)

    @cached_property
    def scale(self) -> np.ndarray:
        """(joints, 1) what counts as a large motion, in each joint's unit.

        It is the deviation of the joints that move most, since that of a waiting joint is only tremor.
        """
        deviations = self._deviations
        is_arm = (deviations > 0) & ~self.is_gripper
        reach = np.quantile(deviations[is_arm], _REACH_QUANTILE) if is_arm.any() else 0
        return np.maximum(deviations, reach)[:, None]

    @cached_property
    def own_scale(self) -> np.ndarray:
        """(joints, 1) a large motion for each joint alone. It is less than `scale` in one that makes small motions."""
        return np.maximum(self._deviations[:, None], _LEAST_SHARE_OF_SCALE * self.scale)

    @cached_property
    def _deviations(self) -> np.ndarray:
        return np.sqrt(np.mean(self.target.moments.std**2, axis=1))

    @cached_property
    def is_switched(self) -> np.ndarray:
        """(joints,) which targets have at most two values, such as open and closed, and so are not positions."""
        points = self.target.points
        low = points.min(axis=(1, 2), keepdims=True)
        high = points.max(axis=(1, 2), keepdims=True)
        return ((points == low) | (points == high)).all(axis=(1, 2))

    @cached_property
    def is_gripper(self) -> np.ndarray:
        """(joints,) which joints an object may rightly keep from their targets."""
        return self.pairs.is_gripper | self.is_switched

    @cached_property
    def moves(self) -> np.ndarray:
        """Whether the target moves by more than tremor."""
        return self.target.moments.std > _LEAST_MOTION * self.scale

    @cached_property
    def works(self) -> np.ndarray:
        """Whether the target moves as that of a joint does which takes part in the task."""
        return self.target.moments.std > _WORKING_MOTION * self.scale

    @cached_property
    def errors(self) -> np.ndarray:
        """(joints, episodes, points) the target less the reading."""
        return self.target.points - self.reading.points

    @cached_property
    def rms_error(self) -> np.ndarray:
        """The root of the mean squared error."""
        return root_mean_square(self.errors)

    @cached_property
    def correlation(self) -> np.ndarray:
        """The correlation of the reading with the target, or 0 if either is constant."""
        return np.einsum("jep,jep->je", _unit_deviations(self.target.points), _unit_deviations(self.reading.points))

    @cached_property
    def moves_as_far(self) -> np.ndarray:
        """Whether the reading varies about as much as the target does."""
        return _are_similar(self.reading.moments.std, self.target.moments.std)

    def fault(self, code: str, is_found: np.ndarray, describe: Callable[[int], str], expected: str) -> Fault | None:
        """Make one fault of all the joints and episodes that a mask marks, or None if it marks none."""
        return fault_of_values(code, self.sketch, self.reading, is_found, describe, expected)


def fault_of_values(
    code: str, sketch: Sketch, trace: Trace, is_found: np.ndarray, describe: Callable[[int], str], expected: str
) -> Fault | None:
    """Make one fault of all that a (width, episodes) mask marks, or None if it marks nothing.

    Args:
        code: The finding's code.
        sketch: The episodes.
        trace: The feature at fault.
        is_found: Where the fault is.
        describe: Says what one of the feature's values does, in words that follow its name.
        expected: What was expected.
    """
    places = np.flatnonzero(is_found.any(axis=1)).tolist()
    if not places:
        return None
    found = "; ".join(f"{trace.names[place]} {describe(place)}" for place in places[:_MOST_JOINTS_DESCRIBED])
    if len(places) > _MOST_JOINTS_DESCRIBED:
        found += f"; and {len(places) - _MOST_JOINTS_DESCRIBED} more"
    episodes = sketch.indices[is_found.any(axis=0)]
    names = [trace.names[place] for place in places]
    return Fault(code, found, expected, None, episodes[0], feature=trace.feature, episodes=episodes, dimensions=names)


def commanded_joints(sketch: Sketch, pairs: Pairs) -> Joints | None:
    """Give the joints whose actions are targets for their readings, or None if the robot is driven in another way."""
    stride = -(-len(sketch.indices) // _EPISODES_FOR_CONTROL)
    is_sampled = np.arange(len(sketch.indices)) % stride == 0
    sample = Joints(sketch.only(is_sampled), pairs)

    is_target = ~_has_rate_actions(sample)
    moves = sample.moves & is_target[:, None] & ~sample.is_switched[:, None]
    follows = sample.rms_error < _TRACKING_ERROR_IN_DEVIATIONS * sample.target.moments.std
    if pairs.are_named:
        follows |= _resembles_some_reading(sample)
    is_led = 2 * (follows & moves).sum(axis=0) >= np.maximum(moves.sum(axis=0), 1)
    if is_led.mean() < _LEAST_SHARE_OF_EPISODES:
        return None

    assert sketch.state is not None
    assert sketch.action is not None
    if not pairs.are_named and len(sketch.state.names) != len(sketch.action.names):
        is_target &= follows.any(axis=1)  # The other places may hold different things.
    return Joints(sketch, pairs.only(is_target))


def root_mean_square(points: np.ndarray) -> np.ndarray:
    """Reduce the last axis to the root of its mean square."""
    return np.sqrt(np.einsum("...p,...p->...", points, points) / points.shape[-1])


def _has_rate_actions(joints: Joints) -> np.ndarray:
    """Mark the (joints,) actions that are velocities or steps, though they may have the names of the state."""
    if not joints.reading.whole:
        return np.zeros(len(joints.pairs.names), bool)
    readings = list(joints.reading.whole.values())
    return is_rate(
        np.hstack([rows[:, :-1] for rows in joints.target.whole.values()]),
        np.hstack([rows[:, :-1] for rows in readings]),
        np.hstack([np.diff(rows) for rows in readings]),
    )


def _resembles_some_reading(joints: Joints) -> np.ndarray:
    """Mark the (joints, episodes) targets that have the shape and size of any reading, even if mirrored or swapped."""
    correlations = np.einsum(
        "jep,kep->jke", _unit_deviations(joints.target.points), _unit_deviations(joints.reading.points)
    )
    is_as_large = _are_similar(joints.target.moments.std[:, None], joints.reading.moments.std[None])
    return ((np.abs(correlations) > _RELATED_CORRELATION) & is_as_large).any(axis=1)


def _are_similar(deviations: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (deviations < _SIMILAR_DEVIATION_FACTOR * others) & (others < _SIMILAR_DEVIATION_FACTOR * deviations)


def _unit_deviations(points: np.ndarray) -> np.ndarray:
    """Centre the last axis, and scale it to a length of 1. A constant becomes 0."""
    deviations = points - points[..., :1]
    deviations -= deviations.mean(axis=-1, keepdims=True)
    lengths = np.sqrt(np.einsum("...p,...p->...", deviations, deviations))
    deviations *= np.where(lengths > 0, 1 / lengths, 0)[..., None]
    return deviations
