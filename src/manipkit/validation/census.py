"""Holds the episode table against the rows' own indices."""

from collections.abc import Iterator

import numpy as np

from manipkit.datasets.reader.cells import read_cells
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import parquet
from manipkit.datasets.reader.rows import Piece, batches, into_blocks
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.data_files import DataFiles, survey
from manipkit.validation.diagnosis import WITNESSES, Diagnosis
from manipkit.validation.lost_episodes import find_lost_episodes, report_lost_episodes
from manipkit.validation.placement import Placement

LONGEST_EPISODE = 10_000_000
MOST_ROWS_TO_DIAGNOSE = 50_000_000
_INDICES = ("episode_index", "frame_index", "index")


def take_census(dataset: Dataset, findings: Findings) -> Placement:
    """A sound dataset is streamed. Only one whose indices are wrong has them all read into memory."""
    files, episodes = survey(dataset, findings), dataset.episodes
    if _is_as_listed(dataset, files):
        bounds, rows = np.cumsum([0, *episodes.length]), np.arange(len(episodes))
        file_bounds = np.cumsum([0, *files.rows.values()])
        placement = Placement(list(files.rows), file_bounds, bounds, episodes.index, rows, episodes.length)
        placement.lost = find_lost_episodes(dataset, placement)
    else:
        columns = _read_witnesses(dataset, files)
        placement = Diagnosis(dataset, files.rows, columns, findings).place()
    if len(placement.counts) and placement.counts.max() > LONGEST_EPISODE:
        raise Fault("too-large", f"an episode of {placement.counts.max():,} rows", f"at most {LONGEST_EPISODE:,}")

    report_lost_episodes(dataset, placement.lost, findings)
    _check_absent(dataset, placement, files.damaged, findings)
    _check_numbering(dataset, placement, findings)
    _check_ranges(dataset, placement, findings)
    _check_references(dataset, placement, findings)
    return placement


def _pieces(dataset: Dataset, name: str, columns: tuple[str, ...]) -> Iterator[Piece]:
    for batch in batches(dataset.root, name, columns):
        cells = {column: read_cells(batch[column], (1,)).values for column in batch.schema.names}
        yield len(batch), {column: values for column, values in cells.items() if values is not None}


def _is_as_listed(dataset: Dataset, files: DataFiles) -> bool:
    episodes = dataset.episodes
    if episodes.length.min() < 1 or episodes.length.max() > LONGEST_EPISODE:
        return False
    if sum(episodes.length.tolist()) != sum(files.rows.values()):
        return False
    bounds, seen = np.cumsum([0, *episodes.length]), 0
    pieces = (piece for name in files.rows for piece in _pieces(dataset, name, _INDICES))
    try:
        for block in into_blocks(pieces, bounds):
            numbers = block.spread(episodes.index[block.first :][: len(block.starts)])
            expected = numbers, block.frames, seen + np.arange(len(numbers))
            if not all(np.all(block.values.get(name) == each) for name, each in zip(_INDICES, expected, strict=True)):
                return False
            seen += len(numbers)
    except Fault:
        return False
    return seen == bounds[-1]


def _read_witnesses(dataset: Dataset, files: DataFiles) -> dict[str, np.ndarray]:
    """NaN where a file or a row has nothing to say. Files that fail are moved among the damaged."""
    parts: dict[str, list[np.ndarray]] = {name: [np.empty(0)] for name in WITNESSES}
    total = 0
    for name in list(files.rows):
        try:
            pieces = []
            for piece in _pieces(dataset, name, WITNESSES):
                pieces.append(piece)
                if (total := total + piece[0]) > MOST_ROWS_TO_DIAGNOSE:
                    raise OverflowError
            if files.rows[name] and not pieces:
                with parquet(dataset.root, name) as file:
                    raise Fault("column-missing", f"only {file.schema_arrow.names}", "the index columns", name)
        except OverflowError:
            expected = f"at most {MOST_ROWS_TO_DIAGNOSE:,} rows, to tell why"
            raise Fault("too-large", "rows that disagree with the episode table", expected) from None
        except Fault as fault:
            files.damaged[name] = fault
            del files.rows[name]
            continue
        for column, part in parts.items():
            part += [values[column][:, 0] if column in values else np.full(rows, np.nan) for rows, values in pieces]
    columns = {name: np.concatenate(part, dtype=np.float64) for name, part in parts.items()}
    return {name: np.where(np.abs(values) < 2**53, values, np.nan) for name, values in columns.items()}


