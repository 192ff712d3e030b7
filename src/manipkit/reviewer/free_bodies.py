"""Finds the free bodies of a MuJoCo model, and perturbs their hidden quantities while leaving their poses alone.

A free body is an object that the robot manipulates. It has a free joint or planar slides, and nothing drives it.
"""

from collections.abc import Callable

import mujoco
import numpy as np

_FREE_JOINT_DOFS = 6
_PLANAR_SLIDES = 2
_WORLD_BODY = 0

# One value for each degree of freedom, in m/s or rad/s. They only need to differ from zero and from one another.
_VELOCITY_OFFSETS = (0.3, -0.2, 0.1, 0.5, -0.4, 0.6)


def find_free_bodies(model: mujoco.MjModel) -> list[int]:
    """Return the ids of the bodies that move freely, on a free joint or on planar slides.

    Kinematic trees that an actuator or a mocap body drives are left out. Those are robots, which can sense their own
    motion.
    """
    tree_of_body = model.body_treeid  # This is -1 for a body that is fixed to the world.
    is_tree_root = tree_of_body[model.body_parentid] < 0

    is_slide = model.jnt_type == int(mujoco.mjtJoint.mjJNT_SLIDE)
    slides_per_body = np.bincount(model.jnt_bodyid[is_slide], minlength=model.nbody)
    moves_freely = (model.body_dofnum == _FREE_JOINT_DOFS) | (slides_per_body >= _PLANAR_SLIDES)

    driven_bodies = np.concatenate([_actuated_bodies(model), _bodies_tied_to_mocap(model)])
    is_robot = np.isin(tree_of_body, tree_of_body[driven_bodies])
    return np.flatnonzero(is_tree_root & moves_freely & ~is_robot).tolist()


def geom_mask(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Return an (ngeom,) mask of the geoms in the kinematic tree of a body."""
    return model.body_treeid[model.geom_bodyid] == model.body_treeid[body]


def _actuated_bodies(model: mujoco.MjModel) -> np.ndarray:
    """Return the ids of the bodies whose joints an actuator moves, whether directly or through a tendon or a site."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_tendon(model, data)
    mujoco.mj_transmission(model, data)
    actuated_dofs = data.moment_colind[data.actuator_moment != 0]
    return model.dof_bodyid[actuated_dofs]


def _bodies_tied_to_mocap(model: mujoco.MjModel) -> np.ndarray:
    """Return the ids of both bodies of each equality constraint, such as a weld, that involves a mocap body."""
    joins_bodies = model.eq_objtype == int(mujoco.mjtObj.mjOBJ_BODY)
    body_pairs = np.stack([model.eq_obj1id, model.eq_obj2id], axis=1)[joins_bodies]
    has_mocap = (model.body_mocapid[body_pairs] >= 0).any(axis=1)
    return body_pairs[has_mocap].ravel()


def _pair_mask(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Return an (npair,) mask of the explicit contact pairs that involve the kinematic tree of a body."""
    geoms = geom_mask(model, body)
    return geoms[model.pair_geom1] | geoms[model.pair_geom2]


def _dof_slice(model: mujoco.MjModel, body: int) -> slice:
    first_dof = model.body_dofadr[body]
    return slice(first_dof, first_dof + model.body_dofnum[body])


def _triple_mass(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> None:
    # The world's subtree is the whole scene, so it gains what the body gains.
    model.body_subtreemass[_WORLD_BODY] += 2 * model.body_subtreemass[body]
    in_tree = model.body_treeid == model.body_treeid[body]
    model.body_mass[in_tree] *= 3
    model.body_subtreemass[in_tree] *= 3
    model.body_inertia[in_tree] *= 3


def _change_velocity(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> None:
    data.qvel[_dof_slice(model, body)] += np.resize(_VELOCITY_OFFSETS, model.body_dofnum[body])


def _increase_friction(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> None:
    geoms = geom_mask(model, body)
    pairs = _pair_mask(model, body)
    # The added 1 also changes a coefficient of zero.
    model.geom_friction[geoms] = 2 * model.geom_friction[geoms] + 1
    model.pair_friction[pairs] = 2 * model.pair_friction[pairs] + 1
    model.dof_frictionloss[_dof_slice(model, body)] *= 2


def _soften_contacts(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> None:
    geoms = geom_mask(model, body)
    pairs = _pair_mask(model, body)
    model.geom_solref[geoms] *= 2
    model.geom_solimp[geoms] *= 0.8
    model.pair_solref[pairs] *= 2
    model.pair_solimp[pairs] *= 0.8


PERTURBATIONS: dict[str, Callable[[mujoco.MjModel, mujoco.MjData, int], None]] = {
    "mass": _triple_mass,
    "speed": _change_velocity,
    "friction": _increase_friction,
    "contact softness": _soften_contacts,
}
"""For each hidden quantity, a function of the model, the data and a body's id that changes it in place."""
