"""The stages at which an arm's episode can fail. This needs no MuJoCo."""

import enum


class Stage(enum.StrEnum):
    """How far a failed episode got, from the earliest stage to the latest."""

    NEVER_REACHED = "never reached"
    WRONG_OBJECT = "wrong object"
    MISSED_GRASP = "missed grasp"
    DROPPED = "dropped"
    MISPLACED = "misplaced"
    UNFINISHED = "unfinished"
    INVALID = "invalid"

    @property
    def meaning(self) -> str:
        """What happened, in a sentence."""
        return _MEANINGS[self]


_MEANINGS = {
    Stage.NEVER_REACHED: "The hand never came to the object.",
    Stage.WRONG_OBJECT: "The hand took another object, or went only to another.",
    Stage.MISSED_GRASP: "The hand came to the object, and never got a hold that moved it.",
    Stage.DROPPED: "The object slipped out of the hand, or was let fall.",
    Stage.MISPLACED: "The object was set down or pushed, and did not end up as the task asks.",
    Stage.UNFINISHED: "Time ran out with the work under way, or the object had hardly been moved.",
    Stage.INVALID: "The physics broke down, which says nothing of the policy.",
}
