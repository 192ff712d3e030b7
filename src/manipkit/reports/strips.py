"""Frames from typical episodes, and from the worst."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from manipkit.datasets.reader.info import PICTURES
from manipkit.datasets.reader.pictures import pictures
from manipkit.datasets.reader.texts import narratives
from manipkit.reports.digest import Digest
from manipkit.runtime.findings import Refusal

_FRAMES, _EPISODES, _CAMERAS = 8, 3, 3
_LARGEST = (256, 256)


@dataclass(frozen=True)
class Strip:
    title: str
    text: str
    frames: list[int]
    cameras: dict[str, list[str]]


def strips(digest: Digest) -> dict[str, list[Strip]]:
    ranked, rule = _best_first(digest)
    count = min(_EPISODES, max(len(ranked) // 2, 1))
    worst, others = ranked[::-1][:count], ranked[:-count]
    middle = max(min(len(ranked) // 2 - count // 2, len(others) - count), 0)
    groups = {"Typical episodes": others[middle : middle + count], f"Worst episodes: {rule}": worst}
    with Refusal(digest.dataset.root).catching():
        stories = narratives(digest.dataset)
    return {heading: [_strip(digest, row, stories) for row in rows] for heading, rows in groups.items() if rows}


def _best_first(digest: Digest) -> tuple[list[int], str]:
    measures = digest.measures
    keys: list[Any] = [measures["length"]]
    rule = "the longest"
    if digest.outcomes:
        solved, steps = ([row[name] for row in digest.outcomes] for name in ("solved", "length"))
        keys, rule = [steps, np.logical_not(solved)], "unsolved, or the slowest to solve"
        keys[:0] = [-measures["best_reward"]] if "best_reward" in measures else []
    elif "succeeded" in measures and measures["succeeded"].any():
        keys, rule = [*keys, ~measures["succeeded"]], "with no success, or the longest"
    elif "best_reward" in measures:
        keys, rule = [*keys, -measures["best_reward"]], "the lowest best reward"
    return np.lexsort(keys).tolist(), rule


def _strip(digest: Digest, row: int, stories: dict[int, str]) -> Strip:
    dataset = digest.dataset
    index, length = int(dataset.episodes.index[row]), int(dataset.episodes.length[row])
    title, shown = f"Episode {index}: {length} frames", length
    if digest.outcomes:
        outcome = digest.outcomes[row]
        verdict = f"solved in {outcome['solved_step']} steps" if outcome["solved"] else "not solved"
        title, shown = f"Episode {index}, seed {outcome['seed']}: {verdict}", min(length, outcome["length"] + 1)
    frames = np.unique(np.linspace(0, shown - 1, _FRAMES).round().astype(int)).tolist()
    text = stories.get(index) or "; ".join(dataset.episodes.tasks_of(row))
    depths = {name for name, feature in dataset.cameras(*PICTURES).items() if feature.is_depth}
    names = [name for name in dataset.shown_cameras if name not in depths][:_CAMERAS]
    return Strip(
        title, text, frames, {name: list(map(_data_url, pictures(dataset, name, row, frames))) for name in names}
    )


def _data_url(picture: np.ndarray) -> str:
    image = Image.fromarray(picture)
    image.thumbnail(_LARGEST)
    image.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
