"""Draws an evaluated episode for people: a view of the whole scene, beside the images that the policy was shown."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from manipkit.files.paths import write_atomically
from manipkit.policies.player import Player
from manipkit.reports.embedding import jpeg_data_url
from manipkit.runtime.batches import batched
from manipkit.world.episode import Episode
from manipkit.world.task import Ending, Task

_SCENE = "The scene"
_SEEN = "The policy sees: "
_HEIGHT_PX = 480
_MAX_SEEN_WIDTH_PX = 480
_MAX_SEEN_IMAGES = 4
_BAR_PX = 56
_MARGIN_PX = 8
_FONT_PX = 17
_BACKGROUND = (29, 36, 48)
_MAX_FPS = 15
_FPS_IF_UNKNOWN = 30
_STATES_DRAWN_AT_ONCE = 8
_X264_OPTIONS = {"preset": "veryfast", "crf": "22"}

_FRAMES_PER_STRIP = 8
# A strip's frames are spaced this much by motion, and the rest by time.
_MOTION_SHARE = 0.9


@dataclass(frozen=True)
class Strip:
    """A few frames of one episode."""

    instruction: str
    seconds: list[float]
    images: dict[str, list[str]]
    """Each view's image at each of those times, as a `data:` URL, by the view's title."""


def can_be_seen(task: Task) -> bool:
    """Tell whether a task has any image. Only someone else's env may lack one."""
    return task.ending is not Ending.BY_ITSELF or bool(task.observer.camera_streams(None))


def write_video(path: Path, player: Player, episode: Episode, caption: str) -> None:
    """Write an MP4 that plays in real time, with the instruction and a caption above the images."""
    task_fps = player.task.fps or _FPS_IF_UNKNOWN
    fps = min(task_fps, _MAX_FPS)
    steps = [*np.arange(0, len(episode), task_fps / fps).astype(int).tolist(), len(episode)]
    font = ImageFont.load_default(_FONT_PX)
    content = io.BytesIO()
    with av.open(content, "w", "mp4") as container:
        stream = container.add_stream("libx264", fps, _X264_OPTIONS)
        layout = None
        for step, views in zip(steps, _views(player, episode, steps), strict=True):
            if layout is None:
                layout = _Layout(views, font, f"{episode.instruction[:200]}\n{caption}")
                stream.codec_context.width, stream.codec_context.height = layout.size
            frame = layout.compose(views, f"{step / task_fps:.1f} s")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(frame), "rgb24")))
        container.mux(stream.encode())
    write_atomically(path, content.getvalue())


def make_strip(player: Player, episode: Episode) -> Strip | None:
    """Draw a few frames, between which the actions change by equal amounts. A long wait thus takes up none."""
    if not can_be_seen(player.task):
        return None
    actions = episode.actions.reshape(len(episode), -1).astype(float)
    changes = np.abs(np.diff(actions, axis=0, prepend=actions[:1])).sum(axis=1)
    time = np.arange(len(episode) + 1) / len(episode)
    motion = np.append(0, changes.cumsum()) / (changes.sum() or 1)
    course = _MOTION_SHARE * motion + (1 - _MOTION_SHARE) * time
    steps = np.unique(course.searchsorted(np.linspace(0, course[-1], _FRAMES_PER_STRIP))).tolist()

    images: dict[str, list[str]] = {}
    for views in _views(player, episode, steps):
        for title, image in views.items():
            images.setdefault(title, []).append(jpeg_data_url(image))
    fps = player.task.fps or _FPS_IF_UNKNOWN
    return Strip(episode.instruction, [step / fps for step in steps], images)


class _Layout:
    """Where each view goes in a video's frames: the scene on the left, and the policy's images in a column beside."""

    def __init__(self, views: dict[str, np.ndarray], font: ImageFont.FreeTypeFont | ImageFont.ImageFont, text: str):
        self._font = font
        self._boxes: dict[str, tuple[int, int, int, int]] = {}
        seen_count = len(views.keys() - {_SCENE})
        left = 0
        top = _BAR_PX
        right = 0
        for title, image in views.items():
            height, width, _ = image.shape
            scale = _HEIGHT_PX / height
            if title != _SCENE:
                scale = min(scale / seen_count, _MAX_SEEN_WIDTH_PX / width)
            size = (max(int(scale * width), 1), max(int(scale * height), 1))
            self._boxes[title] = (left, top, *size)
            right = max(right, left + size[0])
            if title == _SCENE:
                left = size[0] + _MARGIN_PX
            else:
                top += size[1]

        self.size = (right + right % 2, _BAR_PX + _HEIGHT_PX)  # The encoder needs even sides.
        self._blank = Image.new("RGB", self.size, _BACKGROUND)
        ImageDraw.Draw(self._blank).text((_MARGIN_PX, _MARGIN_PX), text, "white", font)
        self._labels = {title: self._label(title.removeprefix(_SEEN)) for title in views if title != _SCENE}
        if seen_count:
            heading = self._label("What the policy sees")
            self._blank.paste(heading, (left, _BAR_PX - heading.height))

    def compose(self, views: dict[str, np.ndarray], time: str) -> Image.Image:
        """Put one state's views into a frame. The policy's pixels stay sharp, to show how little it may have had."""
        frame = self._blank.copy()
        for title, (left, top, width, height) in self._boxes.items():
            is_enlarged = title != _SCENE and height > len(views[title])
            resampling = Image.Resampling.NEAREST if is_enlarged else Image.Resampling.BILINEAR
            frame.paste(Image.fromarray(views[title]).resize((width, height), resampling), (left, top))
            if title in self._labels:
                frame.paste(self._labels[title], (left, top))
        clock = self._label(time)
        frame.paste(clock, (self._boxes[_SCENE][2] - clock.width, _BAR_PX - clock.height))
        return frame

    def _label(self, text: str) -> Image.Image:
        label = Image.new("RGB", (int(self._font.getlength(text)) + _MARGIN_PX, _FONT_PX + _MARGIN_PX), _BACKGROUND)
        ImageDraw.Draw(label).text((_MARGIN_PX // 2, 2), text, "white", self._font)
        return label


def _views(player: Player, episode: Episode, steps: list[int]) -> Iterator[dict[str, np.ndarray]]:
    """Yield, for each of these steps, the scene and then the policy's images, by their titles."""
    for some_steps in batched(steps, _STATES_DRAWN_AT_ONCE):
        states = episode.states[some_steps]
        batches = {_SCENE: _scene(player.task, states)}
        for name, images in list(player.images_seen(states).items())[:_MAX_SEEN_IMAGES]:
            batches[_SEEN + name.removeprefix("observation.").removeprefix("images.")] = images
        for row in range(len(states)):
            yield {title: images[row] for title, images in batches.items()}


def _scene(task: Task, states: np.ndarray) -> np.ndarray:
    if task.ending is not Ending.BY_ITSELF:
        return task.observer.render(states)
    *_, last_stream = task.observer.camera_streams(None).values()
    return last_stream.draw(states)
