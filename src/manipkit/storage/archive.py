"""Episodes as they are stored in every dataset of ours, at full precision."""

import collections
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets.arrow import from_column, from_ragged_column, read_table, to_column, to_ragged_column
from manipkit.datasets.folder import StagingArea
from manipkit.datasets.manifest import SHARD_EPISODES, Manifest, archive_path, plans_path
from manipkit.runtime.errors import UsageError
from manipkit.world.episode import Derived, Episode, plan_rows
from manipkit.world.task import Arrays

_NOTES, _COLUMNS, _METRICS = "notes.", "columns.", "metrics."
_VARIATIONS = pa.list_(
    pa.struct({"name": pa.string(), "shape": pa.list_(pa.int64()), "values": pa.list_(pa.float64())})
)


def storable(episode: Episode) -> Episode:
    """Without the fields of its states that are objects, such as packed pictures."""
    kind = episode.states.dtype
    numbers = [name for name in kind.names or () if not kind[name].hasobject]
    if not kind.hasobject:
        return episode
    return replace(episode, states=episode.states[numbers].astype([(name, kind[name]) for name in numbers]))


def write_archive(stage: StagingArea, shard: int, episodes: Sequence[Episode]) -> None:
    columns = {
        "seed": [episode.seed for episode in episodes],
        "commit": [episode.commit for episode in episodes],
        "setup": to_column(np.array([episode.setup for episode in episodes])),
        "actions": to_ragged_column([episode.actions for episode in episodes]),
        "states": to_ragged_column([episode.states for episode in episodes]),
    }
    columns |= _to_group(_NOTES, [episode.notes for episode in episodes])
    columns |= _derived_columns([episode.derived for episode in episodes if episode.derived])
    plans = [row for index, each in enumerate(episodes, shard * SHARD_EPISODES) for row in plan_rows(index, each)]
    for name, table in ((archive_path(shard), pa.table(columns)), (plans_path(shard), pa.Table.from_pylist(plans))):
        pq.write_table(table, stage.path(name), compression="zstd", use_dictionary=False, write_page_checksum=True)


def read_archive(root: Path, shard: int) -> list[Episode]:
    path, plans = root / plans_path(shard), collections.defaultdict(list)
    try:
        for plan in read_table(path).to_pylist():
            del plan["plan_index"]
            plans[plan.pop("episode_index") % SHARD_EPISODES].append(plan)
        table = read_table(path := root / archive_path(shard))
        setups = from_column(table["setup"])
        actions, states = from_ragged_column(table["actions"]), from_ragged_column(table["states"])
        notes = _from_group(_NOTES, table)
        derived = _read_derived(table) if "outcome" in table.column_names else [None] * len(table)
        return [
            Episode(
                seed=row["seed"],
                setup=setups[index],
                states=states[index],
                actions=actions[index],
                notes=notes[index],
                plans=plans[index],
                commit=row["commit"],
                derived=derived[index],
            )
            for index, row in enumerate(table.select(["seed", "commit"]).to_pylist())
        ]
    except (OSError, LookupError, ValueError, TypeError, AttributeError, pa.ArrowException) as error:
        raise UsageError(f"Cannot read {path}: {error}. Restore the file from a copy.") from None


def stored_episodes(root: Path, manifest: Manifest, start: int = 0) -> Iterator[Episode]:
    """A dataset's episodes from `start` on, read a shard at a time."""
    for shard in manifest.shards[start // SHARD_EPISODES :]:
        first, path = shard * SHARD_EPISODES, root / archive_path(shard)
        episodes, expected = read_archive(root, shard), min(SHARD_EPISODES, manifest.episodes - first)
        if len(episodes) < expected:
            raise UsageError(f"{path} holds {len(episodes)} episodes, not {expected}. Restore it from a copy.")
        yield from episodes[max(start - first, 0) : expected]


def episodes_of_shard(root: Path, manifest: Manifest, shard: int) -> list[Episode]:
    """Read the episodes that one shard holds."""
    return list(itertools.islice(stored_episodes(root, manifest, shard * SHARD_EPISODES), SHARD_EPISODES))


def _derived_columns(derived: list[Derived]) -> dict[str, Any]:
    if not derived:
        return {}
    variations = [
        [{"name": name, "shape": array.shape, "values": array.ravel().astype(float)} for name, array in arrays.items()]
        for arrays in (each.variations for each in derived)
    ]
    return {
        **_to_group(_COLUMNS, [each.columns for each in derived]),
        **_to_group(_METRICS, [each.metrics for each in derived]),
        "outcome": [json.dumps(each.outcome, default=np.generic.item) for each in derived],
        "variations": pa.array(variations, _VARIATIONS),
    }


def _read_derived(table: pa.Table) -> list[Derived]:
    outcomes = map(json.loads, table["outcome"].to_pylist())
    variations = [
        {array["name"]: np.reshape(array["values"], array["shape"]) for array in arrays}
        for arrays in table["variations"].to_pylist()
    ]
    return list(map(Derived, _from_group(_COLUMNS, table), _from_group(_METRICS, table), outcomes, variations))


def _to_group(prefix: str, per_episode: list[Arrays]) -> dict[str, pa.Array]:
    """Make a column of each name, whose cells hold an episode's array."""
    return {prefix + name: to_ragged_column([arrays[name] for arrays in per_episode]) for name in per_episode[0]}


def _from_group(prefix: str, table: pa.Table) -> list[Arrays]:
    names = [name for name in table.column_names if name.startswith(prefix)]
    cells = {name.removeprefix(prefix): from_ragged_column(table[name]) for name in names}
    return [{name: arrays[row] for name, arrays in cells.items()} for row in range(len(table))]
