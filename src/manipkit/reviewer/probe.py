"""Reaches into a MuJoCo env to change its state, see how the observation responds, and undo the change."""

import contextlib
import copy
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import mujoco
import numpy as np

from manipkit.reviewer.generators import find_generators, preserve_generators, preserve_global_generators
from manipkit.reviewer.snapshots import Snapshot, differences, take_snapshot
from manipkit.reviewer.subject import SkipCheck, Subject

ROUNDING_TOLERANCE = 1e-9
"""The greatest absolute difference between two observations that is put down to rounding."""

_REQUIRED_ATTRIBUTES = ("model", "data", "_get_obs")
_SAVED_STATE = mujoco.mjtState.mjSTATE_INTEGRATION

# These must cover every field of the model that `free_bodies.PERTURBATIONS` changes.
_SAVED_MODEL_FIELDS = (
    "body_mass",
    "body_subtreemass",
    "body_inertia",
    "dof_frictionloss",
    "geom_friction",
    "geom_solref",
    "geom_solimp",
    "pair_friction",
    "pair_solref",
    "pair_solimp",
)


class GetObsCall(NamedTuple):
    """One call that the env itself made to `_get_obs`."""

    data: mujoco.MjData
    """A copy of the env's `MjData` from just before the call."""
    observation: Snapshot
    """The result of the call."""


class Probe:
    """Direct access to an env that has `model`, `data` and `_get_obs`, as Gymnasium's MuJoCo envs do.

    Making a probe resets the shared env.

    Attributes:
        last_observation: The observation that the latest reset or step of `drive` returned.
        episode_ended: Whether that step ended the episode.
        noisy_keys: The keys that `baseline` has seen change between two calls of `_get_obs` in one state.

    Raises:
        SkipCheck: The env cannot be probed.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._unwrapped = cast(Any, subject.env.unwrapped)
        # An env may build its model only when it is first reset.
        subject.env.reset(seed=0)

        missing = [name for name in _REQUIRED_ATTRIBUTES if not hasattr(self._unwrapped, name)]
        if missing:
            raise SkipCheck(f"the env has no {', '.join(missing)}")
        if not isinstance(self.data, mujoco.MjData):
            raise SkipCheck("the env's data is not an MjData")

        self._get_obs = self._unwrapped._get_obs
        self.last_observation: Snapshot = {}
        self.episode_ended = False
        self.noisy_keys: set[str] = set()

    @property
    def model(self) -> mujoco.MjModel:
        """The env's current model, which a reset may replace."""
        return self._unwrapped.model

    @property
    def data(self) -> mujoco.MjData:
        """The env's current data, which a reset may replace."""
        return self._unwrapped.data

    def drive(self, episodes: int, max_steps: int) -> Iterator[int]:
        """Play episodes of random actions, and hand control to the caller after each reset and step.

        Yields:
            The number of steps taken in the current episode, which is 0 after its reset.
        """
        env = self._subject.env
        for seed in range(episodes):
            observation = env.reset(seed=seed)[0]
            self.last_observation = take_snapshot(observation)
            self.episode_ended = False
            yield 0

            actions = itertools.islice(self._subject.random_actions(seed), max_steps)
            for step, action in enumerate(actions, start=1):
                observation, _, terminated, truncated, _ = env.step(action)
                self.last_observation = take_snapshot(observation)
                self.episode_ended = terminated or truncated
                yield step
                if self.episode_ended:
                    break

    def observe(self) -> Snapshot:
        """Call `_get_obs` with its noise held fixed, by restoring every random generator afterwards."""
        with preserve_global_generators(), preserve_generators(find_generators(self._unwrapped)):
            return take_snapshot(self._get_obs())

    def observe_with(self, data: mujoco.MjData) -> Snapshot:
        """Observe with `data` in place of the env's own data, which is then put back."""
        current_data = copy.copy(self.data)
        _copy_data(self.data, self.model, data)
        observation = self.observe()
        _copy_data(self.data, self.model, current_data)
        return observation

    @contextlib.contextmanager
    def record_get_obs_calls(self) -> Iterator[list[GetObsCall]]:
        """Record the env's own calls of `_get_obs` during the block.

        Yields:
            A list that grows with each call. Calls with arguments are left out, and so are the probe's own.
        """
        calls: list[GetObsCall] = []

        def recording_get_obs(*args: Any, **kwargs: Any) -> Any:
            data = copy.copy(self.data)
            observation = self._get_obs(*args, **kwargs)
            if not args and not kwargs:
                calls.append(GetObsCall(data, take_snapshot(observation)))
            return observation

        instance_attributes = vars(self._unwrapped)
        was_instance_attribute = "_get_obs" in instance_attributes
        instance_attributes["_get_obs"] = recording_get_obs
        try:
            yield calls
        finally:
            if was_instance_attribute:
                instance_attributes["_get_obs"] = self._get_obs
            else:
                instance_attributes.pop("_get_obs", None)

    def baseline(self) -> Snapshot:
        """Observe the current state, and keep only the keys that a second observation repeats.

        The other keys cannot be probed. They are added to `noisy_keys`, and listed as skipped in the report.

        Raises:
            SkipCheck: No key is repeated.
        """
        observation = self.observe()
        noisy_keys = differences(observation, self.observe(), ROUNDING_TOLERANCE).keys()
        self.noisy_keys.update(noisy_keys)
        for key in noisy_keys:
            self._subject.findings.skipped[f"probing {key}"] = "its value changes from one call of _get_obs to the next"
        if len(noisy_keys) == len(observation):
            raise SkipCheck("every value that _get_obs returns changes from one call to the next")
        return {key: values for key, values in observation.items() if key not in noisy_keys}

    def observe_after_forward(self) -> Snapshot:
        """Call `mj_forward`, and observe again."""
        mujoco.mj_forward(self.model, self.data)
        return self.observe()

    def changes_after_forward(self, baseline: Snapshot) -> dict[str, str]:
        """Call `mj_forward`, observe again, and describe how each changed key of `baseline` differs."""
        observation = self.observe_after_forward()
        comparable = {key: observation[key] for key in baseline}
        return differences(baseline, comparable, ROUNDING_TOLERANCE)

    @contextlib.contextmanager
    def temporary_changes(self) -> Iterator[None]:
        """Undo the block's changes to the state, and to the model's masses, contact parameters and disable flags."""
        model = self.model
        data = self.data
        saved_fields = {name: copy.copy(getattr(model, name)) for name in _SAVED_MODEL_FIELDS}
        saved_flags = model.opt.disableflags
        saved_state = np.empty(mujoco.mj_stateSize(model, _SAVED_STATE))
        mujoco.mj_getState(model, data, saved_state, _SAVED_STATE)
        try:
            yield
        finally:
            for name, values in saved_fields.items():
                getattr(model, name)[:] = values
            model.opt.disableflags = saved_flags
            mujoco.mj_setState(model, data, saved_state, _SAVED_STATE)
            mujoco.mj_forward(model, data)


def _copy_data(destination: mujoco.MjData, model: mujoco.MjModel, source: mujoco.MjData) -> None:
    if hasattr(mujoco, "mj_copyData"):
        mujoco.mj_copyData(destination, model, source)
        return

    # The env may run on an early MuJoCo 3, which lacks that function. The constraint arrays change in size, so they
    # are left as they are.
    destination.time = source.time
    for name in dir(source):
        if name.startswith(("_", "efc_")):
            continue
        values = getattr(source, name)
        if isinstance(values, np.ndarray) and values.shape == getattr(destination, name).shape:
            getattr(destination, name)[...] = values
