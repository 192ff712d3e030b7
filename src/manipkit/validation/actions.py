"""Finds actions that cannot have caused the state's motion: they are frozen, lag behind the state, or copy it.

All distances are in standard deviations of the state. A *tracked* dimension is one in which the action is a target
for the state, such as a joint position.
"""

import numpy as np

from manipkit.validation.state_motion import MIN_TREND_FRAMES, MOVEMENT_THRESHOLD, StateMotion

_ROWS_SAMPLED_FOR_CORRELATION = 2000
_MIN_TRACKING_CORRELATION = 0.2

# A lag is looked for if the cosine between the state's steps and the direction to its targets is below this.
_LAGGING_COSINE = -0.3
# The search covers one second each way, within these limits in frames.
_MIN_LAG_SEARCHED = 5
_MAX_LAG_SEARCHED = 30


def check_actions(motion: StateMotion, name: str, fps: float) -> None:
    """Compare the action feature `name` with the motion of the state, in a block recorded at `fps` rows a second."""
    check = _ActionCheck(motion, name, fps)
    check.check_frozen_action()
    if check.tracked.size > 0:
        check.check_frozen_dimensions()
        check.check_alignment()


class _ActionCheck:
    def __init__(self, motion: StateMotion, name: str, fps: float) -> None:
        self._motion = motion
        self._block = motion.block
        self._name = name
        self._fps = fps
        self._action = motion.block.values[name].astype(np.float32, copy=False)
        self.tracked = self._find_tracked_dimensions()

    def check_frozen_action(self) -> None:
        """Report runs of a second or more in which the whole action stays the same, but the state moves on."""
        block = self._block
        starts_a_run = np.ones(block.total_rows + 1, bool)
        starts_a_run[1:-1] = (self._action[:, 1:] != self._action[:, :-1]).any(axis=0)
        starts_a_run[block.starts] = True
        run_bounds = np.flatnonzero(starts_a_run)
        long_runs = np.flatnonzero(np.diff(run_bounds) >= max(MIN_TREND_FRAMES, self._fps))

        for start, stop in zip(run_bounds[long_runs].tolist(), run_bounds[long_runs + 1].tolist(), strict=True):
            if not self._constant_action_explains_motion(start, stop):
                found = f"the same action for {stop - start} frames"
                block.report("action-frozen", start, found, "the state to settle", self._name)

    def check_frozen_dimensions(self) -> None:
        """Report a joint whose target never changes in an episode, though other targets do and it moves to and fro."""
        block = self._block
        motion = self._motion
        action_moments = block.moments(self._name)
        is_constant = action_moments.min == action_moments.max
        another_target_changes = ~is_constant.all(axis=0)
        state_moves = block.moments(motion.name).std * motion.motion_scale[:, None] > MOVEMENT_THRESHOLD

        is_suspect = is_constant[self.tracked] & another_target_changes & state_moves[self.tracked]
        is_suspect &= block.lengths >= MIN_TREND_FRAMES
        for position, episode in np.argwhere(is_suspect).tolist():
            dimension = self.tracked[position]
            rows = block.rows(episode)
            target = action_moments.min[dimension, episode]
            distance = np.abs(motion.state[dimension, rows] - target) * motion.scale[dimension]
            if _moves_away(distance):
                found = f"element {dimension} constant for the whole episode"
                block.report("action-frozen", rows.start, found, "the state to settle", self._name)

    def check_alignment(self) -> None:
        """Report episodes whose targets equal the state or lie behind it. A target should lie ahead of the state."""
        block = self._block
        dimensions = _as_slice_if_leading(self.tracked)
        action = self._action[dimensions]
        state = self._motion.state[dimensions]
        steps = self._motion.steps[dimensions, :-1]
        scale = self._motion.scale[dimensions]

        to_target = action - state
        to_target *= scale
        alignment = block.sum_per_episode(np.einsum("dt,dt->t", to_target, steps))
        squared_distances = block.sum_per_episode(np.einsum("dt,dt->t", to_target, to_target))
        squared_steps = block.sum_per_episode(np.einsum("dt,dt->t", steps, steps))

        copies_state = (squared_distances == 0) & (squared_steps > 0)
        for episode in np.flatnonzero(copies_state).tolist():
            expected = "a target, or the next state"
            block.report("action-is-state", block.starts[episode], "equal values", expected, self._name)

        target_is_behind = alignment < _LAGGING_COSINE * np.sqrt(squared_distances * squared_steps)
        for episode in np.flatnonzero(target_is_behind & (block.lengths >= MIN_TREND_FRAMES)).tolist():
            rows = block.rows(episode)
            lag = _find_lag(action[:, rows] * scale, state[:, rows] * scale, self._fps)
            if lag > 0:
                found = f"the state of {lag} {'frames' if lag > 1 else 'frame'} before"
                block.report("action-trails", rows.start, found, "a target for the frames to come", self._name)

    def _find_tracked_dimensions(self) -> np.ndarray:
        """Find the dimensions in which the action and the state correlate, and have a similar mean and deviation."""
        state = self._motion.state
        shared = slice(min(len(self._action), len(state)))
        action_mean, action_std = self._block.mean_and_std(self._name)
        state_mean, state_std = self._block.mean_and_std(self._motion.name)

        stride = max(self._block.total_rows // _ROWS_SAMPLED_FOR_CORRELATION, 1)
        centered_action = self._action[shared, ::stride] - action_mean[shared]
        centered_state = state[shared, ::stride] - state_mean[shared]
        _, samples = centered_action.shape
        sum_of_products = np.nansum(centered_action * centered_state, axis=1, keepdims=True)
        correlation = sum_of_products / (samples * action_std[shared] * state_std[shared])

        means_are_close = np.abs(action_mean[shared] - state_mean[shared]) < state_std[shared]
        stds_within_factor_two = np.abs(np.log2(action_std[shared] / state_std[shared])) < 1
        return np.flatnonzero(means_are_close & stds_within_factor_two & (correlation > _MIN_TRACKING_CORRELATION))

    def _constant_action_explains_motion(self, start: int, stop: int) -> bool:
        """Tell whether the state moves in these rows as it could under the one action that they all have."""
        state = self._motion.state
        scale = self._motion.motion_scale

        # A robot that holds at its target has settled by the second half of the run.
        late_extent = np.ptp(state[:, (start + stop) // 2 : stop], axis=1) * scale
        if not (late_extent > MOVEMENT_THRESHOLD).any():
            return True

        if self.tracked.size > 0:
            # A robot that is still on its way to a distant target only ever gets nearer.
            target = self._action[self.tracked, start, None]
            distance = np.abs(state[self.tracked, start:stop] - target) * scale[self.tracked, None]
            return not _moves_away(distance)

        # The action may be a velocity, so only a run of half the episode or more is judged.
        episode_length = self._block.lengths[self._block.episode_of(np.array(start))]
        if 2 * (stop - start) < episode_length:
            return True

        # A constant velocity takes the robot steadily one way, unless it is zero.
        path = state[:, start:stop] * scale[:, None]
        backtracking = np.ptp(path, axis=1) - np.abs(path[:, -1] - path[:, 0])
        turns_back = backtracking.max() > MOVEMENT_THRESHOLD / 2
        return bool(self._action[:, start].any()) and not turns_back


def _moves_away(distance: np.ndarray) -> bool:
    """Tell whether a (..., frames) distance to a target ever grows clearly beyond its smallest value so far."""
    closest_so_far = np.minimum.accumulate(distance, axis=-1)
    return (distance - closest_so_far).max() > MOVEMENT_THRESHOLD


def _as_slice_if_leading(dimensions: np.ndarray) -> slice | np.ndarray:
    """Turn the sorted indices 0 to n - 1 into a slice, because indexing with a slice copies nothing."""
    if dimensions[-1] == len(dimensions) - 1:
        return slice(len(dimensions))
    return dimensions


def _find_lag(action: np.ndarray, state: np.ndarray, fps: float) -> int:
    """Return the number of frames by which the action clearly lags behind the state, or 0 if it does not.

    Args:
        action: (tracked dimensions, frames) actions of one episode, in standard deviations of the state.
        state: The episode's states, in the same shape and units.
        fps: The rows in a second.
    """
    _, frames = state.shape
    max_lag = min(max(round(fps), _MIN_LAG_SEARCHED), _MAX_LAG_SEARCHED, frames // 4)
    middle_actions = action[:, max_lag:-max_lag]
    _, compared_frames = middle_actions.shape

    # Entry i compares each action with the state `max_lag - i` frames before it. The variance ignores a fixed offset.
    errors = []
    for start in range(2 * max_lag + 1):
        shifted_states = state[:, start : start + compared_frames]
        errors.append((middle_actions - shifted_states).var(axis=1).sum())
    best = int(np.argmin(errors))

    # The lag must fit twice as well as the same or any later state, and explain most of the action's variance.
    best_error_without_lag = np.min(errors[max_lag:])
    action_variance = middle_actions.var(axis=1).sum()
    is_clear = errors[best] < 0.5 * min(best_error_without_lag, 0.5 * action_variance)
    return max_lag - best if is_clear else 0
