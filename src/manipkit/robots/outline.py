"""How much room a gripper needs as it comes down from above."""

import itertools

import mujoco
import numpy as np

from manipkit.geometry import poses

_BOX_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_LAYER_M = 0.005
_LAYERS = 40


class ToolOutline:
    """For each depth behind the TCP, the rectangle that holds all of the tool from its tip up to that depth."""

    def __init__(self, model: mujoco.MjModel, tcp_site: str, last_joint: int, qpos: np.ndarray) -> None:
        """Measure the collision shapes that the arm's last joint carries, with the fingers as they are in `qpos`."""
        data = mujoco.MjData(model)
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        site = data.site(tcp_site)
        tcp_pose = poses.pose(site.xpos, poses.from_matrix(site.xmat))

        self._low = np.zeros((_LAYERS, 2))
        self._high = np.zeros((_LAYERS, 2))
        for geom in _colliding_geoms(model, model.jnt_bodyid[last_joint]):
            center, half_size = model.geom_aabb[geom].reshape(2, 3)
            corners = data.geom_xpos[geom] + (center + half_size * _BOX_CORNERS) @ data.geom_xmat[geom].reshape(3, 3).T
            corners = poses.to_frame(tcp_pose, corners)
            layers = slice(self._layer(-corners[:, 2].max()), None)
            self._low[layers] = np.minimum(self._low[layers], corners[:, :2].min(axis=0))
            self._high[layers] = np.maximum(self._high[layers], corners[:, :2].max(axis=0))
        self._radii = np.linalg.norm(np.maximum(-self._low, self._high), axis=1)

    def radius(self, depths: np.ndarray) -> np.ndarray:
        """Give how far from its axis the tool reaches, up to these depths behind the TCP. All are in metres."""
        return self._radii[self._layer(depths)]

    def distance(self, points: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Give the distances from the tool of columns that stand at (..., 2) x and y, and reach up to these depths."""
        layers = self._layer(depths)
        outside = np.maximum(self._low[layers] - points, points - self._high[layers])
        return np.linalg.norm(np.maximum(outside, 0), axis=-1)

    @staticmethod
    def _layer(depths: np.ndarray) -> np.ndarray:
        return np.clip(depths / _LAYER_M, 0, _LAYERS - 1).astype(np.intp)


def _colliding_geoms(model: mujoco.MjModel, root_body: int) -> np.ndarray:
    is_carried = np.zeros(model.nbody, bool)
    is_carried[root_body] = True
    for body in range(root_body + 1, model.nbody):  # A parent always comes before its children.
        is_carried[body] = is_carried[model.body_parentid[body]]
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    return np.flatnonzero(is_carried[model.geom_bodyid] & collides)
