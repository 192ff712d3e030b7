"""Judges the robot's joints and episodes from the sketch of the whole dataset.

One fault has many symptoms: a mirrored joint is also far from its target. So the checks run from the most specific to
the least, and each leaves out the joints and episodes that an earlier one has explained.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.runtime.findings import Findings
from manipkit.validation.content import calibration, stuck
from manipkit.validation.content.idle import IdleTime, measure_idle_time, report_idle_time
from manipkit.validation.content.joints import Joints, commanded_joints
from manipkit.validation.content.lag import measure_lags
from manipkit.validation.content.normalising import check_normalising
from manipkit.validation.content.pairing import Pairs
from manipkit.validation.content.sketch import Sketch
from manipkit.validation.content.units import find_other_units
from manipkit.validation.row_sample import RowSample

_CAUSES = ("episode-units", "state-frozen", "joint-constant", "joint-swapped", "joint-mirrored", "joint-wraps")
# The checks of single steps may take one of those causes for one of these.
_SYMPTOMS = ("action-frozen", "action-trails", "episode-reset")


@dataclass(frozen=True)
class RobotMeasures:
    """What the checks measured, which a report shows. It covers the episodes that are in the usual units."""

    sketch: Sketch
    idle: IdleTime
    joints: Joints | None
    """The joints, if the actions are their targets."""
    lags_s: np.ndarray | None
    """(joints,) how long each joint takes to follow its target, or NaN where that is unknown."""


def check_robot(dataset: Dataset, sketch: Sketch, sample: RowSample, findings: Findings) -> RobotMeasures:
    """Run the checks that compare each episode and each joint with the others."""
    joints = _commanded_joints(dataset, sketch)
    # The size of a velocity tells how brisk an episode is, and not its unit.
    other_units = find_other_units(sketch, sketch.traces if joints else sketch.traces[:1])
    if other_units is not None:
        findings.add_fault(other_units)
        findings.withdraw(["joint-wraps"], set(other_units.episodes))  # A full turn is known by its size.
        sketch = sketch.only(~np.isin(sketch.indices, list(other_units.episodes)))
        joints = _commanded_joints(dataset, sketch)
    findings.checked += ["units", "idle time", "normalising"]

    is_frozen = _find_frozen_states(sketch, joints, findings)
    lags_s = None
    if joints is not None:
        lags_s = _JointCheck(joints, is_frozen, findings).run()
        findings.checked.append("joints against their targets")
    elif sketch.state and sketch.action:
        findings.skipped["joints against their targets"] = "the actions are not targets for the state"
    findings.withdraw(_SYMPTOMS, findings.episodes_with(*_CAUSES))

    idle = measure_idle_time(sketch)
    report_idle_time(sketch, idle, findings)
    if other_units is None:
        explained = [name for finding in findings if finding.code in _CAUSES for name in finding.dimensions]
        for trace in sketch.traces:
            check_normalising(sketch, trace, sample.values(trace.feature), explained, findings)
    return RobotMeasures(sketch, idle, joints, lags_s)


def _commanded_joints(dataset: Dataset, sketch: Sketch) -> Joints | None:
    if sketch.state is None or sketch.action is None:
        return None
    features = dataset.info.features
    return commanded_joints(sketch, Pairs.of_features(features[sketch.state.feature], features[sketch.action.feature]))


def _find_frozen_states(sketch: Sketch, joints: Joints | None, findings: Findings) -> np.ndarray:
    """Report the episodes whose whole state stands still while the action moves, and give their (episodes,) mask."""
    if sketch.state is None or sketch.action is None:
        return np.zeros(len(sketch.indices), bool)
    state = sketch.state.moments
    action = sketch.action.moments
    action_ranges = action.max - action.min
    is_commanded = (action_ranges > 0.1 * action_ranges.max(axis=1, keepdims=True)).any(axis=0)
    is_frozen = (state.min == state.max).all(axis=0) & is_commanded
    if joints is not None:
        is_constant = stuck.is_constant(joints)
        is_still = (state.std[joints.pairs.in_state] < 0.1 * joints.target.moments.std) | ~joints.moves
        is_frozen |= stuck.all_stall(joints) | (is_still.all(axis=0) & (is_constant.sum(axis=0) > 1))
    if is_frozen.any():
        episodes = sketch.indices[is_frozen]
        found = "the same state while the action moves"
        findings.add(
            "state-frozen", found, "it to follow", feature=sketch.state.feature, episode=episodes[0], episodes=episodes
        )
    return is_frozen


class _JointCheck:
    """Reports each joint of each episode under the first fault that explains it."""

    def __init__(self, joints: Joints, is_frozen: np.ndarray, findings: Findings) -> None:
        self._joints = joints
        self._findings = findings
        self._is_open = np.tile(~is_frozen, (len(joints.pairs.names), 1))
        for finding in findings:
            if finding.code == "joint-wraps":
                is_named = np.isin(joints.reading.names, finding.dimensions) | np.isin(
                    joints.target.names, finding.dimensions
                )
                self._is_open[is_named] = False

    def run(self) -> np.ndarray:
        """Run the checks, and give each joint's (joints,) lag in seconds."""
        joints = self._joints
        names = joints.pairs.names

        places = calibration.swapped_places(joints)
        self._report(
            "joint-swapped",
            places >= 0,
            lambda joint, episodes: f"in the place of {names[np.bincount(places[joint, episodes]).argmax()]}",
            "each joint under its own name",
        )
        self._report(
            "joint-mirrored", calibration.is_mirrored(joints), lambda *_: "moving against its action", "it to follow"
        )

        is_constant = stuck.is_constant(joints)
        stalls, stalls_short_of_limit = stuck.stalls(joints)
        shares = stuck.share_at_limit(joints)
        # A reading that dies may happen to do so at its extreme, so the joint's other episodes decide.
        is_dying = stalls_short_of_limit.sum(axis=1) > (shares > 0).sum(axis=1) / 2
        shares[is_dying] = 0
        self._report(
            "joint-at-limit",
            shares > 0,
            lambda joint, episodes: f"at its limit for {shares[joint, episodes].mean():.0%} of the time",
            "room to move",
        )
        # A joint that meets its limit in some episodes may stall at it for less long in others.
        self._is_open[(shares > 0).any(axis=1)] = False
        last_readings = joints.reading.points[..., -1]
        self._report(
            "joint-constant",
            is_constant | stalls,
            lambda joint, episodes: f"standing at {last_readings[joint, episodes][0]:.4g} while its action moves",
            "it to follow",
        )

        # Where the action is at fault, any joint may be far from it.
        self._is_open[:, np.isin(joints.sketch.indices, list(self._findings.episodes_with(*_SYMPTOMS)))] = False
        lags = measure_lags(joints, self._is_open)
        usual_s = np.nanmedian(np.where(lags.is_late.any(axis=1), np.nan, lags.seconds)) if lags.is_late.any() else 0
        self._report(
            "joint-lags",
            lags.is_late,
            lambda joint, _: f"{lags.seconds[joint]:.2f} s behind its action",
            f"about {usual_s:.2f} s, as in the other joints",
        )
        offsets = calibration.offsets(joints)
        self._report(
            "joint-offset",
            offsets != 0,
            lambda joint, episodes: f"with its action {np.median(offsets[joint, episodes]):+.3g} from its state",
            "the same zero in both",
        )
        return lags.seconds

    def _report(
        self, code: str, is_found: np.ndarray, describe: Callable[[int, np.ndarray], str], expected: str
    ) -> None:
        """Report what is not yet explained of a (joints, episodes) mask. `describe` takes a joint and its mask."""
        is_found = is_found & self._is_open
        fault = self._joints.fault(code, is_found, lambda joint: describe(joint, is_found[joint]), expected)
        if fault is not None:
            self._findings.add_fault(fault)
            self._is_open &= ~is_found
