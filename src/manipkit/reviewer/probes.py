"""The checks that reach into a MuJoCo env: whether its observation is fresh, and whether it leaks."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import mujoco
import numpy as np

from manipkit.reviewer.generators import generators_of, held
from manipkit.reviewer.sources import kinds_of
from manipkit.reviewer.subject import Skip, Subject, global_generators
from manipkit.reviewer.values import Flat, changed, frozen

_ROUNDING = 1e-9
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
_UNTOUCHED = int(mujoco.mjtDisableBit.mjDSBL_CONTACT) | int(mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS)
_TOUCHED = (
    *("body_mass", "body_subtreemass", "body_inertia", "dof_frictionloss"),
    *(f"{part}_{field}" for part in ("geom", "pair") for field in ("friction", "solref", "solimp")),
)


class _Probe:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._own = subject, subject.env.unwrapped
        subject.env.reset(seed=0)
        lacking = [name for name in ("model", "data", "_get_obs") if not hasattr(self._own, name)]
        if lacking or not isinstance(self.data, mujoco.MjData):
            raise Skip(f"the env has no {', '.join(lacking) or 'MjData as its data'}")
        self._get_obs = self._own._get_obs  # type: ignore[attr-defined]
        self._returned: Flat = {}
        self._last_observed: Flat = {}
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
            self._returned = frozen(self._subject.env.reset(seed=seed)[0])
            yield 0
            for step, action in enumerate(itertools.islice(self._subject.random_actions(seed), steps), 1):
                observation, _, terminated, truncated, _ = self._subject.env.step(action)
                self._returned = frozen(observation)
                yield step
                if terminated or truncated:
                    break

    def observe(self) -> Flat:
        """With any noise held fixed: every generator that the env holds is put back afterwards."""
        with global_generators(), held(generators_of(self._own)):
            return frozen(self._get_obs())

    @contextlib.contextmanager
    def watching(self) -> Iterator[dict[str, str]]:
        """Gives the keys that were stale when the env itself last observed, which a later refresh cannot mend."""
        stale, own = dict[str, str](), vars(self._own)

        def watched(*arguments: Any, **keywords: Any) -> Any:
            stale.clear()
            if not arguments and not keywords:
                before = copy.copy(self.data)
                stale.update(self.response(self.baseline()))
                mujoco.mj_copyData(self.data, self.model, before)
            observation = self._get_obs(*arguments, **keywords)
            self._last_observed = frozen(observation)
            return observation

        had_its_own, own["_get_obs"] = "_get_obs" in own, watched
        try:
            yield stale
        finally:
            own["_get_obs"] = self._get_obs
            if not had_its_own:
                del own["_get_obs"]

    def returned_what_it_observed(self, key: str) -> bool:
        return key in self._returned and np.array_equal(self._returned[key], self._last_observed[key])

    def baseline(self) -> Flat:
        """Only the keys that hold still when nothing is changed."""
        first = self.observe()
        restless = changed(first, self.observe(), _ROUNDING)
        self.restless.update(restless)
        for key in restless:
            self._subject.findings.skipped[f"probing {key}"] = "it changes from one call of _get_obs to the next"
        if len(restless) == len(first):
            raise Skip("what _get_obs returns changes from one call to the next")
        return {key: values for key, values in first.items() if key not in restless}

    def response(self, baseline: Flat) -> dict[str, str]:
        mujoco.mj_forward(self.model, self.data)
        observation = self.observe()
        return changed(baseline, {key: observation[key] for key in baseline}, _ROUNDING)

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


def check_freshness(subject: Subject) -> None:
    probe = _Probe(subject)
    with probe.watching() as stale:
        for step in probe.moments(seeds=2, steps=8):
            code = "freshness-step" if step else "freshness-reset"
            returned = {key: how for key, how in stale.items() if probe.returned_what_it_observed(key)}
            for key, how in (returned | probe.response(probe.baseline())).items():
                if not subject.findings.has(code, feature=key):
                    subject.findings.add(code, f"{how} once mj_forward is called", "none", feature=key)


def check_leaks(subject: Subject) -> None:
    probe, kinds = _Probe(subject), kinds_of(subject.env) or {}
    if not _free_objects(probe.model):
        raise Skip("the scene has no free body, other than a robot")
    keys = {key: kinds[key][0] if key in kinds else "missing" for key in probe.observe()}
    sensors = {key for key, kind in keys.items() if kind == "force"}
    others = {key for key, kind in keys.items() if kind not in ("force", "privileged")}
    if not sensors and not others:
        raise Skip("every key is privileged")

    for _ in (step for step in probe.moments(seeds=1, steps=12) if step in (0, 12)):
        for body in _free_objects(probe.model):
            _perturb(subject, probe, body, others, "")
            with probe.undone():
                # A force sensor may feel a body, but not one that touches nothing.
                probe.model.opt.disableflags |= _UNTOUCHED
                _perturb(subject, probe, body, sensors, ", even while it touches nothing")
    if unprobed := sorted(probe.restless & (sensors | others)):
        raise Skip(f"the noise of {', '.join(unprobed)} could not be held fixed")


def _perturb(subject: Subject, probe: _Probe, body: int, keys: set[str], remark: str) -> None:
    if not keys:
        return
    mujoco.mj_forward(probe.model, probe.data)  # So that staleness is not taken for a leak.
    baseline = {key: values for key, values in probe.baseline().items() if key in keys}
    for quantity, change in _CHANGES.items():
        with probe.undone():
            change(probe.model, probe.data, body)
            for key, how in probe.response(baseline).items():
                name = probe.model.body(body).name or f"body {body}"
                subject.findings.add("leaks", f"{how} when {name} has another {quantity}{remark}", "none", feature=key)


def _free_objects(model: mujoco.MjModel) -> list[int]:
    """Bodies on a free joint or on planar slides. Those that are driven are robots, which can feel their own motion."""
    trees, targets, kinds = model.body_treeid, model.actuator_trnid[:, 0], model.actuator_trntype
    driven = [
        model.jnt_bodyid[targets[kinds == int(mujoco.mjtTrn.mjTRN_JOINT)]],
        model.site_bodyid[targets[kinds == int(mujoco.mjtTrn.mjTRN_SITE)]],
    ]
    welds = np.stack([model.eq_obj1id, model.eq_obj2id], axis=1)[model.eq_objtype == int(mujoco.mjtObj.mjOBJ_BODY)]
    driven.append(welds[(model.body_mocapid[welds] >= 0).any(axis=1)].ravel())
    slides = np.bincount(model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_SLIDE)], minlength=model.nbody)
    loose = (trees[model.body_parentid] < 0) & ((model.body_dofnum == 6) | (slides >= 2))
    return np.flatnonzero(loose & ~np.isin(trees, trees[np.concatenate(driven)])).tolist()


def _geoms(model: mujoco.MjModel, body: int) -> tuple[np.ndarray, np.ndarray]:
    """The body's geoms, and the explicit contact pairs that they are in."""
    geoms = model.body_treeid[model.geom_bodyid] == model.body_treeid[body]
    return geoms, geoms[model.pair_geom1] | geoms[model.pair_geom2]


