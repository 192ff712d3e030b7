"""The arm picks up the named peg, and inserts it into a socket."""

import numpy as np

from manipkit.authoring import (
    EpisodeRng,
    Insert,
    OnlyWhere,
    Peg,
    Pick,
    Retreat,
    Scene,
    Sequence,
    Socket,
    Wordings,
    fetching_if_fallen,
    hand_width,
    phrase,
    reachable_area,
    register,
    scatter,
    standing_spot,
    vary_set,
)
from manipkit.tabletop.insertion import InsertionTask

CLEARANCE_M = 0.001
"""How much larger the radius of the hole is than that of a peg, at their nominal size."""

# These lengths are in hand widths.
_PEG_RADIUS = 0.16
_PEG_HEIGHT = 0.8
_SOCKET_RADIUS = 0.42
_SOCKET_HEIGHT = 0.3

_GAP_M = 0.11  # Times the robot's scale. This leaves room for the whole hand, if it has to fetch a fallen peg.

_WORDINGS = Wordings(
    usual=(
        "Insert the {peg} into the hole.",
        "Put the {peg} in the {socket}.",
        "Pick up the {peg} and insert it into the {socket}.",
        "Fit the {peg} into the hole.",
        "Take the {peg} and push it into the hole.",
    ),
    held_out=("The {peg} goes in the hole.", "Could you slot the {peg} into the {socket}?"),
)


@register("insert-peg", seconds=45, fps=30)
class InsertPeg(InsertionTask):
    """Insert the named peg into a hole that is 2 mm wider."""

    def build(self, scene: Scene) -> None:
        """Add the socket, and pegs that all fit into it."""
        width = hand_width(self.robot)
        peg_radius = _PEG_RADIUS * width
        socket = Socket(peg_radius + CLEARANCE_M, _SOCKET_RADIUS * width, _SOCKET_HEIGHT * width, name="socket")
        self.mate = scene.add(socket)
        size = (peg_radius, _PEG_HEIGHT * width)
        self.target = scene.add(Peg(*size, name="target"))
        others = [scene.add(Peg(*size, name=f"peg{number + 1}")) for number in range(self.settings.distractors)]
        self.distractors = scene.leave_alone(others)
        self.pegs = [self.target, *others]
        scene.variable("spot", shape=2)  # Where an arm of five joints stands the peg up if it falls over.

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Draw the parts' colours and sizes, and scatter the parts."""
        vary_set(setup, [self.mate, *self.pegs], rng.stream("parts"))
        gap = _GAP_M * self.robot.scale
        scatter(setup, [self.mate], self.robot.workspace_of(self.arm.name), rng)
        scatter(setup, self.pegs, reachable_area(self.robot), rng, gap=gap, avoid=[self.mate])
        setup["spot"] = standing_spot(self.arm, setup, self.target, [self.mate, *self.pegs[1:]])

    def instruction(self, setup: np.ndarray) -> str:
        """Name the peg by its colour."""
        return phrase(setup, _WORDINGS, peg=self.target, socket=self.mate)

    def expert(self) -> OnlyWhere:
        """Pick and insert. A peg that has fallen over is fetched first."""
        insert = Insert(self.arm, self.target, into=self.mate, tolerance=CLEARANCE_M)
        work = Sequence(Pick(self.arm, self.target), insert, Retreat(self.arm))
        return fetching_if_fallen(self.target, lambda state: state["spot"], work)
