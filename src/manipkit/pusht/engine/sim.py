"""The simulator for a batch of Push-T worlds.

Positions are in px in the world frame, velocities are in px/s, and a pose is (x, y, angle in radians).
"""

from typing import NamedTuple

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import BODIES, CONTACT, SLOTS, place, to_body
from manipkit.pusht.engine.coverage import coverage
from manipkit.pusht.engine.solver import first_substep, substep
from manipkit.pusht.plane import ANGLE, pusher_gap, rotation_from_angle, scaled, to_point
from manipkit.runtime.jit import Record, inline, kernel
from manipkit.runtime.threads import map_rows

SETUP = np.dtype(
    [
        ("pusher_pos", "f8", 2),
        ("pusher_vel", "f8", 2),
        ("block_pose", "f8", 3),
        ("goal_pose", "f8", 3),
        ("goal_pusher", "f8", 4),  # The pusher's x, y, vx, vy at the goal. The engine only copies it to the state.
        ("block_cog", "f8", 2),  # The T's centre of gravity, in its body frame.
        ("friction", "f8"),  # The Coulomb coefficient between the pusher and the T.
        ("damping", "f8"),  # The fraction of the T's velocity that is left after a second.
    ]
)
"""The initial conditions and physical parameters of one episode. Datasets store these records."""

STATE = np.dtype(
    [
        ("pusher_pos", "f8", 2),
        ("pusher_vel", "f8", 2),
        ("block_pose", "f8", 3),  # The angle is not wrapped.
        ("goal_pose", "f8", 3),
        ("goal_pusher", "f8", 4),
        ("target", "f8", 2),  # The pusher's last PD target. It is NaN before the first step.
        ("coverage", "f8"),  # The fraction of the goal that the T covers.
        ("gap_px", "f8"),  # From the pusher's rim to the T. It is negative if they overlap.
        ("touched", "i8"),  # 1 if the pusher or a wall touched the T during the last step.
    ]
)
"""What one world reports after a reset or a step. Datasets store these records."""

_WORLDS_PER_THREAD = 512  # Fewer take less time to step than a thread takes to wake.


class Snapshot(NamedTuple):
    """A copy of everything that the future of a `PlanarSim` depends on."""

    state: np.ndarray
    """(worlds,) `STATE` records."""
    bodies: np.ndarray
    """(worlds,) `BODIES` records."""
    contacts: np.ndarray
    """(worlds, SLOTS) `CONTACT` records."""


class PlanarSim:
    """A batch of independent Push-T worlds, which implements the `Sim` protocol.

    Attributes:
        state: (worlds,) `STATE` records, current after every reset and step. Do not write to them.
    """

    def __init__(self, worlds: int) -> None:
        self.state = np.zeros(worlds, STATE)
        self._bodies = np.zeros(worlds, BODIES)
        self._contacts = np.zeros((worlds, SLOTS), CONTACT)

    def reset(self, worlds: np.ndarray, setups: np.ndarray) -> None:
        """Start new episodes in some of the worlds.

        Args:
            worlds: (n,) the indices of the worlds to reset.
            setups: (n,) a `SETUP` record for each of those worlds.
        """
        _reset(self.state, self._bodies, self._contacts, worlds, setups)

    def step(self, commands: np.ndarray) -> None:
        """Advance every world by one control step.

        Args:
            commands: (worlds, 2) the pusher's PD targets, in px in the world frame.
        """
        map_rows(_step, self.state, self._bodies, self._contacts, commands, min_rows_per_thread=_WORLDS_PER_THREAD)

    def suspend(self, worlds: np.ndarray) -> None:
        """Do nothing, since a step takes less time than leaving a world out would."""

    def move_goal(self, world: int, pose: tuple[float, ...]) -> None:
        """Move the goal of one world to the pose (x, y, angle) in mid-episode, and update its coverage."""
        state = self.state[world]
        state["goal_pose"] = pose
        x, y, angle = state["block_pose"]
        goal_x, goal_y, goal_angle = pose
        state["coverage"] = coverage(
            complex(x, y), rotation_from_angle(angle), complex(goal_x, goal_y), rotation_from_angle(goal_angle)
        )

    def set_state(self, states: np.ndarray) -> None:
        """Continue from stored states.

        What a state does not hold is left as it is: the T's velocity, the contacts' impulses and the broad phase.

        Args:
            states: (worlds,) `STATE` records.
        """
        self.state[:] = states
        bodies = self._bodies
        x, y, angle = self.state["block_pose"].T
        bodies["pusher_pos"] = self.state["pusher_pos"] @ (1, 1j)
        bodies["pusher_vel"] = self.state["pusher_vel"] @ (1, 1j)
        bodies["origin"] = x + 1j * y
        bodies["angle"] = angle
        bodies["rotation"] = np.exp(1j * angle)
        bodies["cog"] = bodies["origin"] + bodies["cog_body"] * bodies["rotation"]

    def snapshot(self) -> Snapshot:
        """Copy the whole state of every world, for `restore`."""
        return Snapshot(self.state.copy(), self._bodies.copy(), self._contacts.copy())

    def restore(self, snapshot: Snapshot) -> None:
        """Return every world to a snapshot, from which the same commands give the same states bit for bit."""
        self.state[:] = snapshot.state
        self._bodies[:] = snapshot.bodies
        self._contacts[:] = snapshot.contacts


