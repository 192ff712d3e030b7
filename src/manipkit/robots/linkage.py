"""A model seen as a linkage: rigid links, and the axes of the joints between them."""

import math
from typing import NamedTuple

import mujoco
import numpy as np

from manipkit.geometry import poses

NO_JOINT = -1
"""Stands for the joint before a root joint, and for the joint of a link that never moves."""

_HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)
_SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
_MAX_BACKLASH_RAD = math.radians(3)


class Axis(NamedTuple):
    """The line about which a hinge turns, or the direction in which a slide moves."""

    point: np.ndarray
    direction: np.ndarray
    """A unit vector."""
    is_hinge: bool


class Linkage:
    """A model in a pose of its own. A *link* is all the bodies that a joint moves and that no later joint moves.

    Only hinges and slides count as joints. A free joint, or a hinge that models backlash, is taken to be rigid.

    Attributes:
        model: The model, which is not changed.
        data: The present pose.
        parents: For each joint, the joint before it. Joints are ordered from the roots outwards.
        link_of_body: (bodies,) the last joint that moves each body.
        placement: The (7,) pose of the model's world in the frame in which axes and poses are given.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        """Read the model's tree, and put the model in its reference pose."""
        self.model = model
        self.data = mujoco.MjData(model)
        self.placement = poses.pose(np.zeros(3), (1, 0, 0, 0))
        self.parents: dict[int, int] = {}
        self.link_of_body = np.full(model.nbody, NO_JOINT)
        for body in range(1, model.nbody):  # A body comes after its parent.
            last_joint = int(self.link_of_body[model.body_parentid[body]])
            first_joint = model.body_jntadr[body]
            for joint in range(first_joint, first_joint + model.body_jntnum[body]):
                if self._moves(joint):
                    self.parents[joint] = last_joint
                    last_joint = joint
            self.link_of_body[body] = last_joint
        mujoco.mj_kinematics(model, self.data)

    def children(self, joint: int) -> list[int]:
        """List the joints that come directly after a joint."""
        return [child for child, parent in self.parents.items() if parent == joint]

    def chain_to(self, joint: int) -> list[int]:
        """List the joints from a root to this one."""
        return [] if joint == NO_JOINT else [*self.chain_to(self.parents[joint]), joint]

    def link_bodies(self, top_body: int) -> np.ndarray:
        """Give the ids of a body, and of its descendants that belong to the same link."""
        is_below = np.arange(self.model.nbody) == top_body
        for body in range(top_body + 1, self.model.nbody):
            is_below[body] = is_below[self.model.body_parentid[body]]
        return np.flatnonzero(is_below & (self.link_of_body == self.link_of_body[top_body]))

    def is_hinge(self, joint: int) -> bool:
        """Say whether a joint turns. Otherwise it slides."""
        return bool(self.model.jnt_type[joint] == _HINGE)

    def limits(self, joint: int) -> np.ndarray | None:
        """Give a joint's least and greatest position, or None if it has no limits or can make a whole turn."""
        limits = self.model.jnt_range[joint]
        turns_fully = self.is_hinge(joint) and np.ptp(limits) > math.radians(359)
        return limits if self.model.jnt_limited[joint] and not turns_fully else None

    def position(self, joint: int) -> float:
        """Give a joint's present position, in radians or metres."""
        return float(self.data.qpos[self.model.jnt_qposadr[joint]])

    def move(self, joint: int, position: float) -> None:
        """Put a joint at a position, in radians or metres."""
        self.data.qpos[self.model.jnt_qposadr[joint]] = position
        mujoco.mj_kinematics(self.model, self.data)

    def axis(self, joint: int, sign: int = 1) -> Axis:
        """Give a joint's present axis, which is reversed if `sign` is -1."""
        point = poses.from_frame(self.placement, self.data.xanchor[joint])
        direction = poses.rotate(self.placement[3:], sign * self.data.xaxis[joint])
        return Axis(point, direction, self.is_hinge(joint))

    def body_poses(self, bodies: int | np.ndarray) -> np.ndarray:
        """Give the present (..., 7) poses of bodies."""
        return poses.from_frame(self.placement, poses.pose(self.data.xpos[bodies], self.data.xquat[bodies]))

    def geom_poses(self, geoms: np.ndarray) -> np.ndarray:
        """Give the present (geoms, 7) poses of geoms."""
        model = self.model
        in_bodies = poses.pose(model.geom_pos[geoms], model.geom_quat[geoms])
        return poses.from_frame(self.body_poses(model.geom_bodyid[geoms]), in_bodies)

    def bounding_sphere(self, joint: int) -> tuple[np.ndarray, float] | None:
        """Give the present centre and the radius of the geoms of a joint's link, or None if it has none."""
        geoms = np.flatnonzero(self.link_of_body[self.model.geom_bodyid] == joint)
        if not len(geoms):
            return None
        positions = self.data.geom_xpos[geoms]
        center = positions.mean(axis=0)
        radius = (np.linalg.norm(positions - center, axis=1) + self.model.geom_rbound[geoms]).max()
        return poses.from_frame(self.placement, center), float(radius)

    def joint_name(self, joint: int) -> str:
        """Give a joint's name without the prefix that a scene adds, or else the joint's number."""
        return self.model.joint(joint).name.rpartition("/")[2] or f"number {joint}"

    def _moves(self, joint: int) -> bool:
        if not self.is_hinge(joint):
            return bool(self.model.jnt_type[joint] == _SLIDE)
        limits = self.limits(joint)
        return limits is None or np.ptp(limits) > _MAX_BACKLASH_RAD
