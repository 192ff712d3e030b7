"""Reaches into a MuJoCo env, changes it, sees how its observation responds, and puts it back."""

import contextlib
import copy
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

from manipkit.reviewer.generators import generators_of, global_generators, held
from manipkit.reviewer.subject import Skip, Subject
from manipkit.reviewer.values import Flat, changed, frozen

ROUNDING = 1e-9
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
_TOUCHED = (
    *("body_mass", "body_subtreemass", "body_inertia", "dof_frictionloss"),
    *(f"{part}_{field}" for part in ("geom", "pair") for field in ("friction", "solref", "solimp")),
)


class Sighting(NamedTuple):
    data: mujoco.MjData
    observation: Flat


class Probe:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._own = subject, subject.env.unwrapped
        subject.env.reset(seed=0)
        lacking = [name for name in ("model", "data", "_get_obs") if not hasattr(self._own, name)]
        if lacking or not isinstance(self.data, mujoco.MjData):
            raise Skip(f"the env has no {', '.join(lacking) or 'MjData as its data'}")
        self._get_obs = self._own._get_obs  # type: ignore[attr-defined]
        self.returned: Flat = {}
        self.has_ended = False
        self.restless = set[str]()

    @property
    def model(self) -> mujoco.MjModel:
        return self._own.model  # type: ignore[attr-defined]

    @property
    def data(self) -> mujoco.MjData:
        return self._own.data  # type: ignore[attr-defined]

    def moments(self, seeds: int, steps: int) -> Iterator[int]:
        """Drives the env, and pauses after each reset and step with the number of steps taken."""
        for seed in range(seeds):
            self.returned, self.has_ended = frozen(self._subject.env.reset(seed=seed)[0]), False
            yield 0
            for step, action in enumerate(itertools.islice(self._subject.random_actions(seed), steps), 1):
                observation, _, terminated, truncated, _ = self._subject.env.step(action)
                self.returned, self.has_ended = frozen(observation), terminated or truncated
                yield step
                if self.has_ended:
                    break

    def observe(self) -> Flat:
        """With any noise held fixed: every generator that the env holds is put back afterwards."""
        with global_generators(), held(generators_of(self._own)):
            return frozen(self._get_obs())

    @contextlib.contextmanager
    def watching(self) -> Iterator[list[Sighting]]:
        """Gives a list that grows by one each time that the env itself observes."""
        sightings, own = list[Sighting](), vars(self._own)

        def watched(*arguments: Any, **keywords: Any) -> Any:
            data, observation = copy.copy(self.data), self._get_obs(*arguments, **keywords)
            if not arguments and not keywords:
                sightings.append(Sighting(data, frozen(observation)))
            return observation

        had_its_own, own["_get_obs"] = "_get_obs" in own, watched
        try:
            yield sightings
        finally:
            own["_get_obs"] = self._get_obs
            if not had_its_own:
                del own["_get_obs"]

    def observe_with(self, data: mujoco.MjData) -> Flat:
        present = copy.copy(self.data)
        _copy_data(self.data, self.model, data)
        observation = self.observe()
        _copy_data(self.data, self.model, present)
        return observation

    def baseline(self) -> Flat:
        """Only the keys that hold still when nothing is changed."""
        first = self.observe()
        restless = changed(first, self.observe(), ROUNDING)
        self.restless.update(restless)
        for key in restless:
            self._subject.findings.skipped[f"probing {key}"] = "it changes from one call of _get_obs to the next"
        if len(restless) == len(first):
            raise Skip("what _get_obs returns changes from one call to the next")
        return {key: values for key, values in first.items() if key not in restless}

    def response(self, baseline: Flat) -> dict[str, str]:
        mujoco.mj_forward(self.model, self.data)
        observation = self.observe()
        return changed(baseline, {key: observation[key] for key in baseline}, ROUNDING)

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        model, data = self.model, self.data
        fields, state = (
            {name: copy.copy(getattr(model, name)) for name in _TOUCHED},
            np.empty(mujoco.mj_stateSize(model, _STATE)),
        )
        flags = model.opt.disableflags
        mujoco.mj_getState(model, data, state, _STATE)
        try:
            yield
        finally:
            for name, values in fields.items():
                getattr(model, name)[:] = values
            model.opt.disableflags = flags
            mujoco.mj_setState(model, data, state, _STATE)
            mujoco.mj_forward(model, data)


def _copy_data(destination: mujoco.MjData, model: mujoco.MjModel, source: mujoco.MjData) -> None:
    if hasattr(mujoco, "mj_copyData"):
        mujoco.mj_copyData(destination, model, source)
        return
    # The env may run on an early MuJoCo 3. Arrays of constraints change in size, and are left as they are.
    destination.time = source.time
    for name in dir(source):
        if name.startswith(("_", "efc_")):
            continue
        values = getattr(source, name)
        if isinstance(values, np.ndarray) and values.shape == getattr(destination, name).shape:
            getattr(destination, name)[...] = values
