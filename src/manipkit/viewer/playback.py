"""Anyone's dataset, an episode at a time, with the validator's findings."""

import math
import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.opening import read_metadata
from manipkit.runtime.findings import Fault, Findings, unreadable
from manipkit.validation.codes import CODES
from manipkit.validation.inspection import Inspection, Options
from manipkit.viewer import markup
from manipkit.viewer.clips import Clip
from manipkit.viewer.page import Page
from manipkit.viewer.plots import Plot

_MOST_FPS, _CRISP_PX = 30, 256
_MISSING = np.full((1, 1, 3), 128, np.uint8)


def open_despite_damage(root: Path) -> Dataset:
    try:
        return read_metadata(root, Findings(CODES), partial=False)
    except Fault as fault:
        raise unreadable(root, fault) from None


class Playback:
    def __init__(self, page: Page, dataset: Dataset) -> None:
        self._page, self._dataset, self._is_playing, gui = page, dataset, False, page.gui
        self._stride = math.ceil(dataset.fps / _MOST_FPS)
        self.fps = dataset.fps / self._stride
        indices = dataset.episodes.index
        self._episode = gui.add_number(
            "Episode", int(indices[0]), min=int(indices.min()), max=int(indices.max()), step=1
        )
        page.when(self._episode.on_update, lambda _: self._go_to(self._episode.value, 0))
        self._frame = gui.add_slider("Frame", 0, 1, 1, 0)
        page.when(self._frame.on_update, lambda _: self._show())
        page.buttons("Playback", ("Play", "Pause", "Previous", "Next"), self._press)
        self._facts = gui.add_html("")
        features = {"state": dataset.state, "action": dataset.action}
        self._plots = [Plot(page, dataset, role, name) for role, name in features.items() if name]
        self._story_folder = gui.add_folder("Plans and narrative")
        with self._story_folder:
            self._story = gui.add_html("")
        self._findings = gui.add_folder("Findings")
        with self._findings:
            self._verdict = gui.add_html(markup.plain(markup.parts.text("verdict", "Validating...")))
        self._screens = self._hang_screens()
        self._open(0, 0)
        threading.Thread(target=self._validate, daemon=True).start()

    def tick(self) -> None:
        if self._is_playing:
            self._frame.value = min(self._frame.value + self._stride, self._clip.length - 1)
            self._is_playing = self._frame.value < self._clip.length - 1
            self._show()

    def _hang_screens(self) -> dict[str, Any]:
        """In a grid of cells of side 1, facing the camera."""
        cameras, scene, screens = self._dataset.shown_cameras, self._page.scene, {}
        columns = math.ceil(math.sqrt(len(cameras))) or 1
        rows = math.ceil(len(cameras) / columns)
        self._page.look((0, -0.002, 1.45 * columns), (0, 0, 0))
        for place, camera in enumerate(cameras):
            size = self._dataset.info.features[camera].picture_size
            width, height = (0.94 * side / max(size) for side in size)
            x, y = place % columns - (columns - 1) / 2, 1.05 * ((rows - 1) / 2 - place // columns)
            screens[camera] = scene.add_image(
                f"/screens/{place}",
                _MISSING,
                width,
                height,
                format="jpeg",
                jpeg_quality=90,
                wxyz=(0, 1, 0, 0),
                position=(x, y, 0),
                cast_shadow=False,
                receive_shadow=False,
            )
            scene.add_label(f"/labels/{place}", camera, position=(x - width / 2, y - height / 2, 0))
        return screens

    def _press(self, button: str) -> None:
        if button in ("Previous", "Next"):
            self._open((self._row + (1 if button == "Next" else -1)) % len(self._dataset.episodes), 0)
            return
        self._is_playing = button == "Play"
        if self._is_playing and self._frame.value >= self._clip.length - 1:
            self._frame.value = 0

    def _go_to(self, episode: int, frame: int) -> None:
        self._is_playing = False
        self._open(int(np.abs(self._dataset.episodes.index - episode).argmin()), frame)

    def _open(self, row: int, frame: int) -> None:
        self._row, self._clip = row, Clip(self._dataset, row)
        clip = self._clip
        self._episode.value, self._frame.max = clip.index, max(clip.length - 1, 1)
        self._frame.value = min(frame, clip.length - 1)
        for plot in self._plots:
            plot.draw(clip.values.get(plot.name))
        narrative, plans = clip.story()
        self._story_folder.visible = bool(narrative or plans)
        self._story.content = markup.plain(markup.parts.story(narrative, plans))
        self._show()

    def _show(self) -> None:
        clip = self._clip
        frame = int(np.clip(self._frame.value, 0, clip.length - 1))
        for camera, screen in self._screens.items():
            picture = clip.picture(camera, frame)
            picture = _MISSING if picture is None else picture
            zoom = max(_CRISP_PX // max(picture.shape[:2]), 1)
            screen.image = picture.repeat(zoom, 0).repeat(zoom, 1)
        for plot in self._plots:
            plot.show(frame, clip.length)
        facts = {
            "episode": clip.index,
            "frame": f"{frame} of {clip.length}",
            "time": f"{frame / self._dataset.fps:.2f} s",
        }
        self._facts.content = markup.readout(
            "facts", facts | ({"task": clip.tasks} if clip.tasks else {}) | clip.troubles
        )

    def _validate(self) -> None:
        findings = Inspection(self._dataset.root, Options()).findings.report()["findings"]
        self._page.soon(partial(self._list, findings))

    def _list(self, findings: list[dict[str, Any]]) -> None:
        verdict = f"{len(findings)} finding{'s' * (len(findings) != 1)}." if findings else "No findings."
        self._verdict.content = markup.plain(markup.parts.text("verdict", verdict))
        with self._findings:
            for finding in findings:
                self._page.gui.add_html(markup.plain(markup.parts.finding(finding)))
                places = (
                    (each["episode"], each["frame"]) for each in finding["examples"] if each["episode"] is not None
                )
                for episode, frame in dict.fromkeys(places):
                    label = f"Go to episode {episode}" + ("" if frame is None else f", frame {frame}")
                    self._page.button(label, partial(self._go_to, episode, frame or 0), color="gray")
