"""The moving parts of objects, such as a button's cap, a knob or a drawer, which skills press, turn and pull."""

import math
from functools import cached_property
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from manipkit.geometry import poses
from manipkit.runtime.errors import UsageError
from manipkit.scene.bodies import MjcfObject
from manipkit.scene.choice import Choice
from manipkit.scene.objects import Bounds, Object

_MAX_GRIP_WIDTH_M = 0.2


class Mechanism(NamedTuple):
    """How a part stands and moves, with a row for each world. A hinge's values are in radians, a slide's in metres."""

    position: np.ndarray
    """(worlds,) the joint's position."""
    limits: np.ndarray
    """(worlds, 2) the lowest and the highest position, which are infinite if the joint has no range."""
    is_hinge: np.ndarray
    """(worlds,) whether the joint is a hinge, and not a slide."""
    axis: np.ndarray
    """(worlds, 3) the joint's unit axis, in the world."""
    anchor: np.ndarray
    """(worlds, 3) a point on that axis, in the world."""
    grip_pose: np.ndarray
    """(worlds, 7) the pose of the part's site, in the world."""
    grip_width: np.ndarray
    """(worlds,) the part's width along the site's y axis, in metres."""

    @property
    def far_end(self) -> np.ndarray:
        """The (worlds,) limit that is farther from zero, at which a button is pressed home or a drawer is open."""
        low = self.limits[:, 0]
        high = self.limits[:, 1]
        return np.where(high >= -low, high, low)

    def moved(self, frames: np.ndarray, travel: np.ndarray) -> np.ndarray:
        """Give where (worlds, 7) poses that are fixed to the part would be, if the joint moved on by `travel`."""
        turns = poses.from_rotvec(self.axis * np.where(self.is_hinge, travel, 0.0)[:, None])
        shifts = self.axis * np.where(self.is_hinge, 0.0, travel)[:, None]
        positions = self.anchor + poses.rotate(turns, frames[:, :3] - self.anchor) + shifts
        return poses.pose(positions, poses.compose(turns, frames[:, 3:]))

    def travel_between(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Give the (worlds,) travel of the joint that carries the poses `start` nearest to the poses `end`."""
        rotvecs = poses.as_rotvec(poses.compose(end[:, 3:], poses.inverse(start[:, 3:])))
        change = np.where(self.is_hinge[:, None], rotvecs, end[:, :3] - start[:, :3])
        return (change * self.axis).sum(axis=1)


class _Geometry(NamedTuple):
    """What the model says of a part. The vectors are in the frame of the part's site."""

    is_hinge: bool
    limits: np.ndarray
    axis: np.ndarray
    anchor: np.ndarray
    origin: np.ndarray
    """The origin of the part's body."""


class Part(Object):
    """A part of an object that moves on one hinge or slide, with a site that says where the fingers work the part.

    The fingers come from the site's +z side, and close along its y axis. So a site that is not rotated is worked from
    above. The part's pose is the site's.

    Attributes:
        owner: The object that the part belongs to.
        joint: The hinge or the slide.
    """

    def __init__(
        self, owner: MjcfObject, joint: str, site: str, *, width: float = 0.02, words: str | None = None
    ) -> None:
        """Name a part of an object. Call this in `build`, with the object that `scene.add` returns.

        Args:
            owner: The object.
            joint: The name of the hinge or the slide.
            site: The name of a site in the same body as the joint.
            width: How wide the part is where the fingers close on it, in metres.
            words: The words for the part in an instruction. By default they are those for the whole object.
        """
        if not isinstance(owner, MjcfObject):
            raise UsageError(f"A Part belongs to an MjcfObject, and not to {owner!r:.80}.")
        if not 0 < width <= _MAX_GRIP_WIDTH_M:
            raise UsageError(f"A part's width is in metres, above 0 and up to {_MAX_GRIP_WIDTH_M}, not {width}.")
        self.owner = owner
        self.joint = owner.joint(joint)
        self.name = joint
        self._site = owner.site(site)
        self._width = width
        self._words = words

    @property
    def is_hinge(self) -> bool:
        """Whether the part's joint is a hinge, and not a slide."""
        return self._geometry.is_hinge

    @property
    def has_range(self) -> bool:
        """Whether the part's joint has limits."""
        return bool(np.isfinite(self._geometry.limits).all())

    def mechanism(self, state: np.ndarray) -> Mechanism:
        """Describe the part in a batch of states, or of set-ups."""
        geometry = self._geometry
        grip_pose = self.pose(state)
        sizes = self._size_factors(state)
        return Mechanism(
            position=self.joint.position(state),
            limits=np.broadcast_to(geometry.limits, (len(state), 2)),
            is_hinge=np.full(len(state), geometry.is_hinge),
            axis=poses.rotate(grip_pose[:, 3:], geometry.axis),
            anchor=poses.from_frame(grip_pose, np.multiply.outer(sizes, geometry.anchor)),
            grip_pose=grip_pose,
            grip_width=sizes * self._width,
        )

    def pose(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) pose of the part's site."""
        if state.ndim == 0:
            return self.pose(state[None])[0]
        growth = np.multiply.outer(1 - self._size_factors(state), self._geometry.origin)
        nominal = self._site.pose(state)
        return poses.pose(poses.from_frame(nominal, growth), nominal[:, 3:])

    def twist(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 6) linear and angular velocity that the joint gives the site."""
        mechanism = self.mechanism(state)
        rate = mechanism.axis * self.joint.velocity(state)[:, None]
        spin = np.where(mechanism.is_hinge[:, None], rate, 0.0)
        swing = np.cross(spin, mechanism.grip_pose[:, :3] - mechanism.anchor)
        linear = np.where(mechanism.is_hinge[:, None], swing, rate)
        return np.hstack([linear, poses.rotate(poses.inverse(mechanism.grip_pose[:, 3:]), spin)])

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give a cube around the site, as wide as the part is there."""
        return Bounds(np.zeros(3), np.multiply.outer(self._size_factors(state), np.full(3, self._width / 2)))

    def pad_forces(self, state: np.ndarray, arm_name: str) -> np.ndarray:
        """Give the (worlds, 2) size of the force between the whole object and each pad of one arm, in newtons."""
        return self.owner.pad_forces(state, arm_name)

    def description(self, setup: np.ndarray) -> str:
        """Give the words for the part."""
        return self._words or self.owner.description(setup)

    def place(self, setup: np.ndarray, position: ArrayLike, yaw: float | None = None) -> None:
        """Refuse, since a part goes where its object does."""
        raise UsageError(f"The part {self.name} moves with {self.owner.name}. Place that object, or the part's joint.")

    def _size_factors(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) factor by which each episode has scaled the part about its body's origin."""
        return np.ones(state.shape)

    @cached_property
    def _geometry(self) -> _Geometry:
        model = self.owner.model
        joint = model.joint(self.joint.name)
        site = model.site(self._site.name)
        is_hinge = bool(joint.type[0] == mujoco.mjtJoint.mjJNT_HINGE)
        if not is_hinge and joint.type[0] != mujoco.mjtJoint.mjJNT_SLIDE:
            raise UsageError(f"A part moves on a hinge or a slide, and the joint {joint.name} is neither.")
        if site.bodyid[0] != model.jnt_bodyid[joint.id]:
            raise UsageError(f"The site {site.name} must be in the same body as the joint {joint.name}.")
        site_pose = poses.pose(site.pos, site.quat)
        return _Geometry(
            is_hinge=is_hinge,
            limits=joint.range.copy() if joint.limited[0] else np.array([-math.inf, math.inf]),
            axis=poses.rotate(poses.inverse(site.quat), joint.axis),
            anchor=poses.to_frame(site_pose, joint.pos),
            origin=poses.to_frame(site_pose, np.zeros(3)),
        )


def mechanism_of(state: np.ndarray, part: Object) -> Mechanism:
    """Describe a `Part`, or the part that each episode picked from a `Choice`, in a batch of states."""
    if isinstance(part, Choice):
        mechanisms = [mechanism_of(state, option) for option in part.options]
        picked = (part.index(state), np.arange(len(state)))
        return Mechanism(*(np.array(values)[picked] for values in zip(*mechanisms, strict=True)))
    assert isinstance(part, Part)
    return part.mechanism(state)


def joint_position(state: np.ndarray, part: Object) -> np.ndarray:
    """Give the (worlds,) position of the joint of a `Part`, or of the part that each episode picked from a `Choice`."""
    if isinstance(part, Choice):
        return part.select(state, lambda option: joint_position(state, option))
    if not isinstance(part, Part):
        raise UsageError(f"joint_position takes a Part, or a choice of parts, and not {part!r:.80}.")
    return part.joint.position(state)
