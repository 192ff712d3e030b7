"""Plants the faults that spoil real recordings in rows: in those of an imitated teleoperator, or in a dataset's."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.synthetic import write_arrays
from manipkit.datasets.reader.opening import open_dataset
from manipkit.datasets.reader.rows import read_blocks

JOINTS = ["shoulder_pan.pos", "shoulder_lift.pos", "elbow_flex.pos", "wrist_flex.pos", "wrist_roll.pos", "gripper.pos"]
REST_POSE = np.array([0, -95, 90, 60, 5, 2])
WORKING_POSE = np.array([0, 10, -5, 55, 10, 20])
SPREAD = np.array([30, 20, 25, 15, 25, 10])
ENCODER_STEP = 360 / 4096


@dataclass
class Rows:
    """The (episodes, frames, joints) states and actions of a dataset."""

    state: np.ndarray
    action: np.ndarray
    names: list[str]
    fps: float

    def write(self, root):
        """Write them as a dataset with true statistics, and give its folder."""
        write_arrays(root, self.state.astype(np.float32), self.action.astype(np.float32), self.names, self.fps)
        return root

    def working_joints(self):
        """List the joints of the arm that move much in most episodes, from the one that moves most."""
        deviations = np.median(np.minimum(self.state.std(axis=1), self.action.std(axis=1)), axis=0)
        is_arm = [not any(word in name.lower() for word in ("grip", "vel", "hand")) for name in self.names]
        deviations = np.where(is_arm, deviations, 0)
        return [joint for joint in np.argsort(-deviations) if deviations[joint] > deviations.max() / 3]


def teleoperated(seed, episodes=12, frames=300, fps=30):
    """Imitate a person who leads an SO-101 from its rest pose through a few poses, and the servos that follow."""
    rng = np.random.default_rng(seed)
    action = np.empty((episodes, frames, len(JOINTS)))
    for episode in action:
        poses = np.vstack([REST_POSE, WORKING_POSE + SPREAD * rng.uniform(-1.5, 1.5, (5, len(JOINTS))), REST_POSE])
        times = np.cumsum([0, *rng.uniform(1, 2, len(poses) - 1)])
        progress = np.interp(np.linspace(0, times[-1], frames), times, np.arange(len(poses)))
        leg = np.minimum(progress.astype(int), len(poses) - 2)
        eased = (1 - np.cos(np.pi * (progress - leg)[:, None])) / 2
        episode[:] = poses[leg] + eased * (poses[leg + 1] - poses[leg])
    action += rng.normal(0, 0.03, action.shape)

    sag = rng.normal(0, 0.7, len(JOINTS))
    state = action.copy()
    for frame in range(1, frames):
        state[:, frame] = state[:, frame - 1] + 0.35 * (action[:, max(frame - 2, 0)] - state[:, frame - 1])
    state, action = (np.round(values / ENCODER_STEP) * ENCODER_STEP for values in (state + sag, action))
    return Rows(state, action, JOINTS, fps)


def recorded(root):
    """Read a dataset's rows, with each episode cut to the length of the shortest."""
    dataset = open_dataset(Path(root))
    length = dataset.episodes.length.min()
    episodes = {dataset.state: [], dataset.action: []}
    for block in read_blocks(dataset, list(episodes)):
        for name, parts in episodes.items():
            parts += [block.values[name][:, start : start + length].T for start in block.starts]
    state, action = (np.array(parts, float) for parts in episodes.values())
    return Rows(state, action, dataset.info.features[dataset.state].dimension_names(state.shape[2]), dataset.fps)


# Each of these changes one joint, or all, of some episodes. `chosen` is a slice of the episodes.


def _stop_reading(rows, chosen, joint, share):
    start = int((1 - share) * rows.state.shape[1])
    rows.state[chosen, start:, joint] = rows.state[chosen, start : start + 1, joint] if start else 0


def _freeze_state(rows, chosen, _, share):
    start = int((1 - share) * rows.state.shape[1])
    rows.state[chosen, start:] = rows.state[chosen, start : start + 1]


def _mirror(rows, chosen, joint, where):
    values = getattr(rows, where.split()[0])
    middle = values[..., joint].mean() if where.endswith("middle") else 0
    values[chosen, :, joint] = 2 * middle - values[chosen, :, joint]


def _swap(rows, chosen, joint, where):
    values = getattr(rows, where)
    other = next(other for other in rows.working_joints() if other != joint)
    values[chosen, :, [joint, other]] = values[chosen, :, [other, joint]]


def _shift_zero(rows, chosen, joint, deviations):
    rows.action[chosen, :, joint] += deviations * rows.state[..., joint].std()


def _scale(rows, chosen, _, factor):
    rows.state[chosen] *= factor
    rows.action[chosen] *= factor


