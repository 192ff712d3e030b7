"""Whether a MuJoCo env's observation tells what no real sensor could."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from manipkit.reviewer.probe import Probe
from manipkit.reviewer.sources import kinds_of
from manipkit.reviewer.subject import Skip, Subject

_UNTOUCHED = int(mujoco.mjtDisableBit.mjDSBL_CONTACT) | int(mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS)


def check_leaks(subject: Subject) -> None:
    probe, kinds = Probe(subject), kinds_of(subject.env) or {}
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


def _perturb(subject: Subject, probe: Probe, body: int, keys: set[str], remark: str) -> None:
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
