"""Works out why the rows disagree with the episode table.

Four columns say where a row belongs: `episode_index`, `frame_index`, `index` and `timestamp`. The episode table and the
boundaries between files say so too. Whichever of these the others contradict is reported as the fault.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import open_parquet
from manipkit.datasets.reader.rows import Piece
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.data_files import DataFiles, read_scalar_columns
from manipkit.validation.lost_episodes import find_lost_episodes
from manipkit.validation.placement import UNLISTED, Describe, Placement

MAX_DIAGNOSED_ROWS = 50_000_000
"""The most rows whose position columns are read into memory."""

_POSITION_COLUMNS = ("episode_index", "frame_index", "index", "timestamp")
_FLOAT64_EXACT_LIMIT = 2**53
_VOTES_FOR_A_BOUNDARY = 2


def diagnose(dataset: Dataset, files: DataFiles, findings: Findings) -> Placement:
    """Find where the episodes really lie among the rows, and report what disagrees with that.

    Args:
        dataset: A dataset whose rows do not match its episode table.
        files: Its data files. One that fails while it is read is moved to `files.damaged`.
        findings: Where the faults are recorded.

    Raises:
        Fault: If there are too many rows to hold in memory.
    """
    columns = _read_position_columns(dataset, files)
    order = _find_row_order(columns, dataset.episodes.length)
    if order is not None:
        columns = columns.reordered(order)

    placement = _place_episodes(dataset, files, columns, order)
    _Diagnosis(dataset, placement, columns, findings).report()
    return placement


@dataclass(frozen=True)
class _PositionColumns:
    """Holds the columns that say where each row belongs. Each is (rows,) float64, with NaN for a missing value."""

    episode_index: np.ndarray
    frame_index: np.ndarray
    index: np.ndarray
    timestamp: np.ndarray

    def reordered(self, order: np.ndarray) -> Self:
        return type(self)(self.episode_index[order], self.frame_index[order], self.index[order], self.timestamp[order])


def _read_position_columns(dataset: Dataset, files: DataFiles) -> _PositionColumns:
    pieces: list[Piece] = []
    rows_read = 0
    for file, stated_rows in list(files.row_counts.items()):
        file_pieces = []
        try:
            for rows, values in read_scalar_columns(dataset, file, _POSITION_COLUMNS):
                file_pieces.append((rows, values))
                rows_read += rows
                if rows_read > MAX_DIAGNOSED_ROWS:
                    break
            if stated_rows > 0 and not file_pieces:
                with open_parquet(dataset.root, file) as table:
                    raise Fault("column-missing", f"only {table.schema_arrow.names}", "the index columns", file)
        except Fault as fault:
            files.damaged[file] = fault
            del files.row_counts[file]
            continue

        if rows_read > MAX_DIAGNOSED_ROWS:
            expected = f"at most {MAX_DIAGNOSED_ROWS:,} rows, the limit for working out the cause"
            raise Fault("too-large", "rows that disagree with the episode table", expected)
        pieces += file_pieces

    return _PositionColumns(**{name: _join_column(pieces, name) for name in _POSITION_COLUMNS})


def _join_column(pieces: list[Piece], name: str) -> np.ndarray:
    """Join one column of all pieces, with NaN where a value is absent or too large to be exact."""
    parts = [np.empty(0)]
    for rows, values in pieces:
        parts.append(values[name].ravel() if name in values else np.full(rows, np.nan))
    column = np.concatenate(parts, dtype=np.float64)
    return np.where(np.abs(column) < _FLOAT64_EXACT_LIMIT, column, np.nan)


def _find_row_order(columns: _PositionColumns, listed_lengths: np.ndarray) -> np.ndarray | None:
    """Return the permutation that sorts the rows if whole rows were moved, and otherwise None.

    If rows were moved, sorting them by episode and frame also puts `timestamp` and `index` in order. If that fails,
    the rows are in place and a column is wrong.
    """
    order = np.lexsort((columns.frame_index, columns.episode_index))
    if (order == np.arange(len(order))).all():
        return None

    same_episode = np.diff(columns.episode_index[order]) == 0
    frames_are_distinct = (np.diff(columns.frame_index[order])[same_episode] > 0).all()
    time_goes_backwards = (np.diff(columns.timestamp[order])[same_episode] < 0).any()
    if not frames_are_distinct or time_goes_backwards:
        return None
    if (np.diff(columns.index[order]) > 0).all():
        return order

    # `index` may have been written again after the rows were moved, so the episodes' lengths decide.
    fits_when_sorted = _runs_have_lengths(columns.episode_index[order], listed_lengths)
    fits_as_stored = _runs_have_lengths(columns.episode_index, listed_lengths)
    only_episode_index_moved = fits_as_stored and (np.diff(columns.episode_index) < 0).any()
    if fits_when_sorted and not only_episode_index_moved:
        return order
    return None


def _runs_have_lengths(episode_index: np.ndarray, lengths: np.ndarray) -> bool:
    """Tell whether the runs of equal values in `episode_index` have these lengths, in this order."""
    run_stops = np.flatnonzero(np.diff(episode_index, append=np.inf)) + 1
    return np.array_equal(run_stops, lengths.cumsum())


def _place_episodes(
    dataset: Dataset, files: DataFiles, columns: _PositionColumns, order: np.ndarray | None
) -> Placement:
    table = dataset.episodes
    file_bounds = files.bounds()

    proposed_bounds = [table.length.cumsum()]
    if order is None:  # Once the rows are sorted, the files' boundaries say nothing about them.
        proposed_bounds.append(file_bounds)
    bounds = _vote_on_bounds(columns, proposed_bounds)
    episode_indices, table_rows = _identify_episodes(dataset, columns.episode_index, bounds)

    placement = Placement(
        files=list(files.row_counts),
        file_bounds=file_bounds,
        bounds=bounds,
        episode_indices=episode_indices,
        table_rows=table_rows,
        lengths=table.length.copy(),
        row_order=order,
    )
    placement.lost = find_lost_episodes(dataset, placement)

    # A table row that repeats the index of a stored episode, and has no rows of its own, needs no frames.
    names_a_stored_episode = np.isin(table.index, table.index[table_rows[placement.is_listed]])
    repeated_table_rows = np.setdiff1d(np.flatnonzero(names_a_stored_episode), table_rows)
    placement.lengths[repeated_table_rows] = 0
    return placement


def _vote_on_bounds(columns: _PositionColumns, proposed_bounds: list[np.ndarray]) -> np.ndarray:
    """Find the first row of each episode, and then the total: an episode starts wherever two sources say so."""
    total_rows = len(columns.episode_index)
    episode_changes = np.abs(np.diff(columns.episode_index)) > 0
    is_at_zero = (columns.frame_index[1:] == 0) | (columns.timestamp[1:] == 0)
    frame_jumps_back = np.diff(columns.frame_index) < -1

    votes = np.zeros(total_rows + 1, np.int8)
    votes[1:-1] += episode_changes
    votes[1:-1] += is_at_zero | frame_jumps_back
    for starts in proposed_bounds:
        is_inside = (starts > 0) & (starts < total_rows)
        votes[starts[is_inside]] += 1
    votes[0] = _VOTES_FOR_A_BOUNDARY
    votes[-1] = _VOTES_FOR_A_BOUNDARY
    return np.flatnonzero(votes >= _VOTES_FOR_A_BOUNDARY)


def _identify_episodes(
    dataset: Dataset, episode_index: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each stored episode's index, and its row in the episode table or `UNLISTED`."""
    table = dataset.episodes
    counts = np.diff(bounds)
    if np.array_equal(counts, table.length):
        return table.index, np.arange(len(table))

    # If most of an episode's rows agree on its index, the median is that index.
    episode_of_row = np.repeat(np.arange(len(counts)), counts)
    sorted_within_episodes = np.lexsort((episode_index, episode_of_row))
    medians = episode_index[sorted_within_episodes[bounds[:-1] + counts // 2]]
    if len(medians) == len(table) and ((medians == table.index) | (counts == table.length)).all():
        return table.index, np.arange(len(table))

    indices = np.where(np.isnan(medians), np.arange(len(medians)), medians).astype(np.int64)
    unclaimed_table_rows: dict[int, int] = {}
    for table_row, index in enumerate(table.index.tolist()):
        unclaimed_table_rows.setdefault(index, table_row)
    table_rows = [unclaimed_table_rows.pop(index, UNLISTED) for index in indices.tolist()]
    return indices, np.array(table_rows, np.int64)


@dataclass(frozen=True)
class _Diagnosis:
    """Reports where the columns and the episode table disagree with a placement. Rows are counted in sorted order."""

    dataset: Dataset
    placement: Placement
    columns: _PositionColumns
    findings: Findings

    def report(self) -> None:
        placement = self.placement
        order = placement.row_order
        if order is not None:
            moved = np.flatnonzero(order != np.arange(len(order)))
            self._report_rows("row-order", moved, lambda row: (f"the frame in row {order[row]}", f"row {row}"))

        right_episodes = np.repeat(placement.episode_indices, placement.row_counts)
        self._check_column("episode-index-wrong", "episode_index", self.columns.episode_index, right_episodes)
        for episode in range(len(placement.episode_indices)):
            self._check_episode(episode)

        # Missing or extra rows shift every later `index`, and have been reported as the cause.
        if placement.complete or (self.findings.has("episode-unlisted") and not placement.lost):
            self._check_column("index-wrong", "index", self.columns.index, np.arange(placement.total_rows))

    def _check_column(self, code: str, name: str, found: np.ndarray, expected: np.ndarray) -> None:
        wrong_rows = np.flatnonzero(_differs(found, expected))
        self._report_rows(code, wrong_rows, lambda row: (f"{found[row]:.15g}", expected[row]), name)

    def _check_episode(self, episode: int) -> None:
        """Check a stored episode's length and `frame_index`. Correct `placement.lengths` if the table is wrong."""
        table = self.dataset.episodes
        start = self.placement.bounds[episode]
        count = self.placement.row_counts[episode]
        table_row = self.placement.table_rows[episode]
        if table_row == UNLISTED:
            self._report_rows("episode-unlisted", np.array([start]), lambda _: (f"{count} rows", "none"))
            return

        frame_index = self.columns.frame_index[start : start + count]
        timestamp = self.columns.timestamp[start : start + count]
        wrong_frames = np.flatnonzero(_differs(frame_index, np.arange(count)))
        # Timestamps that keep step with an irregular `frame_index` show that the frames really are irregular.
        is_real_gap = wrong_frames.size > 0 and (np.abs(timestamp * self.dataset.fps - frame_index) < 0.5).all()

        listed_length = table.length[table_row]
        if count != listed_length:
            if is_real_gap or self._listed_length_is_confirmed(table_row):
                self._report_missing_or_extra_rows(start, count, listed_length, wrong_frames)
                return
            self.placement.lengths[table_row] = count
            index = self.placement.episode_indices[episode]
            self.findings.add("episode-length", listed_length, count, file=table.file, episode=index)

        def describe(row: int) -> tuple[object, object]:
            return self.columns.frame_index[row], row - start

        code = "frame-gap" if is_real_gap else "frame-index-wrong"
        self._report_rows(code, start + wrong_frames, describe, "frame_index")

    def _listed_length_is_confirmed(self, table_row: int) -> bool:
        """Tell whether an episode's range and `total_frames` both agree with its length, and so outvote its rows."""
        table = self.dataset.episodes
        if table.ranges is not None:
            start, stop = table.ranges[table_row]
            if stop - start != table.length[table_row]:
                return False
        return self.dataset.raw_info.get("total_frames") == table.length.sum()

    def _report_missing_or_extra_rows(
        self, start: int, count: int, listed_length: int, wrong_frames: np.ndarray
    ) -> None:
        # If every `frame_index` is right, the rows went missing or were added at the end.
        last_shared_frame = min(count - 1, max(listed_length, 0))
        frame = wrong_frames[0] if wrong_frames.size > 0 else last_shared_frame
        code = "row-missing" if count < listed_length else "row-extra"
        self._report_rows(code, np.array([start + frame]), lambda _: (f"{count} rows", listed_length))

    def _report_rows(self, code: str, rows: np.ndarray, describe: Describe, feature: str | None = None) -> None:
        """Report a fault in some rows. `describe` takes one of `rows`."""
        order = self.placement.row_order
        rows_in_files = rows if order is None else order[rows]
        self.placement.report_rows(self.findings, code, rows_in_files, lambda case: describe(rows[case]), feature)


def _differs(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Compare like `!=`, except that NaN does not differ. Missing values are reported when the cells are checked."""
    return np.abs(found - expected) > 0