def _wrap(rows, chosen, joint, quantile):
    turn = 360 if np.abs(rows.state).max() > 10 else 2 * np.pi
    values = rows.state[chosen, :, joint]
    values[values > np.quantile(values, quantile, axis=1, keepdims=True)] -= turn


def _wait(rows, chosen, _, seconds, at_end=False):
    """Make the chosen episodes longer by a wait, and the others as long by slowing them down."""
    frames = rows.state.shape[1]
    added = round(seconds * rows.fps)
    padding = ((0, 0), (0, added) if at_end else (added, 0), (0, 0))
    slowed_frames = np.linspace(0, frames - 1, frames + added).round().astype(int)
    state = np.pad(rows.state, padding, "edge")
    action = np.pad(rows.action, padding, "edge")
    if at_end:  # A recording that was cut in mid-motion comes to rest where it was heading.
        state[:, frames:] = action[:, frames:]
    rows.state = rows.state[:, slowed_frames]
    rows.action = rows.action[:, slowed_frames]
    rows.state[chosen] = state[chosen]
    rows.action[chosen] = action[chosen]


def _wait_at_end(rows, chosen, joint, seconds):
    _wait(rows, chosen, joint, seconds, at_end=True)


def _limit(rows, chosen, joint, share):
    values = rows.state[chosen, :, joint]
    # The limit lies on the side on which the joint works, and not where it rests.
    side = 1 if values.mean() > values[:, 0].mean() else -1
    values[:] = side * np.minimum(side * values, np.quantile(side * values, 1 - share))


def _delay(rows, chosen, joint, seconds):
    source = np.maximum(np.arange(rows.state.shape[1]) - round(seconds * rows.fps), 0)
    rows.state[chosen, :, joint] = rows.state[chosen, :, joint][:, source]


def _add_dimension(rows, values):
    rows.state = np.dstack([rows.state, values])
    rows.action = np.dstack([rows.action, values])
    rows.names = [*rows.names, "rail.pos"]


def _rarely_move(rows, _, __, share):
    values = np.zeros(rows.state.shape[:2])
    count = max(round(share * values.size), 5)
    values.flat[20 : 20 + count] = np.sin(np.linspace(0, np.pi, count)) * rows.state.std() / 3
    _add_dimension(rows, values)


def _tremble(rows, _, __, deviation):
    noise = np.random.default_rng(0).normal(size=rows.state.shape[:2])
    _add_dimension(rows, rows.state.std() * (1 + deviation * noise))


@dataclass(frozen=True)
class RowFault:
    """One kind of fault."""

    description: str
    code: str
    change: Callable
    strengths: tuple
    """What `change` takes last, from the weakest to the strongest where they have an order."""
    scopes: tuple = ("one episode", "all episodes")
    names_joint: bool = True

    def plant(self, rows, strength, scope, joint):
        """Give a copy of the rows that has the fault, and the episodes that it is in."""
        rows = copy.deepcopy(rows)
        count = len(rows.state)
        chosen = {"one episode": slice(1, 2), "a third": slice(count - count // 3, count), "all episodes": slice(count)}
        self.change(rows, chosen[scope], joint, strength)
        return rows, range(count)[chosen[scope]]


_SOME = ("one episode", "a third")
_ALL = ("all episodes",)
ROW_FAULTS = [
    RowFault("A joint reads a constant", "joint-constant", _stop_reading, (0.6, 1)),
    RowFault("The state is frozen", "state-frozen", _freeze_state, (0.5, 0.75, 1), _SOME, False),
    RowFault("A sign is mirrored", "joint-mirrored", _mirror, ("state", "action", "action about its middle")),
    RowFault("Two joints are swapped", "joint-swapped", _swap, ("state", "action")),
    RowFault("The zeros differ", "joint-offset", _shift_zero, (0.5, -1, 3)),
    RowFault(
        "Episodes are in other units", "episode-units", _scale, (np.pi / 180, 10, 180 / np.pi, 1000), _SOME, False
    ),
    RowFault("A reading wraps", "joint-wraps", _wrap, (0.95, 0.7, 0.4)),
    RowFault("The start is idle", "idle-start", _wait, (2, 3, 5), names_joint=False),
    RowFault("The end is idle", "idle-end", _wait_at_end, (2, 3, 5), names_joint=False),
    RowFault("A joint sits at its limit", "joint-at-limit", _limit, (0.4, 0.55, 0.7), _ALL),
    RowFault("A joint lags", "joint-lags", _delay, (0.2, 0.4, 0.8), _ALL),
    RowFault("Normalising blows a value up", "normalised-outliers", _rarely_move, (0.008, 0.002, 0.0005), _ALL, False),
    RowFault("A dimension only trembles", "normalised-constant", _tremble, (1e-4, 1e-6, 0), _ALL, False),
]
