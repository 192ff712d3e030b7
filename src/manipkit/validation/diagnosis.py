"""Works out why the rows disagree with the episode table.

Each row says where it belongs four times over, and the table and the files say so too. The one
that the others contradict is blamed.
"""

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.runtime.findings import Findings
from manipkit.validation.lost_episodes import find_lost_episodes
from manipkit.validation.placement import Describe, Placement

WITNESSES = ("episode_index", "frame_index", "index", "timestamp")


class Diagnosis:
    def __init__(self, dataset: Dataset, files: dict[str, int], columns: dict[str, np.ndarray], findings: Findings):
        self._dataset, self._table, self._files, self._findings = dataset, dataset.episodes, files, findings
        self._file_bounds = np.cumsum([0, *files.values()])
        self._labels, self._frames, self._positions, self._times = (columns[name] for name in WITNESSES)

    def place(self) -> Placement:
        order = self._right_order()
        if order is not None:
            self._labels, self._frames, self._positions, self._times = (
                column[order] for column in (self._labels, self._frames, self._positions, self._times)
            )
        bounds = self._bounds(by_file=order is None)
        index, listed = self._identify(bounds)
        placement = Placement(
            list(self._files), self._file_bounds, bounds, index, listed, self._table.length.copy(), order
        )
        placement.lost = find_lost_episodes(self._dataset, placement)
        repeats = np.isin(self._table.index, self._table.index[listed[listed >= 0]])
        placement.lengths[np.setdiff1d(np.flatnonzero(repeats), listed)] = 0
        if order is not None:
            moved = np.flatnonzero(order != np.arange(len(order)))
            self._flag(placement, "row-order", moved, lambda rank: (f"it in row {order[rank]}", f"row {rank}"))

        numbers = np.repeat(index, placement.counts)
        self._compare(placement, "episode-index-wrong", "episode_index", self._labels, numbers)
        for stored in range(len(index)):
            self._judge_episode(placement, stored)
        if placement.complete or (self._findings.has("episode-unlisted") and not placement.lost):
            self._compare(placement, "index-wrong", "index", self._positions, np.arange(len(numbers)))
        return placement

    def _right_order(self) -> np.ndarray | None:
        """If whole rows were moved, sorting by episode and frame also puts times and indices right."""
        order = np.lexsort((self._frames, self._labels))
        if (order == np.arange(len(order))).all():
            return None
        same_episode = np.diff(self._labels[order]) == 0
        frames_distinct = (np.diff(self._frames[order])[same_episode] > 0).all()
        if not frames_distinct or (np.diff(self._times[order])[same_episode] < 0).any():
            return None
        if (np.diff(self._positions[order]) > 0).all():
            return order

        # They may have been numbered again after the move.
        def as_listed(labels: np.ndarray) -> bool:
            return np.array_equal(np.flatnonzero(np.diff(labels, append=np.inf)) + 1, self._table.length.cumsum())

        only_labels_moved = as_listed(self._labels) and (np.diff(self._labels) < 0).any()
        return order if as_listed(self._labels[order]) and not only_labels_moved else None

    def _bounds(self, by_file: bool) -> np.ndarray:
        """An episode starts wherever two witnesses say so."""
        rows = len(self._labels)
        votes = np.zeros(rows + 1, np.int8)
        votes[1:-1] += np.abs(np.diff(self._labels)) > 0
        votes[1:-1] += (self._frames[1:] == 0) | (self._times[1:] == 0) | (np.diff(self._frames) < -1)
        for starts in (self._table.length.cumsum(), *([self._file_bounds] if by_file else [])):
            votes[starts[(starts > 0) & (starts < rows)]] += 1
        votes[[0, -1]] = 2
        return np.flatnonzero(votes >= 2)

    def _identify(self, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each stored episode's number, and its row in the table."""
        table, counts = self._table, np.diff(bounds)
        if np.array_equal(counts, table.length):
            return table.index, np.arange(len(table))
        # Sorted within each episode, the middle label is the one that most of its rows have.
        within = np.lexsort((self._labels, np.repeat(np.arange(len(counts)), counts)))
        labels = self._labels[within[bounds[:-1] + counts // 2]]
        if len(labels) == len(table) and ((labels == table.index) | (counts == table.length)).all():
            return table.index, np.arange(len(table))
        index = np.where(np.isnan(labels), np.arange(len(labels)), labels).astype(np.int64)
        free = {number: row for row, number in reversed(list(enumerate(table.index.tolist())))}
        return index, np.array([free.pop(number, -1) for number in index.tolist()], np.int64)

    def _judge_episode(self, placement: Placement, stored: int) -> None:
        start, stop = placement.bounds[stored : stored + 2]
        row, count, frames = placement.listed[stored], stop - start, self._frames[start:stop]
        wrong = np.flatnonzero(np.abs(frames - np.arange(count)) > 0)
        if row < 0:
            self._flag(placement, "episode-unlisted", np.array([start]), lambda _: (f"{count} rows", "none"))
            return
        length = self._table.length[row]
        # Times that keep step with a wrong frame_index confirm it.
        confirmed = wrong.size and (np.abs(self._times[start:stop] * self._dataset.fps - frames) < 0.5).all()
        if count != length and (confirmed or self._table_is_believed(row)):
            first = start + (wrong[:1] if wrong.size else np.array([min(count - 1, max(length, 0))]))
            code = "row-missing" if count < length else "row-extra"
            self._flag(placement, code, first, lambda _: (f"{count} rows", length))
            return
        if count != length:
            placement.lengths[row] = count
            episode = placement.index[stored]
            self._findings.add("episode-length", length, count, file=self._table.file, episode=episode)
        if wrong.size:
            code = "frame-gap" if confirmed else "frame-index-wrong"
            self._flag(placement, code, start + wrong, lambda rank: (self._frames[rank], rank - start), "frame_index")

    def _table_is_believed(self, row: int) -> bool:
        """A length outvotes the rows if its range and the total both bear it out."""
        table = self._table
        span = table.length[row] if table.ranges is None else np.diff(table.ranges[row])[0]
        return span == table.length[row] and self._dataset.stated.get("total_frames") == table.length.sum()

    def _compare(self, placement: Placement, code: str, name: str, found: np.ndarray, expected: np.ndarray) -> None:
        wrong = np.flatnonzero(np.abs(found - expected) > 0)
        self._flag(placement, code, wrong, lambda rank: (f"{found[rank]:.15g}", expected[rank]), name)

    def _flag(
        self, placement: Placement, code: str, ranks: np.ndarray, describe: Describe, feature: str | None = None
    ) -> None:
        rows = ranks if placement.order is None else placement.order[ranks]
        placement.flag(self._findings, code, rows, lambda place: describe(ranks[place]), feature)
