"""What a scene is made of, by name, with the ids that `Segmentation` holds. The methods are ManiSkill2's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import mujoco
import numpy as np

from manipkit.render.spatial.scene import VISIBLE_GROUPS
from manipkit.runtime.errors import UsageError, unknown_name_error

_ROBOT = -1  # This stands for the root of the robot's bodies, which in the model is the mount.


@dataclass(frozen=True)
class VisualBody:
    """One drawn geom."""

    name: str
    visual_id: int

    def get_visual_id(self) -> int:
        """Give the geom's value in the first channel of `Segmentation`."""
        return self.visual_id


@dataclass(frozen=True)
class Link:
    """A rigid body, whose `id` is the value in the second channel of `Segmentation`. An actor is a link by itself."""

    name: str
    id: int
    visual_bodies: tuple[VisualBody, ...]

    def get_visual_bodies(self) -> list[VisualBody]:
        """List the link's drawn geoms."""
        return list(self.visual_bodies)


@dataclass(frozen=True)
class Articulation:
    """Links that are joined by hinges or slides."""

    name: str
    links: tuple[Link, ...]

    def get_links(self) -> list[Link]:
        """List the articulation's links."""
        return list(self.links)


class Parts:
    """The robot, the articulations and the actors of a model.

    Attributes:
        robot: The links of the robot's arms and tools.
        articulations: The objects that have hinges or slides.
        actors: Every other body, free or fixed.
    """

    def __init__(self, model: mujoco.MjModel, is_robot: np.ndarray) -> None:
        """Sort a model's bodies into parts. `is_robot` is a (bodies,) mask of the bodies that are the robot's."""
        links = [_read_link(model, body) for body in range(model.nbody)]
        roots = np.where(is_robot, _ROBOT, model.body_rootid)
        jointed_bodies = model.jnt_bodyid[model.jnt_type != int(mujoco.mjtJoint.mjJNT_FREE)]
        articulated_roots = sorted(set(roots[jointed_bodies].tolist()) - {_ROBOT})

        def articulation(name: str, root: int) -> Articulation:
            return Articulation(name, tuple(links[body] for body in np.flatnonzero(roots == root)))

        self.robot = articulation("robot", _ROBOT)
        self.articulations = [articulation(links[root].name, root) for root in articulated_roots]
        self.actors = [links[body] for body in np.flatnonzero(~np.isin(roots, [_ROBOT, *articulated_roots]))]

        # A geom answers to its own name, to its link's, and to its articulation's.
        self._names_by_visual_id: dict[int, set[str]] = {}
        for link in links:
            for part in link.visual_bodies:
                self._names_by_visual_id[part.visual_id] = {part.name, link.name}
        for owner in (self.robot, *self.articulations):
            for link in owner.links:
                for part in link.visual_bodies:
                    self._names_by_visual_id[part.visual_id].add(owner.name)
        self._id_count = model.ngeom + 1

    def group(self, segmentation: np.ndarray, groups: Mapping[str, str | Sequence[str]]) -> np.ndarray:
        """Label each pixel or point with the number of the first matching group, counted from 1, or with 0.

        Args:
            segmentation: A (..., 4) `Segmentation`.
            groups: For each group, one or more names or shell patterns, of parts, links, actors or articulations.
        """
        if np.shape(segmentation)[-1:] != (4,):
            raise UsageError(f"A Segmentation has four channels last, not the shape {np.shape(segmentation)}.")
        labels = np.zeros(self._id_count, np.int32)
        numbered_groups = list(enumerate(groups.values(), start=1))
        for label, patterns in reversed(numbered_groups):
            pattern_list = [patterns] if isinstance(patterns, str) else patterns
            for pattern in pattern_list:
                labels[self._matching_ids(pattern)] = label
        return labels[segmentation[..., 0]]

    def _matching_ids(self, pattern: str) -> list[int]:
        names_by_id = self._names_by_visual_id
        ids = [part for part, names in names_by_id.items() if any(fnmatchcase(name, pattern) for name in names)]
        if not ids:
            raise unknown_name_error("part", pattern, sorted(set().union(*names_by_id.values()) - {""}))
        return ids


def _read_link(model: mujoco.MjModel, body: int) -> Link:
    geoms = np.flatnonzero((model.geom_bodyid == body) & (model.geom_group <= max(VISIBLE_GROUPS))).tolist()
    visual_bodies = tuple(VisualBody(_short_name(model.geom(geom).name), geom + 1) for geom in geoms)
    return Link(_short_name(model.body(body).name), body + 1, visual_bodies)


def _short_name(name: str) -> str:
    """Drop a name's prefix. MuJoCo's names must be unique, so a door's handle is `door/handle` there."""
    return name.rpartition("/")[2]
