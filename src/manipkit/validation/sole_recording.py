"""Finds the one recording whose stored episodes can stand in for a dataset's rows."""

from pathlib import Path

from manipkit.datasets.form import Source
from manipkit.datasets.reader.opening import open_dataset
from manipkit.datasets.recordings import Recording, read_recordings
from manipkit.runtime.errors import UsageError


def sole_recording(root: Path) -> Recording:
    """Give the recording of a dataset that manipkit recorded, or of a selection of its whole episodes.

    Raises:
        UsageError: manipkit did not record the dataset, or its stored episodes differ from its rows by an edit.
    """
    recording, *others = read_recordings(root)
    if not recording.is_copied:
        return recording
    if others or len(recording.indices) != len(open_dataset(root).episodes):
        raise UsageError(
            f"{root} was merged from several datasets, and this works on one recording. Take the episodes of one with "
            "`manipkit select`."
        )

    form = recording.manifest.recipe.form
    sources = recording.sources or {}
    as_recorded = form.sources if form else {name: Source(name=name) for name in sources}
    if recording.trims or any(source != as_recorded.get(name) for name, source in sources.items()):
        raise UsageError(
            f"{root} was trimmed, or given other names or units, and this works on its episodes as they were recorded, "
            "which would undo that. Use the original, and edit the result."
        )
    return recording
