"""Turns the subtask that a policy noted at each step into the subtasks of an episode."""

from manipkit.datasets.language import Subtask
from manipkit.world.episode import Episode

_NOTE = "subtask"


def subtasks_of(episode: Episode) -> list[Subtask]:
    """List an episode's subtasks. The first begins with the episode, so that every frame has one.

    A step in which the policy names no subtask continues the one before. Until the policy names any, the episode's
    instruction stands in.
    """
    phrases_by_arm = {}
    for name, phrases in episode.notes.items():
        if name == _NOTE or name.endswith(f"_{_NOTE}"):
            arm = name.removesuffix(_NOTE).removesuffix("_")
            phrases_by_arm[arm] = phrases.tolist()

    subtasks: list[Subtask] = []
    for frame in range(len(episode)):
        previous_text = subtasks[-1].text if subtasks else None
        busy_arms = {arm: str(phrases[frame]) for arm, phrases in phrases_by_arm.items() if phrases[frame]}
        text = _joined(busy_arms) or previous_text or episode.instruction
        if text != previous_text:
            subtasks.append(Subtask(frame, text))
    return subtasks


def _joined(phrase_by_arm: dict[str, str]) -> str:
    """Say in one phrase what all arms do, since LeRobot allows one subtask at a time. A lone arm has no name."""
    distinct_phrases = set(phrase_by_arm.values())
    if len(phrase_by_arm) == 2 and len(distinct_phrases) == 1:
        return f"{distinct_phrases.pop()} with both arms"
    return ", and ".join(f"{phrase} with the {arm} arm" if arm else phrase for arm, phrase in phrase_by_arm.items())
