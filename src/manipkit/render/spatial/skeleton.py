"""Every body's pose from joint positions, so that a picture follows from a stored state and is never stale."""

import mujoco
import numpy as np

from manipkit.geometry import space
from manipkit.runtime.jit import kernel

_BODY = np.dtype(
    [("parent", "i4"), ("mocap", "i4"), ("joints", "i4", 2), ("pos", "f8", 3), ("quat", "f8", 4)], align=True
)
_JOINT = np.dtype(
    [("kind", "i4"), ("address", "i4"), ("pos", "f8", 3), ("axis", "f8", 3), ("reference", "f8")], align=True
)
_FREE, _BALL, _SLIDE = (int(getattr(mujoco.mjtJoint, f"mjJNT_{name}")) for name in ("FREE", "BALL", "SLIDE"))


class Skeleton:
    def __init__(self, model: mujoco.MjModel) -> None:
        bodies, joints = self._bodies, self._joints = np.zeros(model.nbody, _BODY), np.zeros(model.njnt, _JOINT)
        bodies["parent"], bodies["mocap"] = model.body_parentid, model.body_mocapid
        bodies["joints"] = np.stack([model.body_jntadr, model.body_jntadr + model.body_jntnum], axis=1)
        bodies["pos"], bodies["quat"] = model.body_pos, model.body_quat
        joints["kind"], joints["address"], joints["reference"] = (
            model.jnt_type,
            model.jnt_qposadr,
            model.qpos0[model.jnt_qposadr],
        )
        joints["pos"], joints["axis"] = model.jnt_pos, model.jnt_axis

    def poses(self, qpos: np.ndarray, mocap: np.ndarray) -> np.ndarray:
        """(worlds, bodies, 7), from (worlds, nq) and (worlds, mocap bodies, 7)."""
        result = np.empty((len(qpos), len(self._bodies), 7))
        _pose(self._bodies, self._joints, np.array(qpos, order="C"), np.array(mocap, order="C"), result)
        return result


@kernel
def _pose(bodies: np.ndarray, joints: np.ndarray, qpos: np.ndarray, mocap: np.ndarray, poses: np.ndarray) -> None:
    for world in range(len(qpos)):
        space.store((0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0), poses[world, 0])
        for index in range(1, len(bodies)):
            body = bodies[index]
            parent = poses[world, body.parent]
            position = space.add(
                space.vector(parent), space.rotate(space.quaternion(parent[3:]), space.vector(body.pos))
            )
            turn = space.compose(space.quaternion(parent[3:]), space.quaternion(body.quat))
            if body.mocap >= 0:
                position, turn = space.vector(mocap[world, body.mocap]), space.unit(mocap[world, body.mocap, 3:])
            for joint in joints[body.joints[0] : body.joints[1]]:
                values, axis = qpos[world, joint.address :], space.vector(joint.axis)
                if joint.kind == _FREE:
                    position, turn = space.vector(values), space.unit(values[3:])
                elif joint.kind == _SLIDE:
                    position = space.add(position, space.scale(space.rotate(turn, axis), values[0] - joint.reference))
                else:
                    anchor = space.add(position, space.rotate(turn, space.vector(joint.pos)))
                    turn = space.compose(
                        turn,
                        space.unit(values) if joint.kind == _BALL else space.about(axis, values[0] - joint.reference),
                    )
                    position = space.subtract(anchor, space.rotate(turn, space.vector(joint.pos)))
            space.store(position + turn, poses[world, index])
