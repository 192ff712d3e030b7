"""What a scene is made of, by name, with the ids that `Segmentation` holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import mujoco
import numpy as np

from manipkit.render.spatial.scene import GROUPS
from manipkit.runtime.errors import UsageError, unknown


@dataclass(frozen=True)
class VisualBody:
    name: str
    visual_id: int

    def get_visual_id(self) -> int:
        return self.visual_id


@dataclass(frozen=True)
class Link:
    """A rigid body. An actor is one that stands alone."""

    name: str
    id: int
    visual_bodies: tuple[VisualBody, ...]

    def get_visual_bodies(self) -> list[VisualBody]:
        return list(self.visual_bodies)


@dataclass(frozen=True)
class Articulation:
    name: str
    links: tuple[Link, ...]

    def get_links(self) -> list[Link]:
        return list(self.links)


class Parts:
    def __init__(self, model: mujoco.MjModel, is_robot: np.ndarray) -> None:
        links = [
            Link(_short(model.body(body).name), body + 1, _visual_bodies(model, body)) for body in range(model.nbody)
        ]
        jointed = model.jnt_bodyid[model.jnt_type != int(mujoco.mjtJoint.mjJNT_FREE)]
        roots = np.where(is_robot, -1, model.body_rootid)
        jointed_roots = sorted(set(roots[jointed].tolist()) - {-1})

        def articulation(name: str, root: int) -> Articulation:
            return Articulation(name, tuple(links[body] for body in np.flatnonzero(roots == root)))

        self.robot = articulation("robot", -1)
        self.articulations = [articulation(links[root].name, root) for root in jointed_roots]
        self.actors = [link for link, root in zip(links, roots, strict=True) if root not in (-1, *jointed_roots)]
        owners = {link.id: each.name for each in (self.robot, *self.articulations) for link in each.links}
        self._names = {
            part.visual_id: {part.name, link.name, owners.get(link.id, link.name)}
            for link in links
            for part in link.visual_bodies
        }
        self._ids = model.ngeom + 1

    def group(self, segmentation: np.ndarray, groups: Mapping[str, str | Sequence[str]]) -> np.ndarray:
        """For each pixel or point, the number of the first group that claims it, counted from 1. The rest is 0.

        A group is one or more names or shell patterns, of parts, links, actors or articulations.
        """
        if np.shape(segmentation)[-1:] != (4,):
            raise UsageError(f"A Segmentation has four channels last, not the shape {np.shape(segmentation)}.")
        labels = np.zeros(self._ids, np.int32)
        for label, patterns in reversed(list(enumerate(groups.values(), 1))):
            for pattern in [patterns] if isinstance(patterns, str) else patterns:
                claimed = [
                    part for part, names in self._names.items() if any(fnmatchcase(name, pattern) for name in names)
                ]
                if not claimed:
                    raise unknown("part", pattern, sorted(set().union(*self._names.values()) - {""}))
                labels[claimed] = label
        return labels[segmentation[..., 0]]


def _visual_bodies(model: mujoco.MjModel, body: int) -> tuple[VisualBody, ...]:
    geoms = np.flatnonzero((model.geom_bodyid == body) & (model.geom_group <= max(GROUPS))).tolist()
    return tuple(VisualBody(_short(model.geom(geom).name), geom + 1) for geom in geoms)


def _short(name: str) -> str:
    """MuJoCo's names must be unique, so a door's handle is `door/handle` there."""
    return name.rpartition("/")[2]
