"""Whether a MuJoCo env's observation tells what no real sensor could."""

import collections
import itertools
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from manipkit.reviewer.probe import Probe
from manipkit.reviewer.sources import kinds_of
from manipkit.reviewer.subject import Skip, Subject
from manipkit.reviewer.values import leaves

_LARGEST_COMPARED = 10_000  # More values than this are a picture.
_UNTOUCHED = int(mujoco.mjtDisableBit.mjDSBL_CONTACT) | int(mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS)


def check_leaks(subject: Subject) -> None:
    probe, kinds = Probe(subject), kinds_of(subject.env) or {}
    if not _free_objects(probe.model):
        raise Skip("the scene has no free body, other than a robot")
    observed, shown = probe.observe().keys(), kinds.keys() or dict(leaves(subject.env.observation_space)).keys()
    # A wrapper may have left some keys out.
    keys = {key: kinds[key][0] if key in kinds else "missing" for key in (shown if shown <= observed else observed)}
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
    _find_copies(subject, probe, {key for key in sensors | others if not subject.findings.has("leaks", feature=key)})
    if unprobed := sorted(probe.restless & (sensors | others)):
        raise Skip(f"the noise of {', '.join(unprobed)} could not be held fixed")


def _perturb(subject: Subject, probe: Probe, body: int, keys: set[str], remark: str) -> None:
    if not keys:
        return
    mujoco.mj_forward(probe.model, probe.data)  # So that staleness is not taken for a leak.
    baseline = {key: values for key, values in probe.baseline().items() if key in keys}
    for quantity, change in _CHANGES.items():
        with probe.undone():
            change(probe.model, probe.data, body)
            for key, how in probe.response(baseline).items():
                found = f"{how} when {_name(probe, body)} has another {quantity}{remark}"
                subject.findings.add("leaks", found, "none", feature=key)


def _find_copies(subject: Subject, probe: Probe, keys: set[str]) -> None:
    """A value that the env noted down earlier does not respond to a change, but still equals what it was taken from."""
    bodies, history = _free_objects(probe.model), collections.defaultdict[Any, list[np.ndarray]](list)
    for _ in probe.moments(seeds=3, steps=3):
        for key, values in probe.observe().items():
            if key in keys and values.dtype.kind == "f" and values.size <= _LARGEST_COMPARED:
                history[key].append(values.ravel())
        for body in bodies:
            history[body, "mass"].append(probe.model.body_mass[[body]])
            history[body, "speed"].append(probe.data.qvel[probe.model.dof_bodyid == body])
            history[body, "friction"].append(probe.model.geom_friction[_geoms(probe.model, body)[0]].ravel())
    for key, body, quantity in itertools.product(sorted(keys & history.keys()), bodies, ("mass", "speed", "friction")):
        seen, hidden = np.array(history[key]), np.array(history[body, quantity])
        varied = hidden[:, [len(set(column.astype("f4"))) >= 3 for column in hidden.T]]
        if np.isclose(seen[:, :, None], varied[:, None], rtol=1e-6, atol=0).all(axis=0).any():
            subject.findings.add("leaks", f"a copy of the {quantity} of {_name(probe, body)}", "none", feature=key)


def _name(probe: Probe, body: int) -> str:
    return probe.model.body(body).name or f"body {body}"


def _free_objects(model: mujoco.MjModel) -> list[int]:
    """Bodies on a free joint or on planar slides. Those that are driven are robots, which can feel their own motion."""
    data, trees = mujoco.MjData(model), model.body_treeid
    for stage in mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission:
        stage(model, data)
    driven = [model.dof_bodyid[data.moment_colind[data.actuator_moment != 0]]]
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
