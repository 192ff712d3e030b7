"""The arm picks up the named peg, and inserts it into a socket."""

import numpy as np

from manipkit.authoring import (
    ClutterSettings,
    EpisodeRng,
    Insert,
    OnlyWhere,
    Outcome,
    Peg,
    Pick,
    Retreat,
    Scene,
    Sequence,
    Socket,
    SuiteTask,
    Wordings,
    fetching_if_fallen,
    insertion,
    is_inserted,
    phrase,
    reachable_area,
    register,
    scatter,
    vary_set,
)
from manipkit.scene.items import hand_width
from manipkit.scene.mating import lower_end
from manipkit.skills.rules import norm
from manipkit.skills.standing import standing_spot
from manipkit.world.observer import Arrays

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
class InsertPeg(SuiteTask):
    """Insert the named peg into a hole that is 2 mm wider."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the socket, and pegs that all fit into it."""
        width = hand_width(self.robot)
        peg_radius = _PEG_RADIUS * width
        socket = Socket(peg_radius + CLEARANCE_M, _SOCKET_RADIUS * width, _SOCKET_HEIGHT * width, name="socket")
        self.socket = scene.add(socket)
        size = (peg_radius, _PEG_HEIGHT * width)
        self.target = scene.add(Peg(*size, name="target"))
        others = [scene.add(Peg(*size, name=f"peg{number + 1}")) for number in range(self.settings.distractors)]
        self.distractors = scene.leave_alone(others)
        self.pegs = [self.target, *others]
        scene.variable("spot", shape=2)  # Where an arm of five joints stands the peg up if it falls over.

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Draw the parts' colours and sizes, and scatter the parts."""
        vary_set(setup, [self.socket, *self.pegs], rng.stream("parts"))
        gap = _GAP_M * self.robot.scale
        scatter(setup, [self.socket], self.robot.workspace_of(self.arm.name), rng)
        scatter(setup, self.pegs, reachable_area(self.robot), rng, gap=gap, avoid=[self.socket])
        setup["spot"] = standing_spot(self.arm, setup, self.target, [self.socket, *self.pegs[1:]])

    def instruction(self, setup: np.ndarray) -> str:
        """Name the peg by its colour."""
        return phrase(setup, _WORDINGS, peg=self.target, socket=self.socket)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the peg stands still on the floor of the hole, untouched, unless another peg has been taken."""
        depth = insertion(state, self.target, self.socket)
        is_seated = is_inserted(state, self.target, self.socket)
        return Outcome(
            success=is_seated & self.is_let_go(state, self.target) & ~self.distractors.were_taken(state),
            milestones={"grasped": self.is_held(state, self.target), "entered": depth > 0, "seated": is_seated},
            metrics={"insertion": depth, "distractor_shift": self.distractors.shift(state)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the peg, having the peg's end near the socket, and the depth of the peg in the hole."""
        remaining = norm(lower_end(state, self.target) - self.socket.position(state))
        return self.carrying_rewards(state, self.target, remaining, outcome.milestones["entered"]) | {
            "insert": 0.5 * outcome.metrics["insertion"],
            "success": outcome.success.astype(float),
        }

    def expert(self) -> OnlyWhere:
        """Pick and insert. A peg that has fallen over is fetched first."""
        insert = Insert(self.arm, self.target, into=self.socket, tolerance=CLEARANCE_M)
        work = Sequence(Pick(self.arm, self.target), insert, Retreat(self.arm))
        return fetching_if_fallen(self.target, lambda state: state["spot"], work)
