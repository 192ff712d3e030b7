"""Heuristics on how actions and states move. Distances are in standard deviations of the state."""

import math

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.validation.rows import Rows, inverse_spread, spread_of

MOVED = 0.5
_SHORTEST = 8  # Frames. Fewer show no trend.


def check_motion(dataset: Dataset, rows: Rows) -> None:
    if dataset.state is None or dataset.state not in rows.values:
        return
    motion = _Motion(rows, dataset.state, dataset.fps)
    motion.check_resets()
    if dataset.action in rows.values:
        motion.check_actions(dataset.action)


def check_done_flags(rows: Rows) -> None:
    if "next.done" in rows.values and len(done := rows.values["next.done"][0]) > 1:
        goes_on = np.flatnonzero((done[:-1] == 1) & (done[1:] == 0) & (rows.frames[1:] > 0))
        rows.flag("episode-reset", goes_on, lambda _: ("true, and then false", "the episode to end"), "next.done")


class _Motion:
    def __init__(self, rows: Rows, name: str, fps: float) -> None:
        self._rows, self._name, self._fps = rows, name, fps
        self._state, self._scale = rows.values[name].astype(np.float32, copy=False), inverse_spread(rows, name)
        # Column t is the step into row t. It is zero where an episode starts, and in a last column beyond the end.
        self._steps = np.zeros((len(self._state), rows.bounds[-1] + 1), np.float32)
        np.subtract(self._state[:, 1:], self._state[:, :-1], out=self._steps[:, 1:-1])
        self._steps[:, rows.starts] = 0
        self._steps *= self._scale
        if np.isnan(rows.moments(name).mean).any():
            np.nan_to_num(self._steps, copy=False)
        # An idle joint's flicker, or a force reading, spans its own deviation at every step. That is no motion.
        variance = np.nansum((rows.moments(name).std * self._scale) ** 2 * rows.lengths, axis=1)
        is_noise = np.einsum("dt,dt->d", self._steps, self._steps) > 0.8 * variance
        self._moves = np.where(is_noise & ~is_noise[self._scale[:, 0] > 0].all(), 0, self._scale[:, 0])

    def check_resets(self) -> None:
        """Most dimensions jump at once, by far more than in the steps around and in the episode at large."""
        rows, steps = self._rows, self._steps
        squares = np.einsum("dt,dt->t", steps, steps)
        jumps = 1 + np.flatnonzero(squares[1:-1] > np.maximum(9 * np.maximum(squares[:-2], squares[2:]), 1))
        episodes = rows.episode_of(jumps)
        usual = (rows.sums(squares[:-1])[episodes] - squares[jumps]) / rows.lengths[episodes]
        size, around = np.abs(steps[:, jumps]), np.maximum(np.abs(steps[:, jumps - 1]), np.abs(steps[:, jumps + 1]))
        before, after = self._state[:, jumps - 1], self._state[:, jumps]
        # A quaternion that changes sign, or an angle that wraps, has not moved.
        flipped = (np.abs(before + after) * self._scale < around + 0.02).sum(axis=0) >= 4
        wrapped = np.abs(np.abs(after - before)[..., None] / [math.tau, 360] - 1).min(axis=-1) < 0.05
        jumped = (size > 0.3) & (size > 2 * around) & ~wrapped
        moments = rows.moments(self._name)
        varying = (moments.max - moments.min) * self._scale > 0.3
        for place in np.flatnonzero((squares[jumps] > 9 * usual) & ~flipped & (rows.lengths[episodes] >= _SHORTEST)):
            row, own = jumps[place], self._state[:, rows.rows(episodes[place])]
            # A dimension that only ever snaps between two values, as a gripper does, is no witness.
            snaps = ((own == own.min(axis=1, keepdims=True)) | (own == own.max(axis=1, keepdims=True))).all(axis=1)
            counts = ~snaps & (self._moves > 0)
            dimensions, witnesses = (varying[:, episodes[place]] & counts).sum(), jumped[:, place] & counts
            # Among a few dimensions one will do.
            travels = np.abs(steps[:, rows.rows(episodes[place])].clip(-0.5, 0.5)).sum(axis=1) > 2
            alone = dimensions <= 3 and (witnesses & travels & (size[:, place] > 1)).any()
            if alone or witnesses.sum() > max(dimensions / 2, 1):
                found = f"a jump of {math.sqrt(squares[row]):.1f} standard deviations"
                rows.add("episode-reset", row, found, "a step like those around it", self._name)

    def check_actions(self, name: str) -> None:
        action = self._rows.values[name].astype(np.float32, copy=False)
        tracked = self._tracked(name, action)
        self._check_frozen(name, action, tracked)
        if tracked.size:
            self._check_stuck(name, tracked)
            self._check_lag(name, action, tracked)

    def _tracked(self, name: str, action: np.ndarray) -> np.ndarray:
        """The dimensions in which the action is a target for the state: alike in place and size, and correlated."""
        shared, stride = min(len(action), len(self._state)), max(action.shape[1] // 2000, 1)
        (mean, std), (state_mean, state_std) = (
            np.array(spread_of(self._rows, each))[:, :shared] for each in (name, self._name)
        )
        products = (action[:shared, ::stride] - mean) * (self._state[:shared, ::stride] - state_mean)
        correlation = np.nansum(products, axis=1, keepdims=True) / (products.shape[1] * std * state_std)
        alike = (np.abs(mean - state_mean) < state_std) & (np.abs(np.log2(std / state_std)) < 1)
        return np.flatnonzero(alike & (correlation > 0.2))

    def _check_frozen(self, name: str, action: np.ndarray, tracked: np.ndarray) -> None:
        rows = self._rows
        changed = np.ones(rows.bounds[-1] + 1, bool)
        changed[1:-1] = (action[:, 1:] != action[:, :-1]).any(axis=0)
        changed[rows.starts] = True
        edges = np.flatnonzero(changed)
        long = np.flatnonzero(np.diff(edges) >= max(_SHORTEST, self._fps))
        for start, stop in zip(edges[long].tolist(), edges[long + 1].tolist(), strict=True):
            # By the second half of the stretch, a robot that holds at its goal has settled.
            if not (np.ptp(self._state[:, (start + stop) // 2 : stop], axis=1) * self._moves > MOVED).any():
                continue
            if tracked.size:
                # One that is still on its way to a far target only ever gets nearer.
                offset = (
                    np.abs(self._state[tracked, start:stop] - action[tracked, start, None]) * self._moves[tracked, None]
                )
                suspect = (offset - np.minimum.accumulate(offset, axis=1)).max() > MOVED
            else:
                # One speed, asked for all along, rightly takes a robot steadily one way.
                path = self._state[:, start:stop] * self._moves[:, None]
                turns_back = (np.ptp(path, axis=1) - np.abs(path[:, -1] - path[:, 0])).max() > MOVED / 2
                is_long = 2 * (stop - start) >= rows.lengths[rows.episode_of(np.array(start))]
                suspect = is_long and (turns_back or not action[:, start].any())
            if suspect:
                rows.add("action-frozen", start, f"one action for {stop - start} frames", "the state to settle", name)

    def _check_stuck(self, name: str, tracked: np.ndarray) -> None:
        """One joint's target never changes in an episode, though the others' do and the joint goes to and fro."""
        rows, action = self._rows, self._rows.moments(name)
        constant, state = action.min == action.max, rows.moments(self._name)
        stuck = constant[tracked] & ~constant.all(axis=0) & ((state.std * self._moves[:, None])[tracked] > MOVED)
        for place, episode in np.argwhere(stuck & (rows.lengths >= _SHORTEST)).tolist():
            element, own = tracked[place], rows.rows(episode)
            offset = np.abs(self._state[element, own] - action.min[element, episode]) * self._scale[element]
            if (offset - np.minimum.accumulate(offset)).max() > MOVED:
                found = f"element {element} constant for the whole episode"
                rows.add("action-frozen", own.start, found, "the state to settle", name)

    def _check_lag(self, name: str, action: np.ndarray, tracked: np.ndarray) -> None:
        """A target lies ahead of the state. Where it lies behind, the lag that fits best is looked for."""
        rows = self._rows
        chosen = slice(len(tracked)) if tracked[-1] == len(tracked) - 1 else tracked  # A slice copies nothing.
        action, state, steps, scale = action[chosen], self._state[chosen], self._steps[chosen, :-1], self._scale[chosen]
        offset = action - state
        offset *= scale
        along, offsets, paces = (
            rows.sums(np.einsum("dt,dt->t", a, b)) for a, b in ((offset, steps), (offset, offset), (steps, steps))
        )
        for episode in np.flatnonzero((offsets == 0) & (paces > 0)).tolist():
            rows.add("action-is-state", rows.starts[episode], "equal values", "a target, or the next state", name)
        for episode in np.flatnonzero((along < -0.3 * np.sqrt(offsets * paces)) & (rows.lengths >= _SHORTEST)).tolist():
            own = rows.rows(episode)
            if lag := self._best_lag(action[:, own] * scale, state[:, own] * scale):
                found = f"the state of {lag} frame{'s' * (lag > 1)} before"
                rows.add("action-trails", own.start, found, "a target for the frames to come", name)

    def _best_lag(self, action: np.ndarray, state: np.ndarray) -> int:
        """By how many frames the action trails, if it clearly does."""
        reach = min(max(round(self._fps), 5), 30, state.shape[1] // 4)
        middle = action[:, reach:-reach]
        errors = np.array(
            [(middle - state[:, shift : shift + middle.shape[1]]).var(axis=1).sum() for shift in range(2 * reach + 1)]
        )
        best = int(errors.argmin())
        clear = errors[best] < 0.5 * min(errors[reach:].min(), 0.5 * middle.var(axis=1).sum())
        return reach - best if clear else 0
