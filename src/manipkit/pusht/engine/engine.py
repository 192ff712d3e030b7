"""A batch of Push-T worlds."""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import BODIES, CONTACT, SLOTS, Record, place
from manipkit.pusht.engine.coverage import coverage
from manipkit.pusht.engine.solver import settle, substep
from manipkit.pusht.plane import pusher_gap, rotor, scaled
from manipkit.runtime.jit import inline, kernel
from manipkit.runtime.threads import map_rows

SETUP = np.dtype(
    [
        ("pusher_pos", "f8", 2),
        ("pusher_vel", "f8", 2),
        ("block_pose", "f8", 3),
        ("goal_pose", "f8", 3),
        ("goal_pusher", "f8", 4),  # Position and velocity. The engine only hands it on.
        ("block_cog", "f8", 2),
        ("friction", "f8"),
        ("damping", "f8"),  # The share of the T's velocity that is left after a second.
    ]
)

STATE = np.dtype(
    [
        ("pusher_pos", "f8", 2),
        ("pusher_vel", "f8", 2),
        ("block_pose", "f8", 3),  # The angle is not wrapped.
        ("goal_pose", "f8", 3),
        ("goal_pusher", "f8", 4),
        ("target", "f8", 2),  # Where the pusher was last sent; NaN before the first step.
        ("coverage", "f8"),
        ("gap_px", "f8"),
        ("touched", "i8"),  # 1 if the pusher or a wall touched the T during the last step.
    ]
)

_WORLDS_PER_THREAD = 512  # Fewer take less time to step than a thread takes to wake.


class PlanarSim:
    """Commands are the pusher's targets, of shape (worlds, 2)."""

    def __init__(self, worlds: int) -> None:
        self.state = np.zeros(worlds, STATE)
        self._bodies = np.zeros(worlds, BODIES)
        self._contacts = np.zeros((worlds, SLOTS), CONTACT)

    def reset(self, worlds: np.ndarray, setups: np.ndarray) -> None:
        _reset(self.state, self._bodies, self._contacts, worlds, setups)

    def step(self, commands: np.ndarray) -> None:
        map_rows(_step, self.state, self._bodies, self._contacts, commands, grain=_WORLDS_PER_THREAD)

    def move_goal(self, world: int, pose: tuple[float, ...]) -> None:
        state = self.state[world]
        state["goal_pose"], block = pose, state["block_pose"]
        state["coverage"] = coverage(complex(*block[:2]), rotor(block[2]), complex(*pose[:2]), rotor(pose[2]))

    def resume(self, states: np.ndarray) -> None:
        self.state[:] = states
        bodies = self._bodies
        x, y, angle = self.state["block_pose"].T
        bodies["pusher"] = self.state["pusher_pos"] @ (1, 1j)
        bodies["pusher_vel"] = self.state["pusher_vel"] @ (1, 1j)
        bodies["origin"] = x + 1j * y
        bodies["angle"] = angle
        bodies["turn"] = np.exp(1j * angle)
        bodies["cog"] = bodies["origin"] + bodies["cog_body"] * bodies["turn"]

    def snapshot(self) -> tuple[np.ndarray, ...]:
        return self.state.copy(), self._bodies.copy(), self._contacts.copy()

    def restore(self, snapshot: tuple[np.ndarray, ...]) -> None:
        self.state[:], self._bodies[:], self._contacts[:] = snapshot


@kernel
def _reset(
    states: np.ndarray, all_bodies: np.ndarray, contacts: np.ndarray, worlds: np.ndarray, setups: np.ndarray
) -> None:
    for row in range(len(worlds)):
        setup, state, bodies = setups[row], states[worlds[row]], all_bodies[worlds[row]]
        bodies.cog_body = _point(setup.block_cog)
        bodies.friction = setup.friction
        bodies.retention = setup.damping**tee.DT
        place(bodies, _point(setup.pusher_pos), _point(setup.block_pose), setup.block_pose[2])
        state.touched = settle(bodies, contacts[worlds[row]])
        bodies.pusher_vel = _point(setup.pusher_vel)
        for axis in range(3):
            state.goal_pose[axis] = setup.goal_pose[axis]
        for axis in range(4):
            state.goal_pusher[axis] = setup.goal_pusher[axis]
        _store(state.target, complex(np.nan, np.nan))
        _publish(state, bodies, True)


@kernel
def _step(states: np.ndarray, all_bodies: np.ndarray, contacts: np.ndarray, targets: np.ndarray) -> None:
    for world in range(len(states)):
        state, bodies, target = states[world], all_bodies[world], _point(targets[world])
        touched = False
        for _ in range(tee.SUBSTEPS):
            pull = scaled(target - bodies.pusher, tee.STIFFNESS) - scaled(bodies.pusher_vel, tee.DAMPING)
            bodies.pusher_vel += scaled(pull, tee.DT)
            touched |= substep(bodies, contacts[world])
        state.touched = touched
        _store(state.target, target)
        moved = bodies.origin != _point(state.block_pose) or bodies.angle != state.block_pose[2]
        _publish(state, bodies, moved)


@inline
def _publish(state: Record, bodies: Record, block_moved: bool) -> None:
    _store(state.pusher_pos, bodies.pusher)
    _store(state.pusher_vel, bodies.pusher_vel)
    state.gap_px = pusher_gap((bodies.pusher - bodies.origin) * bodies.turn.conjugate())
    if block_moved:
        _store(state.block_pose, bodies.origin)
        state.block_pose[2] = bodies.angle
        state.coverage = coverage(bodies.origin, bodies.turn, _point(state.goal_pose), rotor(state.goal_pose[2]))


@inline
def _point(values: np.ndarray) -> complex:
    return complex(values[0], values[1])


@inline
def _store(values: np.ndarray, point: complex) -> None:
    values[0], values[1] = point.real, point.imag