@kernel
def _reset(
    states: np.ndarray, all_bodies: np.ndarray, all_contacts: np.ndarray, worlds: np.ndarray, setups: np.ndarray
) -> None:
    """Put the chosen worlds in their set-ups, and write their first states.

    Args:
        states: (worlds,) `STATE` records, which are updated in place.
        all_bodies: (worlds,) `BODIES` records, which are updated in place.
        all_contacts: (worlds, SLOTS) `CONTACT` records, which are updated in place.
        worlds: (n,) the indices of the worlds to reset.
        setups: (n,) a `SETUP` record for each of those worlds.
    """
    for row in range(len(worlds)):
        world = worlds[row]
        setup = setups[row]
        state = states[world]
        bodies = all_bodies[world]

        bodies.cog_body = to_point(setup.block_cog)
        bodies.friction = setup.friction
        bodies.velocity_retention = setup.damping**tee.DT
        place(bodies, to_point(setup.pusher_pos), to_point(setup.block_pose), setup.block_pose[ANGLE])
        state.touched = first_substep(bodies, all_contacts[world])
        bodies.pusher_vel = to_point(setup.pusher_vel)

        _copy_values(setup.goal_pose, state.goal_pose)
        _copy_values(setup.goal_pusher, state.goal_pusher)
        _store_point(state.target, complex(np.nan, np.nan))
        _report_pusher(state, bodies)
        _report_block(state, bodies)


@kernel
def _step(states: np.ndarray, all_bodies: np.ndarray, all_contacts: np.ndarray, targets: np.ndarray) -> None:
    """Advance every world by one control step, which is `tee.SUBSTEPS` substeps.

    Before each substep, the PD law updates the pusher's velocity: v += (STIFFNESS (target - x) - DAMPING v) dt.

    Args:
        states: (worlds,) `STATE` records, which are updated in place.
        all_bodies: (worlds,) `BODIES` records, which are updated in place.
        all_contacts: (worlds, SLOTS) `CONTACT` records, which are updated in place.
        targets: (worlds, 2) the pusher's PD targets, in px in the world frame.
    """
    for world in range(len(states)):
        state = states[world]
        bodies = all_bodies[world]
        target = to_point(targets[world])

        touched = False
        for _ in range(tee.SUBSTEPS):
            acceleration = scaled(target - bodies.pusher_pos, tee.STIFFNESS) - scaled(bodies.pusher_vel, tee.DAMPING)
            bodies.pusher_vel += scaled(acceleration, tee.DT)
            touched |= substep(bodies, all_contacts[world])

        state.touched = touched
        _store_point(state.target, target)
        _report_pusher(state, bodies)
        # Coverage is costly, and in most steps the T lies still.
        block_moved = bodies.origin != to_point(state.block_pose) or bodies.angle != state.block_pose[ANGLE]
        if block_moved:
            _report_block(state, bodies)


@inline
def _report_pusher(state: Record, bodies: Record) -> None:
    """Write the pusher's position, its velocity and its gap to the T into the state."""
    _store_point(state.pusher_pos, bodies.pusher_pos)
    _store_point(state.pusher_vel, bodies.pusher_vel)
    state.gap_px = pusher_gap(to_body(bodies, bodies.pusher_pos))


@inline
def _report_block(state: Record, bodies: Record) -> None:
    """Write the T's pose and its coverage of the goal into the state."""
    _store_point(state.block_pose, bodies.origin)
    state.block_pose[ANGLE] = bodies.angle
    goal_rotation = rotation_from_angle(state.goal_pose[ANGLE])
    state.coverage = coverage(bodies.origin, bodies.rotation, to_point(state.goal_pose), goal_rotation)


@inline
def _store_point(values: np.ndarray, point: complex) -> None:
    """Write a point's x and y to the start of an array."""
    values[0] = point.real
    values[1] = point.imag


@inline
def _copy_values(source: np.ndarray, destination: np.ndarray) -> None:
    """Copy one short vector to another. Slice assignment would allocate, which a kernel cannot."""
    for index in range(len(source)):
        destination[index] = source[index]