def _heavier(model: Any, data: Any, body: int) -> None:
    model.body_subtreemass[0] += 2 * model.body_subtreemass[body]
    for field in model.body_mass, model.body_subtreemass, model.body_inertia:
        field[model.body_treeid == model.body_treeid[body]] *= 3


def _faster(model: Any, data: Any, body: int) -> None:
    data.qvel[model.body_dofadr[body] :][: model.body_dofnum[body]] += np.resize(
        [0.3, -0.2, 0.1, 0.5, -0.4, 0.6], model.body_dofnum[body]
    )


def _rougher(model: Any, data: Any, body: int) -> None:
    for field, chosen in zip((model.geom_friction, model.pair_friction), _geoms(model, body), strict=True):
        field[chosen] = 2 * field[chosen] + 1
    model.dof_frictionloss[model.body_dofadr[body] :][: model.body_dofnum[body]] *= 2


def _softer(model: Any, data: Any, body: int) -> None:
    for part, chosen in zip(("geom", "pair"), _geoms(model, body), strict=True):
        getattr(model, f"{part}_solref")[chosen] *= 2
        getattr(model, f"{part}_solimp")[chosen] *= 0.8


_CHANGES: dict[str, Callable[[Any, Any, int], None]] = {
    "mass": _heavier,
    "speed": _faster,
    "friction": _rougher,
    "contact softness": _softer,
}
