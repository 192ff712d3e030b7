"""Turns what a policy noted at each step, perhaps for each of its arms, into one subtask for each row."""

import itertools

from manipkit.world.episode import Episode

_NOTE = "subtask"
_MAX_FLICKER_S = 0.3


def subtasks_of(episode: Episode, fps: float) -> list[str]:
    """Give the subtask of each of an episode's steps, of which there are `fps` in a second.

    A step in which the policy names no subtask continues the one before. Until the policy names any, the episode's
    instruction stands in.
    """
    phrases_by_arm = {}
    for name, phrases in episode.notes.items():
        if name == _NOTE or name.endswith(f"_{_NOTE}"):
            arm = name.removesuffix(_NOTE).removesuffix("_")
            phrases_by_arm[arm] = phrases.tolist()

    subtasks = []
    text = episode.instruction
    for step in range(len(episode)):
        busy_arms = {arm: str(phrases[step]) for arm, phrases in phrases_by_arm.items() if phrases[step]}
        text = _joined(busy_arms) or text
        subtasks.append(text)
    return _without_flicker(subtasks, max_steps=int(_MAX_FLICKER_S * fps))


def _without_flicker(subtasks: list[str], max_steps: int) -> list[str]:
    """Drop each subtask that interrupts another for only a few steps, as happens where one skill hands over."""
    runs = [list(run) for _, run in itertools.groupby(subtasks)]
    steady = runs[0]
    for run, next_run in itertools.zip_longest(runs[1:], runs[2:]):
        is_flicker = len(run) <= max_steps and next_run is not None and next_run[0] == steady[-1]
        steady += [steady[-1]] * len(run) if is_flicker else run
    return steady


def _joined(phrase_by_arm: dict[str, str]) -> str:
    """Say in one phrase what all arms do, since LeRobot allows one subtask at a time. A lone arm has no name."""
    distinct_phrases = set(phrase_by_arm.values())
    if len(phrase_by_arm) == 2 and len(distinct_phrases) == 1:
        return f"{distinct_phrases.pop()} with both arms"
    return ", and ".join(f"{phrase} with the {arm} arm" if arm else phrase for arm, phrase in phrase_by_arm.items())