def _check_absent(dataset: Dataset, placement: Placement, damaged: dict[str, Fault], findings: Findings) -> None:
    episodes, lost = dataset.episodes, dict[str, list[int]]()
    present = set(episodes.index[placement.listed[placement.listed >= 0]].tolist())
    for row, index in enumerate(episodes.index.tolist()):
        file = episodes.data_file[row] if episodes.data_file else next(iter(damaged), None)
        if index not in present and file in damaged:
            lost.setdefault(file, []).append(index)
        elif index not in present:
            findings.add("episode-missing", "no rows", max(episodes.length[row], 1), file=file, episode=index)
    for name, fault in damaged.items():
        if name in lost or fault.code != "file-missing" or name in dataset.data_files:
            fault.episodes = lost.get(name, ())
            fault.episode = lost[name][0] if name in lost else None
            findings.take(fault)


def _check_numbering(dataset: Dataset, placement: Placement, findings: Findings) -> None:
    episodes = dataset.episodes
    if (moved := np.flatnonzero(episodes.stored_row != np.arange(len(episodes)))).size:
        code = "lines-unsorted" if dataset.layout.startswith("v2") else "episode-order"
        found = f"episode {episodes.index[moved[0]]} in row {episodes.stored_row[moved[0]]}"
        findings.add(code, found, f"row {moved[0]}", file=episodes.file, count=len(moved))
    # A gap that an unlisted or a lost episode fills has been reported as that.
    unlisted = np.setdiff1d(placement.index[placement.listed < 0], episodes.index)
    numbers = np.sort(np.concatenate([episodes.index, unlisted, np.array(placement.lost, np.int64)]))
    wrong = np.flatnonzero(numbers != np.arange(len(numbers)))
    if wrong.size and numbers[wrong[0]] in episodes.index:
        findings.add("episode-numbering", numbers[wrong[0]], wrong[0], file=episodes.file, count=len(wrong))


def _check_ranges(dataset: Dataset, placement: Placement, findings: Findings) -> None:
    episodes = dataset.episodes
    if episodes.ranges is None:
        return
    rows, stated = placement.listed[placement.listed >= 0], episodes.ranges
    actual = np.stack([placement.bounds[:-1], placement.bounds[1:]], 1)[placement.listed >= 0]
    if not placement.complete or findings.has("episode-length"):
        # The rows or the lengths are at fault, so the ranges need only agree with themselves.
        spans, length = np.diff(stated)[rows, 0], episodes.length[rows]
        wrong = np.flatnonzero((spans != length) & (spans != placement.lengths[rows]))
        actual = np.stack([stated[rows, 0], stated[rows, 0] + placement.lengths[rows]], 1)
    else:
        wrong = np.flatnonzero((stated[rows] != actual).any(axis=1))
    for place in wrong.tolist():
        row, (start, stop) = rows[place], stated[rows[place]]
        previous = stated[row - 1, 1] if row else 0
        if (start, stop + 1) == tuple(actual[place]):
            kind = "an inclusive end"
        elif start == previous:
            kind = "the wrong end"
        else:
            kind = "a restart" if start == 0 else "an overlap" if start < previous else "a gap"
        found, expected = f"dataset_from_index {start} and dataset_to_index {stop}, {kind}", actual[place].tolist()
        findings.add("episode-range", found, expected, file=episodes.file, episode=episodes.index[row])


def _check_references(dataset: Dataset, placement: Placement, findings: Findings) -> None:
    episodes = dataset.episodes
    if episodes.data_file is None or placement.order is not None:
        return
    firsts, lasts = placement.file_numbers(placement.bounds[:-1]), placement.file_numbers(placement.bounds[1:] - 1)
    for row, first, last in zip(placement.listed.tolist(), firsts.tolist(), lasts.tolist(), strict=True):
        if row >= 0 and (holders := placement.files[first : last + 1]) != [episodes.data_file[row]]:
            stated, expected = episodes.data_file[row], " and ".join(holders)
            findings.add("episode-file", stated, expected, file=episodes.file, episode=episodes.index[row])
