"""Finds actions that cannot have caused the state's motion: they are frozen, lag behind the state, or copy it.

All distances are in standard deviations of the state. A *tracked* dimension is one in which the action is a target
for the state, such as a joint position. A *driven* dimension is one whose rate of change an action sets.
"""

from functools import cached_property

import numpy as np

from manipkit.validation.content.pairing import Pairs, is_rate
from manipkit.validation.content.state_motion import MIN_TREND_FRAMES, MOVEMENT_THRESHOLD, StateMotion

_ROWS_SAMPLED_FOR_CORRELATION = 2000
_MIN_TRACKING_CORRELATION = 0.2
_MIN_DRIVING_COSINE = 0.7
_MIN_STEADY_SHARE = 0.9
_MOST_DIMENSIONS_COMPARED = 64
# A commanded velocity takes effect within a step, which no joint's position does in most of its large moves.
_MAX_VELOCITY_ERROR = 0.3

# A lag is looked for if the cosine between the state's steps and the direction to its targets is below this.
_LAGGING_COSINE = -0.3
# The search covers one second each way, within these limits in frames.
_MIN_LAG_SEARCHED = 5
_MAX_LAG_SEARCHED = 30


class ActionCheck:
    """Compares an action feature with the motion of the state, in one block.

    Attributes:
        targets: The pairs whose action is no rate, whether or not the state follows it.
    """

    def __init__(self, motion: StateMotion, name: str, pairs: Pairs, fps: float) -> None:
        self._motion = motion
        self._block = motion.block
        self._name = name
        self._fps = fps
        self._action = motion.block.values[name].astype(np.float32, copy=False)

        stride = max(self._block.total_rows // _ROWS_SAMPLED_FOR_CORRELATION, 1)
        self._sampled_action = self._action[:, ::stride].copy()
        self._sampled_state = motion.state[:, ::stride].copy()
        self._sampled_next_steps = motion.steps[:, 1::stride].copy()
        in_state = pairs.in_state
        is_target = ~is_rate(
            self._sampled_action[pairs.in_action], self._sampled_state[in_state], self._sampled_next_steps[in_state]
        )
        self.targets = pairs.only(is_target)
        self._tracked = self.targets.only(self._is_tracked(self.targets))

    def run(self) -> None:
        """Report actions that are frozen, that lag behind the state, or that copy it."""
        self._check_frozen_action()
        if self._tracked.names:
            self._check_frozen_dimensions()
            self._check_alignment()

    def commanded_velocities(self) -> np.ndarray:
        """Mark the (width,) dimensions of the state that repeat an action, while others move on at such a pace."""
        is_velocity = np.zeros(len(self._sampled_state), bool)
        if len(self._tracked.names) == np.count_nonzero(self._motion.scale):
            return is_velocity
        compared = slice(_MOST_DIMENSIONS_COMPARED)
        next_state = self._sampled_state + self._sampled_next_steps / self._motion.scale
        misses = np.nan_to_num(next_state[compared, None] - self._sampled_action[None, compared])
        errors = np.sqrt(np.mean(misses**2, axis=2)) * self._motion.scale[compared]
        repeats_action = (errors < _MAX_VELOCITY_ERROR).any(axis=1)

        # The rest of the state must then stand still when these are zero, and move when they are not.
        pace = np.linalg.norm(np.nan_to_num(next_state * self._motion.scale)[compared][repeats_action], axis=0)
        others = np.abs(self._sampled_next_steps[compared][~repeats_action]).clip(0, MOVEMENT_THRESHOLD)
        cosines = others @ pace / (np.linalg.norm(others, axis=1) * np.linalg.norm(pace))
        is_velocity[compared] = repeats_action & (cosines > _MIN_DRIVING_COSINE).any()
        return is_velocity

    def _check_frozen_action(self) -> None:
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

    def _check_frozen_dimensions(self) -> None:
        """Report a joint whose target never changes in an episode, though other targets do and it moves to and fro."""
        block = self._block
        motion = self._motion
        action_moments = block.moments(self._name)
        is_constant = action_moments.min == action_moments.max
        another_target_changes = ~is_constant.all(axis=0)
        state_moves = block.moments(motion.name).std * motion.motion_scale[:, None] > MOVEMENT_THRESHOLD

        tracked = self._tracked
        is_suspect = is_constant[tracked.in_action] & another_target_changes & state_moves[tracked.in_state]
        is_suspect &= block.lengths >= MIN_TREND_FRAMES
        for joint, episode in np.argwhere(is_suspect).tolist():
            dimension = tracked.in_state[joint]
            rows = block.rows(episode)
            target = action_moments.min[tracked.in_action[joint], episode]
            distance = np.abs(motion.state[dimension, rows] - target) * motion.scale[dimension]
            if _moves_away(distance):
                found = f"{tracked.names[joint]} constant for the whole episode"
                block.report("action-frozen", rows.start, found, "the state to settle", self._name)

    def _check_alignment(self) -> None:
        """Report episodes whose targets equal the state or lie behind it. A target should lie ahead of the state."""
        block = self._block
        dimensions = _as_slice_if_leading(self._tracked.in_state)
        action = self._action[_as_slice_if_leading(self._tracked.in_action)]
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

    def _is_tracked(self, pairs: Pairs) -> np.ndarray:
        """Mark the (pairs,) whose action and state correlate, and have a similar mean and deviation."""
        action_mean, action_std = (each[pairs.in_action] for each in self._block.mean_and_std(self._name))
        state_mean, state_std = (each[pairs.in_state] for each in self._block.mean_and_std(self._motion.name))

        centered_action = self._sampled_action[pairs.in_action] - action_mean
        centered_state = self._sampled_state[pairs.in_state] - state_mean
        _, samples = centered_action.shape
        sum_of_products = np.nansum(centered_action * centered_state, axis=1, keepdims=True)
        correlation = sum_of_products / (samples * action_std * state_std)

        means_are_close = np.abs(action_mean - state_mean) < state_std
        stds_within_factor_two = np.abs(np.log2(action_std / state_std)) < 1
        return (means_are_close & stds_within_factor_two & (correlation > _MIN_TRACKING_CORRELATION)).ravel()

    @cached_property
    def _driven_dimensions(self) -> np.ndarray:
        actions = np.nan_to_num(self._sampled_action[:_MOST_DIMENSIONS_COMPARED])
        steps = self._sampled_next_steps
        cosines = steps @ actions.T / np.outer(np.linalg.norm(steps, axis=1), np.linalg.norm(actions, axis=1))
        return np.flatnonzero((np.abs(cosines) > _MIN_DRIVING_COSINE).any(axis=1))

    def _constant_action_explains_motion(self, start: int, stop: int) -> bool:
        """Tell whether the state moves in these rows as it could under the one action that they all have."""
        state = self._motion.state
        scale = self._motion.motion_scale

        # A robot that holds at its target has settled by the second half of the run.
        late_extent = np.ptp(state[:, (start + stop) // 2 : stop], axis=1) * scale
        if not (late_extent > MOVEMENT_THRESHOLD).any():
            return True

        if self._tracked.names:
            # A robot that is still on its way to a distant target only ever gets nearer.
            dimensions = self._tracked.in_state
            target = self._action[self._tracked.in_action, start, None]
            distance = np.abs(state[dimensions, start:stop] - target) * scale[dimensions, None]
            return not _moves_away(distance)

        # The action may be a velocity, so only a run of half the episode or more is judged.
        episode_length = self._block.lengths[self._block.episode_of(np.array(start))]
        if 2 * (stop - start) < episode_length:
            return True

        if len(self._driven_dimensions) and self._action[:, start].any():
            # What the action drives must go steadily one way. The rest may turn, as a car's place does.
            steps = self._motion.steps[self._driven_dimensions, start + 1 : stop]
            shares = np.abs(steps.sum(axis=1)) / np.abs(steps).sum(axis=1)
            return not ((shares < _MIN_STEADY_SHARE) & (np.abs(steps).sum(axis=1) > MOVEMENT_THRESHOLD)).any()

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
    """Turn the indices 0 to n - 1 into a slice, because indexing with a slice copies nothing."""
    if np.array_equal(dimensions, np.arange(len(dimensions))):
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
