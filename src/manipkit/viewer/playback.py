"""The panel that plays any dataset, one episode at a time, beside the validator's findings."""

import math
import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.opening import read_metadata
from manipkit.runtime.findings import Fault, Findings, unreadable_error
from manipkit.validation.codes import CODES
from manipkit.validation.inspection import Inspection, InspectionOptions
from manipkit.viewer import markup
from manipkit.viewer.episode_reader import EpisodeReader
from manipkit.viewer.image_grid import ImageGrid
from manipkit.viewer.page import Page
from manipkit.viewer.plots import FeaturePlot

_MAX_FPS = 30  # A faster dataset still plays in real time, by skipping frames.


def open_despite_damage(root: Path) -> Dataset:
    """Open a dataset whose rows or videos may be damaged.

    Raises:
        UsageError: If not even its metadata can be read.
    """
    try:
        return read_metadata(root, Findings(CODES), partial=False)
    except Fault as fault:
        raise unreadable_error(root, fault) from None


class PlaybackPanel:
    """Shows the cameras, state, action and plans of one episode, and validates the dataset in the background.

    Attributes:
        fps: How many times a second `tick` should be called.
    """

    _table_row: int
    """The row of the episode on show, in the dataset's episode table."""
    _episode: EpisodeReader

    def __init__(self, page: Page, dataset: Dataset) -> None:
        self._page = page
        self._dataset = dataset
        self._is_playing = False
        self._frames_per_tick = math.ceil(dataset.fps / _MAX_FPS)
        self.fps = dataset.fps / self._frames_per_tick

        self._add_controls()
        self._add_readouts()
        self._images = ImageGrid(page, dataset)
        self._open_episode(table_row=0, frame=0)
        threading.Thread(target=self._validate, daemon=True).start()

    def tick(self) -> None:
        """Show the next frame if the episode is playing. Playing stops at the last frame."""
        if not self._is_playing:
            return
        self._frame_slider.value = min(self._frame_slider.value + self._frames_per_tick, self._last_frame)
        self._is_playing = self._frame_slider.value < self._last_frame
        self._show_frame()

    @property
    def _last_frame(self) -> int:
        return self._episode.length - 1

    def _add_controls(self) -> None:
        page = self._page
        indices = self._dataset.episodes.index
        self._episode_field = page.gui.add_number(
            "Episode", int(indices[0]), min=int(indices.min()), max=int(indices.max()), step=1
        )
        page.on_user_event(self._episode_field.on_update, lambda _: self._go_to(self._episode_field.value, frame=0))
        self._frame_slider = page.gui.add_slider("Frame", min=0, max=1, step=1, initial_value=0)
        page.on_user_event(self._frame_slider.on_update, lambda _: self._show_frame())
        page.add_button_group("Playback", ("Play", "Pause", "Previous", "Next"), self._on_button)

    def _add_readouts(self) -> None:
        gui = self._page.gui
        self._table = gui.add_html("")

        features = {"state": self._dataset.state, "action": self._dataset.action}
        self._plots = [FeaturePlot(self._page, self._dataset, role, name) for role, name in features.items() if name]

        self._plans_folder = gui.add_folder("Plans and narrative")
        with self._plans_folder:
            self._plans = gui.add_html("")

        self._findings_folder = gui.add_folder("Findings")
        with self._findings_folder:
            self._verdict = gui.add_html(markup.text("verdict", "Validating..."))

    def _on_button(self, button: str) -> None:
        episodes = len(self._dataset.episodes)
        if button == "Play":
            self._is_playing = True
            if self._frame_slider.value >= self._last_frame:
                self._frame_slider.value = 0
        elif button == "Pause":
            self._is_playing = False
        elif button == "Previous":
            self._open_episode((self._table_row - 1) % episodes, frame=0)
        elif button == "Next":
            self._open_episode((self._table_row + 1) % episodes, frame=0)

    def _go_to(self, episode_index: int, frame: int) -> None:
        """Pause at a frame of an episode, or of the nearest episode if the dataset has none with that index."""
        self._is_playing = False
        distances = np.abs(self._dataset.episodes.index - episode_index)
        self._open_episode(int(distances.argmin()), frame)

    def _open_episode(self, table_row: int, frame: int) -> None:
        self._table_row = table_row
        self._episode = EpisodeReader(self._dataset, table_row)
        self._episode_field.value = self._episode.index
        self._frame_slider.max = max(self._last_frame, 1)
        self._frame_slider.value = min(frame, self._last_frame)
        for plot in self._plots:
            plot.show_episode(self._episode.values.get(plot.feature))

        narrative, plans = self._episode.narrative_and_plans()
        self._plans_folder.visible = bool(narrative or plans)
        self._plans.content = markup.plans(narrative, plans)
        self._show_frame()

    def _show_frame(self) -> None:
        episode = self._episode
        frame = int(np.clip(self._frame_slider.value, 0, self._last_frame))
        for camera in self._images.cameras:
            self._images.show(camera, episode.image(camera, frame))
        for plot in self._plots:
            plot.show_frame(frame, episode.length)

        rows = {
            "episode": episode.index,
            "frame": f"{frame} of {episode.length}",
            "time": f"{frame / self._dataset.fps:.2f} s",
        }
        if episode.tasks:
            rows["task"] = episode.tasks
        subtask = episode.subtask(frame)
        if subtask:
            rows["subtask"] = subtask
        rows.update(episode.errors)
        self._table.content = markup.table("facts", rows)

    def _validate(self) -> None:
        """This runs on a thread of its own, and hands its findings to the page's thread."""
        report = Inspection(self._dataset.root, InspectionOptions()).findings.report()
        self._page.call_soon(partial(self._show_findings, report["findings"]))

    def _show_findings(self, findings: list[dict[str, Any]]) -> None:
        self._verdict.content = markup.text("verdict", _verdict(len(findings)))
        with self._findings_folder:
            for finding in findings:
                self._page.gui.add_html(markup.finding(finding))
                self._add_example_buttons(finding["examples"])

    def _add_example_buttons(self, examples: list[dict[str, Any]]) -> None:
        """Add one button for each distinct place in an episode that a finding's examples name."""
        places = dict.fromkeys((example["episode"], example["frame"]) for example in examples)
        for episode_index, frame in places:
            if episode_index is None:
                continue
            label = f"Go to episode {episode_index}"
            if frame is None:
                frame = 0
            else:
                label += f", frame {frame}"
            self._page.add_button(label, partial(self._go_to, episode_index, frame), color="gray")


def _verdict(findings: int) -> str:
    if findings == 0:
        return "No findings."
    if findings == 1:
        return "1 finding."
    return f"{findings} findings."
